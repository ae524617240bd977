/* Many steps in one launch; see crew.h. */
#include "crew.h"
#include "dynamics/clock.h"
$members

/* Take the steps from `first_step` to `end_step`, and search whenever the list has gone stale.
 *
 * Work:    any number of work-groups.
 * Writes:  `reading`, a copy of the clock as this launch leaves it, which may lie in the host's memory.
 * Assumes: `search_step` is a step at which to search in any case, or -1.
 *
 * All members must read the same halts. Only the integration sets them, and it waits for the pairs' stage, to which
 * every member reports. Likewise every member has reported to the search before its reason is cleared. */
FUSED_KERNEL void take_steps(global Roster *roster, long first_step, long end_step, long search_step,
    global Clock *clock, global Clock *reading $arguments)
{
    local $memory memory;
    local Crew own_crew;
    local Crew *crew = &own_crew;
    if (join_crew(crew, roster))
        ROLLED for (long step_number = first_step;; step_number++) {
            uint halts = uniform_in_team(clock->halts[0] | clock->halts[1]);
            bool is_halted = halts & ~HALT_STALE;
            if (!is_halted && (halts || step_number == search_step)) {
                $search
                MEET();
                if (is_clerk(crew))
                    clock->halts[0] = clock->halts[1] = 0;
            }
            if (is_halted || step_number == end_step) {
                if (is_clerk(crew)) {
                    if (is_halted) /* for a step of either parity that has been enqueued as separate launches */
                        clock->halts[0] = clock->halts[1] = halts;
                    *reading = *clock;
                }
                break;
            }
            $step
            MEET();
        }
    leave_crew(crew, roster);
}
