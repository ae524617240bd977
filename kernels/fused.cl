/* A list of stages as one launch; see crew.h. opencl/fusion.py fills in the functions and their calls. */
#include "crew.h"
$functions

/* The steps in which a task acts, as in `When` of opencl/stages.py. A search may also be due because an earlier task
 * has found the list stale, so all members first wait for the tasks up to the one before. */
#define WHEN_ALWAYS(unused) true
#define WHEN_EVERY(interval) uniform_in_team((step_number + 1) % interval == 0)
#define WHEN_BETWEEN(interval) !WHEN_EVERY(interval)
#define WHEN_END(unused) step_number + 1 == end_step
#define WHEN_SEARCH(task_before) \
    step_number + 1 == search_step || \
        (stale_step && (await_all(crew, counters, task_before), uniform_in_team(*stale_step == step_number + 1)))

/* Take the steps from `step_number` up to `stop_step`.
 *
 * Work:    any number of work-groups.
 * Reads:   stale_step, unless it is null. */
FUSED_KERNEL void run_stages(global Counters *counters, long step_number, long stop_step, long search_step,
    long end_step, global long *stale_step $arguments)
{
    local $memory memory;
    local Crew own_crew;
    local Crew *crew = &own_crew;
    if (join_crew(crew, counters))
        ROLLED while (true) {
            $tasks
            if (++step_number == stop_step)
                break;
            await_all(crew, counters, TASKS - 1);
        }
    leave_crew(crew, counters);
}
