/* Telling the host how far a run has come. */
#include "dynamics/clock.h"

/* Copy the clock to `reading`, which may lie in the host's memory. It is a single team. */
TEAM_KERNEL void read_clock(global const Clock *clock, global Clock *reading)
{
    if (LANE == 0 && REPLICA == 0)
        *reading = *clock;
}
