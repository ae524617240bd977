/* A list of stages as one launch; see crew.h. opencl/fusion.py fills in the functions and their calls. */
#include "crew.h"
$functions

/* Take the steps from `step_number` up to `stop_step`. Each is a *round* of the tasks that act in it. If one of them
 * finds the pair list stale, a further round follows, of the search alone.
 *
 * Work:    any number of work-groups.
 * steps:   those two, the step before which the host wants a search, and the first that it is not enqueuing.
 * Reads:   stale_step, unless it is null. With HAS_MAILBOX each step is a turn of mailbox.h, for which the first task
 *          waits. `relayed` then says whether the search joins the round, or the turn is given up and the launch ends.
 *
 * A member jumps to each of its own tasks. To pass the others one by one would cost a miss of the instruction cache
 * for each. Every condition of these loops goes through `uniform_in_team`. Where NVIDIA's compiler doubts that a team's
 * lanes stay together, it spills so many registers that a step takes a tenth longer.
 *
 * A task must give a first value to any variable that it sets only under a condition. Otherwise that compiler keeps the
 * variable from one round to the next, in a register that all other tasks then lack. */
FUSED_KERNEL void run_stages(global Counters *counters, long4 steps, global long *stale_step,
    global const long *relayed $arguments)
{
    long step_number = steps.x, stop_step = steps.y, search_step = steps.z, end_step = steps.w;
    local $memory memory;
    local Crew own_crew;
    local Crew *crew = &own_crew;
    bool goes_on = join_crew(crew, counters, stop_step), is_search_alone = false;
    ROLLED while (uniform_in_team(goes_on)) {
        long next_step = step_number + 1;
        Round round = {stop_step - next_step, next_step == search_step, step_number == steps.x, next_step == end_step,
                       is_search_alone};
        ROLLED for (uint left = begin_round(crew, round); left; left = uniform_in_team(left)) {
            uint next = left & URGENT_TASKS ? left & ~PUT_OFF_TASKS : left;
            int task = uniform_in_team(31 - clz(next & -next));
            left &= ~(1u << task);
            switch (task) {
                $cases
            }
#if RARE_TASKS
            if (uniform_in_team(RARE_TASKS >> task & 1))
                switch (uniform_in_team(task)) {
                    $rare_cases
                }
#endif
#if HAS_MAILBOX
            if (task == 0) {
                await(crew, counters, 1);
                if (uniform_in_team(is_given_up(relayed, step_number)))
                    goto leave;
                if (uniform_in_team(asks_for_search(relayed, step_number)))
                    left |= begin_round(crew, (Round){.is_search_alone = true});
            }
#endif
        }
        if (stale_step || step_number + 1 < stop_step)
            await(crew, counters, ALL_TASKS);
        is_search_alone = stale_step && !round.searches && !is_search_alone &&
                          uniform_in_team(*stale_step == step_number + 1);
        goes_on = is_search_alone || ++step_number < stop_step;
    }
leave:
    leave_crew(crew, counters);
}
