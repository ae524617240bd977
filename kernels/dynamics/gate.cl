/* Where a launch of steps that was enqueued ahead waits until they are asked for; see dynamics/gate.py. */
#include "dynamics/clock.h"
#include "host_flags.h"

/* Wait until the host has `released` this step. Halt the run if it is late, or shuts the gate. It is a single team, of
 * a fused launch. */
TEAM_KERNEL void await_release(int is_held, long step_number, global const long *released, global Clock *clock)
{
    if (!is_held || REPLICA != 0)
        return;
    long start = nanoseconds(), word;
    do
        word = *(volatile global const long *)released;
    while (uniform_in_team(word != step_number && word != SHUT && nanoseconds() - start < PATIENCE_FOR_CALL));
    if (LANE == 0 && word != step_number)
        atomic_or(&clock->halts[step_number & 1], HALT_UNWANTED);
}
