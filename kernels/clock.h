/* How far a run has come, and why it has stopped, if it has.
 *
 * The host enqueues steps ahead of what it knows. A step that must not be taken freezes the atoms, and so does
 * every step after it, until the host reads the clock and puts things right. */
#include "sums.h"

enum { HALT_STALE = 1, HALT_REPLAN = 2, HALT_FULL = 4, HALT_BLOWN = 8 };
#define STRAIN_BITS 28

typedef struct {
    long step;     /* the steps taken */
    uint halts[2]; /* step s reads halts[s % 2] and raises the other, so that all its work-items agree */
    uint culprit;  /* 1 + an atom that blew up */
    int strain;    /* the box is 1 + strain / 2^STRAIN_BITS times the one that the grid was planned for */
    float stretch; /* by how much, relatively, the barostat last changed it */
    uint unused;
} Clock;

/* Return the reasons not to take a step whose forces have just been evaluated. */
INLINE uint halts_at(global const Clock *clock, long step, global const ZoneStatus *status,
    global const Tally *tally)
{
    return clock->halts[step & 1] | (tally->status.masked | tally->status.core | status->crowded ? HALT_FULL : 0);
}

INLINE void halt_after(global Clock *clock, long step, uint reasons)
{
    atomic_or(&clock->halts[~step & 1], reasons);
}

INLINE float strain_of(global const Clock *clock) { return clock->strain * (1.f / (1 << STRAIN_BITS)); }

/* What `measure_groups` adds up. */
enum { TWICE_KINETIC, TWICE_CENTRES_KINETIC, INNER_VIRIAL, FORCE_SQUARED };
