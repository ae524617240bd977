/* Several kernels as the *tasks* of one launch, because on a small system a launch takes the host longer than a kernel
 * takes the GPU. OpenCL promises nothing of how work-groups see each other's writes, so this needs PTX or, on a CPU,
 * Clang's atomics.
 *
 * Work-groups that wait for each other must all be running, and a small or shared GPU may hold only some of a launch.
 * So a launch begins with a roll call. Those that answer are its *crew*, and share out every task; any that start
 * later leave at once. A crew of any size gives the same bits.
 *
 * Each member goes through its tasks in their order, except that it puts off the pairs while it has transforms to do.
 * When it has done its parts of a task, it raises that task's count of reports. It begins a task when the counts of
 * those that the task waits for are complete. */
#define restrict /* what one task only reads, another writes */
#include "groups.h"
#include "teams.h"

$Task
$Counters

#define FUSED_KERNEL KERNEL_OF(THREADS)
#define ALL_TASKS UINT_MAX

#if KERNELS_PTX
#define PATIENCE 100 /* looks at the counters, of about 0.3 µs each */

/* It does not empty the compute unit's cache, as `acquire` does, and so leaves other work-groups at their speed. */
INLINE int peek(global const int *count) { return *(volatile global const int *)count; }

INLINE void acquire(global const int *count)
{
    int unused;
    __asm__ volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(unused) : "l"(count) : "memory");
}

INLINE void release(global int *count)
{
    __asm__ volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(count) : "memory");
}

/* What a work-item has written before this is visible to any that acquires what it writes after. */
INLINE void publish(void) { __asm__ volatile("fence.acq_rel.gpu;" ::: "memory"); }

/* `release` and `acquire` around an increment. Returns the count before it. */
INLINE int count_and_acquire(global int *count)
{
    int before;
    __asm__ volatile("atom.acq_rel.gpu.global.add.s32 %0, [%1], 1;" : "=r"(before) : "l"(count) : "memory");
    return before;
}

/* Taken from one lane, so that the compiler knows it to be the same in all, and needs fewer registers for the rest. */
INLINE int uniform_in_team(int value)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, 0xffffffff;" : "+r"(value));
    return value;
}

INLINE uint compute_unit(void)
{
    uint unit;
    __asm__ volatile("mov.u32 %0, %%smid;" : "=r"(unit));
    return unit;
}

/* A task gets its arguments through these, which hide that they never change. Otherwise the compiler works out all
 * that follows from them before the first task, has no registers for that, and every task waits to load it again. */
#define FRESH_POINTER(pointer) ({ __typeof__(pointer + 0) fresh = pointer; __asm__ volatile("" : "+l"(fresh)); fresh; })
#define FRESH(Type, value) \
    ({ \
        union { Type whole; uint words[sizeof(Type) / 4]; } fresh = {value}; \
        UNROLL for (int n = 0; n < sizeof(Type) / 4; n++) \
            __asm__ volatile("" : "+r"(fresh.words[n])); \
        fresh.whole; \
    })
#else
#define PATIENCE 100000
INLINE int peek(global const int *count) { return __atomic_load_n(count, __ATOMIC_RELAXED); }
INLINE void acquire(global const int *count) { __atomic_thread_fence(__ATOMIC_ACQUIRE); }
INLINE void release(global int *count) { __atomic_fetch_add(count, 1, __ATOMIC_RELEASE); }
INLINE void publish(void) { __atomic_thread_fence(__ATOMIC_RELEASE); }
INLINE int count_and_acquire(global int *count) { return __atomic_fetch_add(count, 1, __ATOMIC_ACQ_REL); }
INLINE int uniform_in_team(int value) { return value; }
INLINE uint compute_unit(void) { return get_group_id(0); }
#define FRESH_POINTER(pointer) pointer
#define FRESH(Type, value) value
#endif

/* A number among the arguments, from the words in which the launch has them all. */
#define FIXED(Type, first_word) \
    ({ \
        union { Type whole; uint words[sizeof(Type) / 4]; } unpacked; \
        UNROLL for (int n = 0; n < sizeof(Type) / 4; n++) \
            unpacked.words[n] = fixed.words[first_word + n]; \
        unpacked.whole; \
    })

/* A member's share of a task. Parts are counted through all replicas. */
typedef struct {
    int first, end;
    int first_drawn, all_parts, draws; /* if parts are drawn: from which on, and how many draws a round has */
    int parts;     /* of one replica */
    int members;   /* how many report in a round in which it acts */
    int reports;   /* whether this one does */
    int due, seen; /* the count of reports that ends the task in this round; as this member last saw it */
    uint waits;    /* as in Task, like the next two */
    uint when, interval;
    uint phase; /* the step at which the launch stops, modulo the interval */
} Share;

/* What a member knows, in local memory. */
typedef struct {
    int units, seats; /* there are so many members on each of so many compute units */
    int unit, seat;   /* this one's; a work-group that came too late has no such unit */
    int is_last;      /* to leave */
    Share shares[MOST_TASKS];
} Crew;

INLINE bool is_first_thread(void) { return thread_index() == 0; }

/* A task goes to the members on a range of compute units, seat by seat, and to no more of them than it has parts. If
 * its parts differ in length, each of their teams gets one, and any team of the crew that is free *draws* a further one. */
INLINE Share share_of(Task task, local const Crew *crew, long stop_step)
{
    int first_unit = crew->units * task.first_sixteenth / SIXTEENTHS, unit = crew->unit - first_unit;
    int units = max(crew->units * task.end_sixteenth / SIXTEENTHS - first_unit, 1);
    int first_seat = task.last_seat_only ? crew->seats - 1 : 0, own = (crew->seat - first_seat) * units + unit;
    int all_parts = task.parts * task.replicas, members = min(units * (crew->seats - first_seat), all_parts);
    bool works = unit >= 0 && unit < units && own >= 0 && own < members;
    Share share = {0, 0, 0, 0, 0, task.parts, members, works, 0, 0, task.waits, task.when, task.interval};
    share.phase = task.interval ? stop_step % task.interval : 0;
    int dealt = task.is_drawn ? min(all_parts, members * (THREADS / LANES)) : all_parts;
    if (task.all_report || dealt < all_parts)
        share.members = crew->units * crew->seats, share.reports = true;
    share.first_drawn = dealt, share.all_parts = all_parts;
    if (dealt < all_parts) /* each team's last draw is a blank */
        share.draws = all_parts - dealt + share.members * (THREADS / LANES);
    if (works) {
        int each = dealt / members, more = dealt - each * members;
        share.first = own * each + min(own, more), share.end = share.first + each + (own < more);
    }
    return share;
}

#define UNEVEN (1 << 16) /* added to the count of arrivals by each that finds its compute unit full */

/* Answer the roll call, and say whether this work-group is in the crew. The call ends when all have answered, or when
 * the first has run out of patience. Unless all have come and fill the units evenly, each member counts as a unit. */
INLINE bool join_crew(local Crew *crew, global Counters *counters, long stop_step)
{
    if (is_first_thread()) {
        int groups = get_num_groups(0), units = counters->units, seats = groups / units, unit = compute_unit();
        int seat = unit < units ? atomic_inc(counters->seats_taken + unit) : seats;
        int answer = 1 + (seat >= seats) * UNEVEN;
        int before = atomic_add(&counters->arrived, answer), place = before % UNEVEN, answers;
        if (place == groups - 1)
            atomic_cmpxchg(&counters->answers, 0, before + answer);
        for (int looks = 0; !(answers = peek(&counters->answers)); looks++)
            if (place == 0 && looks == PATIENCE)
                atomic_cmpxchg(&counters->answers, 0, peek(&counters->arrived));
        if (answers == groups)
            crew->units = units, crew->seats = seats, crew->unit = unit, crew->seat = seat;
        else
            crew->units = answers % UNEVEN, crew->seats = 1, crew->unit = place, crew->seat = 0;
    }
    group_sync();
    FOR_THREADS(task, MOST_TASKS)
        crew->shares[task] = share_of(counters->tasks[task], crew, stop_step);
    group_sync();
    return uniform_in_team(crew->unit < crew->units);
}

/* Every work-group ends with this. The last clears the counters for the next launch. */
INLINE void leave_crew(local Crew *crew, global Counters *counters)
{
    if (is_first_thread())
        crew->is_last = count_and_acquire(&counters->left) == get_num_groups(0) - 1;
    group_sync();
    FOR_THREADS(unit, crew->is_last ? counters->units : 0)
        counters->seats_taken[unit] = 0;
    FOR_THREADS(task, crew->is_last ? MOST_TASKS : 0)
        counters->reports[task][0] = 0;
    if (is_first_thread() && crew->is_last)
        counters->arrived = counters->answers = counters->left = 0;
}

/* Work-item n of a member looks after task n: it alone uses that task's `due` and `seen`, and watches its count. On a
 * GPU this must not be a loop, or NVIDIA's compiler would doubt that a team's lanes stay together; see fused.cl. */
#if THREADS > 1
#define FOR_OWN_TASKS(task) int task = thread_index(); if (task < MOST_TASKS)
#else
#define FOR_OWN_TASKS(task) for (int task = 0; task < MOST_TASKS; task++)
#endif

/* Wait until the tasks with these bits have ended. What they wrote is then visible. */
INLINE void await(local Crew *crew, global Counters *counters, uint tasks)
{
    FOR_OWN_TASKS(task) {
        local Share *share = crew->shares + task;
        if (tasks >> task & 1 && share->seen != share->due) {
            int due = share->seen = share->due;
            while (peek(counters->reports[task]) < due)
                ;
            acquire(counters->reports[task]);
        }
    }
    group_sync();
}

/* What decides which tasks act. */
typedef struct {
    uint steps_left; /* in this launch, after this one */
    bool searches, is_first, is_last, is_search_alone;
} Round;

INLINE bool ends_interval(Round round, local const Share *share)
{
    return round.steps_left % share->interval == share->phase;
}

/* A task's argument that is 0 except in the last step of each interval. */
#define PERIODIC(task, value) (uniform_in_team(ends_interval(round, crew->shares + task)) ? value : 0)

/* The same test as `When.holds` in opencl/stages.py. */
INLINE bool acts_in(Round round, local const Share *share)
{
    if (share->when == WHEN_SEARCH || round.is_search_alone)
        return share->when == WHEN_SEARCH && (round.searches || round.is_search_alone);
    if (share->when == WHEN_EVERY || share->when == WHEN_BETWEEN)
        return ends_interval(round, share) == (share->when == WHEN_EVERY);
    return share->when == WHEN_ALWAYS || (share->when == WHEN_START ? round.is_first : round.is_last);
}

/* Count the reports that a round will bring, and return a bit for each task that this member takes part in. */
INLINE uint begin_round(local Crew *crew, Round round)
{
    uint own = 0;
    for (int first = 0; first < MOST_TASKS; first += LANES) {
        local Share *share = crew->shares + first + thread_index() % LANES;
        bool acts = acts_in(round, share);
        if (acts && thread_index() < LANES)
            share->due += share->members;
        own |= team_ballot(0, acts && share->reports) << first;
    }
    return uniform_in_team(own);
}

/* Return a team's next part: `dealt`, if that is still within its member's share, and otherwise one that it draws.
 * Return -1 if there is none. The round's last draw resets the count. */
INLINE int next_part(local const Share *share, int dealt, bool is_drawn, global int *drawn)
{
    if (dealt < uniform_in_team(share->end))
        return dealt;
    if (!is_drawn || !uniform_in_team(share->draws))
        return -1;
    int ticket = 0;
    if (thread_index() % LANES == 0 && (ticket = atomic_inc(drawn)) == share->draws - 1)
        *drawn = 0;
    ticket += share->first_drawn;
    return uniform_in_team(ticket < share->all_parts ? ticket : -1);
}

/* A case of the switch: this member's parts of a task, and its report. Each part takes `width` work-items, a team or
 * all. The wait is inside the case, so that the task's first instructions are fetched during it. */
#define RUN_TASK(task, own_memory, width, is_drawn, call) \
    { \
        local const Share *share = crew->shares + task; \
        if (uniform_in_team(share->waits)) \
            await(crew, counters, share->waits); \
        int own = uniform_in_team(thread_index() / width); \
        ROLLED for (int item = uniform_in_team(share->first) + own; \
                    (item = next_part(share, item, is_drawn, counters->drawn[task])) >= 0; item += THREADS / width) { \
            int parts = uniform_in_team(share->parts), replica = MANY_REPLICAS ? item / parts : 0; \
            Part part = {item - replica * parts, parts, replica, own_memory + own}; \
            call; \
            if (width == THREADS) \
                group_sync(); \
            else \
                team_sync(); \
        } \
        group_sync(); \
        if (is_first_thread()) \
            release(counters->reports[task]); \
        break; \
    }
