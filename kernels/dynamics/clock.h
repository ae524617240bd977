/* How far a run has come, and why it has stopped, if it has.
 *
 * The host enqueues steps before it knows the outcome of earlier ones. When a step must not be taken, it and all
 * later steps leave every replica's atoms as they are, until the host has read the clock and dealt with the cause.
 * Step s reads halts[s % 2] and writes the other element, so that all its work-items come to the same decision. */
#include "neighbours/pair_list.h"

#define STRAIN_BITS 28

$Clock
$ReplicaState

/* Return the reasons not to take a step whose forces have just been evaluated. */
INLINE uint halts_at(global const Clock *clock, long step, global const Overflow *overflow)
{
    return clock->halts[step & 1] | (overflow->masked | overflow->core | overflow->cell ? HALT_OVERFLOW : 0);
}

/* Stop the run before the next step, because of this replica. */
INLINE void halt_after(global Clock *clock, global ReplicaState *replica, long step, uint reason)
{
    atomic_or(&clock->halts[~step & 1], reason);
    atomic_or(&replica->halts, reason);
}

INLINE void report_blow_up(global Clock *clock, global ReplicaState *replica, long step, int atom)
{
    atomic_max(&replica->blown_up, atom);
    halt_after(clock, replica, step, HALT_BLOWN_UP);
}
