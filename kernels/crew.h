/* Several kernels as the stages of one launch, because on a small system a launch takes the host longer than a stage
 * takes the GPU. opencl/fusion.py writes the stages' calls. OpenCL promises nothing of how work-groups see each other's
 * writes, so this needs PTX or, on a CPU, Clang's atomics.
 *
 * Work-groups that wait for each other must all be running, and a small or shared GPU may hold only some of a launch.
 * So a launch begins with a roll call. Those that answer are its *crew*, and share out every stage; any that start
 * later leave at once. A crew of any size gives the same bits.
 *
 * The stages form two *chains*, which run side by side. Each member that has had parts of a stage raises its chain's
 * count, and a stage begins when the counts have reached the sum of those members over the stages before it. */
#define restrict /* what one stage only reads, another writes */
#include "groups.h"
#include "teams.h"

$Stage
$Roster

#define FUSED_KERNEL KERNEL_OF(THREADS)
#define MAIN_CHAIN 1
#define SIDE_CHAIN 2

#if KERNELS_PTX
#define PATIENCE 100 /* looks at the roster, of about 0.3 µs each */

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

/* Both of those, around an increment. Returns the count before it. */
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

/* A stage gets its arguments through these, which hide that they never change. Otherwise the compiler works out all
 * that follows from them before the first stage, has no registers for that, and every stage waits to load it again. */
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
INLINE int count_and_acquire(global int *count) { return __atomic_fetch_add(count, 1, __ATOMIC_ACQ_REL); }
INLINE int uniform_in_team(int value) { return value; }
INLINE uint compute_unit(void) { return get_group_id(0); }
#define FRESH_POINTER(pointer) pointer
#define FRESH(Type, value) value
#endif

/* An argument that never changes, from the words in which the launch has them all. */
#define FIXED(Type, first_word) \
    ({ \
        union { Type whole; uint words[sizeof(Type) / 4]; } unpacked; \
        UNROLL for (int n = 0; n < sizeof(Type) / 4; n++) \
            unpacked.words[n] = fixed.words[first_word + n]; \
        unpacked.whole; \
    })

/* A member's share of a stage. Parts are counted through all replicas. */
typedef struct {
    int first, end;
    int parts;   /* of one replica */
    int members; /* how many raise the count */
    int reports; /* whether this one does */
} Duty;

/* What a member knows, in local memory. */
typedef struct {
    int units, seats;   /* there are so many members on each of so many compute units */
    int unit, seat;     /* this one's; a work-group that came too late has no such unit */
    int due[2], seen[2]; /* each chain's count after the stages so far, and as last awaited */
    int is_last;        /* to leave */
    Duty duties[MOST_STAGES];
} Crew;

INLINE bool is_foreman(void) { return thread_index() == 0; }

INLINE bool is_clerk(local const Crew *crew) { return crew->unit == 0 && crew->seat == 0 && is_foreman(); }

/* A stage goes to the members on a range of compute units, seat by seat, and to no more of them than it has parts. Work
 * that shares a unit slows each other down, so the chains keep to different ones. */
INLINE Duty duty_in(Stage stage, local const Crew *crew)
{
    int first_unit = crew->units * stage.first_share / SHARES, unit = crew->unit - first_unit;
    int units = max(crew->units * stage.end_share / SHARES - first_unit, 1), all_parts = stage.parts * stage.replicas;
    int first_seat = stage.last_seat_only ? crew->seats - 1 : 0, own = (crew->seat - first_seat) * units + unit;
    int members = min(units * (crew->seats - first_seat), all_parts);
    bool works = unit >= 0 && unit < units && own >= 0 && own < members;
    Duty duty = {0, 0, stage.parts, stage.all_report ? crew->units * crew->seats : members, stage.all_report || works};
    if (works) {
        int each = all_parts / members, more = all_parts - each * members;
        duty.first = own * each + min(own, more), duty.end = duty.first + each + (own < more);
    }
    return duty;
}

#define UNEVEN (1 << 16) /* added to the count of arrivals by each that finds its compute unit full */

/* Answer the roll call, and say whether this work-group is in the crew. The call ends when all have answered, or when
 * the first has run out of patience. Unless all have come and fill the units evenly, each member counts as a unit. */
INLINE bool join_crew(local Crew *crew, global Roster *roster)
{
    if (is_foreman()) {
        int groups = get_num_groups(0), units = roster->units, seats = groups / units, unit = compute_unit();
        int seat = unit < units ? atomic_inc(roster->seats_taken + unit) : seats, answer = 1 + (seat >= seats) * UNEVEN;
        int before = atomic_add(&roster->arrived, answer), place = before % UNEVEN, answers;
        if (place == groups - 1)
            atomic_cmpxchg(&roster->answers, 0, before + answer);
        for (int looks = 0; !(answers = peek(&roster->answers)); looks++)
            if (place == 0 && looks == PATIENCE)
                atomic_cmpxchg(&roster->answers, 0, peek(&roster->arrived));
        if (answers == groups)
            crew->units = units, crew->seats = seats, crew->unit = unit, crew->seat = seat;
        else
            crew->units = answers % UNEVEN, crew->seats = 1, crew->unit = place, crew->seat = 0;
        crew->due[0] = crew->due[1] = crew->seen[0] = crew->seen[1] = 0;
    }
    group_sync();
    FOR_THREADS(n, MOST_STAGES)
        crew->duties[n] = duty_in(roster->stages[n], crew);
    group_sync();
    return uniform_in_team(crew->unit < crew->units);
}

/* Every work-group ends with this. The last clears the roster for the next launch. */
INLINE void leave_crew(local Crew *crew, global Roster *roster)
{
    if (is_foreman())
        crew->is_last = count_and_acquire(&roster->left) == get_num_groups(0) - 1;
    group_sync();
    FOR_THREADS(unit, crew->is_last ? roster->units : 0)
        roster->seats_taken[unit] = 0;
    if (is_foreman() && crew->is_last)
        roster->arrived = roster->answers = roster->left = roster->done[0][0] = roster->done[1][0] = 0;
}

/* Wait for all stages so far of some chains. What they wrote is then visible. */
INLINE void await(local Crew *crew, global Roster *roster, int chains)
{
    if (is_foreman())
        UNROLL for (int chain = 1; chain >= 0; chain--)
            if (chains >> chain & 1 && crew->seen[chain] != crew->due[chain]) {
                int due = crew->seen[chain] = crew->due[chain];
                while (peek(roster->done[chain]) < due)
                    ;
                acquire(roster->done[chain]);
            }
    group_sync();
}

INLINE void report(local Crew *crew, global Roster *roster, int stage, int chain)
{
    group_sync();
    if (is_foreman()) {
        if (crew->duties[stage].reports)
            release(roster->done[chain / 2]);
        crew->due[chain / 2] += crew->duties[stage].members;
    }
}

/* Run this member's parts of a stage, after the stages so far of the chains that it `awaits`. Each part takes `width`
 * work-items: a team, or all. */
#define RUN_STAGE(stage, chain, awaits, width, call) \
    { \
        local const Duty *duty = crew->duties + stage; \
        if (uniform_in_team(duty->reports)) \
            await(crew, roster, awaits); \
        int own = uniform_in_team(thread_index() / width); \
        ROLLED for (int item = uniform_in_team(duty->first) + own; item < uniform_in_team(duty->end); \
                    item += THREADS / width) { \
            int parts = uniform_in_team(duty->parts), replica = MANY_REPLICAS ? item / parts : 0; \
            Part part = {item - replica * parts, parts, replica, memory.of_stage_##stage + own}; \
            call; \
            if (width == THREADS) \
                group_sync(); \
            else \
                team_sync(); \
        } \
        report(crew, roster, stage, chain); \
    }
#define MEET() await(crew, roster, MAIN_CHAIN | SIDE_CHAIN)
