/* Everything that differs between devices. The host sets one of KERNELS_PTX, KERNELS_PORTABLE and
 * KERNELS_CPU.
 *
 * Most kernels run in teams: work-groups of LANES work-items, 32 on a GPU and 1 on a CPU. Every lane of a
 * team must reach each team_* call. The portable branch is OpenCL C 1.2 and assumes no lock-step.
 *
 * A kernel is written for one replica; opencl/sources.py moves its pointers to the replica's rows, and fills in
 * the structs that are named after a dollar sign. Arrays are passed as pointers, because NVIDIA's compiler
 * refuses a pointer for a parameter that is declared as an array. */
#pragma OPENCL FP_CONTRACT ON

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")
#if KERNELS_PTX /* a stated size would make the compiler ignore the host's limit on registers */
#define KERNEL_OF(size) kernel
#else
#define KERNEL_OF(size) kernel __attribute__((reqd_work_group_size(size, 1, 1)))
#endif
#define TEAM_KERNEL KERNEL_OF(LANES)
#define GROUP_KERNEL KERNEL_OF(THREADS)
#define LANE ((int)get_local_id(0))
/* PoCL gives its first thread one work-group more than its share. Where each thread gets one work-group, that
 * would double the time, so those kernels are launched with an idle one first. */
#ifndef IDLE_TEAMS
#define IDLE_TEAMS 0
#endif
#define TEAM ((int)get_group_id(0) - IDLE_TEAMS)
#define TEAMS ((int)get_num_groups(0) - IDLE_TEAMS)

/* PoCL cannot inline its library where that was built for another processor, and then each call spills every
 * vector register. These are single instructions. Only LESSER and GREATER take vectors. */
#if KERNELS_CPU
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#undef fabs
#undef sqrt
#undef rint
#undef floor
#undef popcount
#undef min
#undef max
#define fabs __builtin_fabsf
#define sqrt __builtin_sqrtf
#define rint __builtin_rintf
#define floor __builtin_floorf
#define popcount __builtin_popcount
#define min LESSER
#define max GREATER
#else
#define LESSER(a, b) fmin(a, b)
#define GREATER(a, b) fmax(a, b)
#endif

/* Visit this lane's share of 0 .. count - 1, of which each work-group takes TEAM_ITEMS in a row. */
#define FIRST_ITEM ((int)get_group_id(0) * TEAM_ITEMS)
#define FOR_ITEMS(item, count) \
    for (int item = FIRST_ITEM + LANE; item < min(FIRST_ITEM + TEAM_ITEMS, count); item += LANES)

/* Local memory through which a team's lanes talk. */
typedef union {
    uchar votes[32];
    uint words[32];
    float values[8][LANES + 1];
} Scratch;

INLINE void team_sync(void)
{
#if LANES > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

/* Return a word whose bit n is lane n's vote. */
INLINE uint team_ballot(local Scratch *scratch, bool vote)
{
    uint ballot = 0;
#if KERNELS_PTX
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
                 : "=r"(ballot) : "r"((uint)vote));
#elif KERNELS_PORTABLE
    scratch->votes[LANE] = vote;
    team_sync();
    UNROLL for (int word = 0; word < 8; word++) /* the product gathers four votes into four bits */
        ballot |= (scratch->words[word] * 0x01020408u >> 24) << 4 * word;
    team_sync();
#else
    ballot = vote;
#endif
    return ballot;
}

/* Return how many of the lanes before this one voted yes. */
INLINE int votes_before(uint ballot) { return popcount(ballot & ((1u << LANE) - 1)); }

/* Return the sum of the value over the lanes before this one, and over all lanes. */
INLINE int2 team_prefix(local Scratch *scratch, int value)
{
    int2 sums = 0;
    scratch->words[LANE] = value;
    team_sync();
    for (int lane = 0; lane < LANES; lane++)
        sums += (int2)(lane < LANE, 1) * (int)scratch->words[lane];
    team_sync();
    return sums;
}

/* Raise *peak to the largest of the lanes' values, with one atomic for the team. */
INLINE void team_raise(local Scratch *scratch, global uint *peak, uint value)
{
    scratch->words[LANE] = value;
    team_sync();
    if (LANE == 0) {
        UNROLL for (int lane = 1; lane < LANES; lane++)
            value = max(value, scratch->words[lane]);
        atomic_max(peak, value);
    }
    team_sync();
}

/* Sum eight values over the team, in a fixed order. Read the sums with FOR_SUMS and SUM; on a GPU, lane n
 * holds the n-th. */
#if KERNELS_CPU
#define FOR_SUMS(n) for (int n = 0; n < 8; n++)
#define SUM(values, n) values[n]
INLINE void team_sum(local Scratch *scratch, float *values) {}
#else
#define FOR_SUMS(n) for (int n = LANE; n < 8; n = 8)
#define SUM(values, n) values[0]
#if KERNELS_PTX
INLINE float from_lane_xor(float value, int mask)
{
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(mask));
    return value;
}

/* Each exchange halves the values that a lane still has to look after: 9 exchanges for 8 sums. */
INLINE void team_sum(local Scratch *scratch, float *values)
{
    UNROLL for (int width = 4; width; width >>= 1)
        UNROLL for (int n = 0; n < 4; n++)
            if (n < width) {
                float keep = LANE & width ? values[n + width] : values[n];
                float give = LANE & width ? values[n] : values[n + width];
                values[n] = keep + from_lane_xor(give, width);
            }
    values[0] += from_lane_xor(values[0], 8);
    values[0] += from_lane_xor(values[0], 16);
}
#else
INLINE void team_sum(local Scratch *scratch, float *values)
{
    UNROLL for (int n = 0; n < 8; n++)
        scratch->values[n][LANE] = values[n];
    team_sync();
    local float *quarter = &scratch->values[LANE & 7][LANE & 24];
    float sum = 0;
    UNROLL for (int lane = 0; lane < 8; lane++)
        sum += quarter[lane];
    *quarter = sum;
    team_sync();
    local float *row = scratch->values[LANE & 7];
    values[0] = row[0] + row[8] + row[16] + row[24];
    team_sync();
}
#endif
#endif

/* Add to `count` 64-bit sums, `stride` apart, that others add to as well. Only a later kernel may read them. */
INLINE void add_atomically(global long *sums, int stride, const long *values, int count)
{
#if KERNELS_PTX
    UNROLL for (int n = 0; n < count; n++)
        __asm__ volatile("red.global.add.u64 [%0], %1;" ::"l"(sums + n * stride), "l"(values[n]));
#elif KERNELS_CPU
    UNROLL for (int n = 0; n < count; n++)
        __sync_fetch_and_add(sums + n * stride, values[n]);
#else /* whoever makes the low word wrap passes on the carry, so the order of additions does not matter */
    uint before[3];
    UNROLL for (int n = 0; n < count; n++)
        before[n] = atomic_add((global uint *)(sums + n * stride), (uint)values[n]);
    UNROLL for (int n = 0; n < count; n++) {
        uint high = (uint)((ulong)values[n] >> 32) + (before[n] > ~(uint)values[n]);
        if (high)
            atomic_add((global uint *)(sums + n * stride) + 1, high);
    }
#endif
}

#if KERNELS_PTX
/* What a work-group wrote before `raise_count` is visible to another after its `await_count` returns. */
INLINE void raise_count(global int *count)
{
    __asm__ volatile("membar.gl; red.global.add.s32 [%0], 1;" ::"l"(count) : "memory");
}

INLINE void await_count(global const int *count, int wanted)
{
    while (*(volatile global const int *)count < wanted)
        ;
    __asm__ volatile("membar.gl;" ::: "memory");
}
#endif

/* Return 1 / sqrt(x) to about one rounding. */
INLINE float inverse_root(float x)
{
#if KERNELS_PTX
    __asm__("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
#elif KERNELS_PORTABLE /* not native_rsqrt, which may have any error: on Intel's CPU runtime it is 6e-5 */
    return rsqrt(x);
#else
    return 1 / sqrt(x);
#endif
}

/* a / b to about two roundings, for a b that is neither huge nor tiny. */
#if KERNELS_PTX
INLINE float reciprocal(float x)
{
    __asm__("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#define QUOTIENT(a, b) ((a) * reciprocal(b))
#else
#define QUOTIENT(a, b) ((a) / (b))
#endif

/* Have a CPU bring an address into its cache. It need not be valid. */
INLINE void prefetch_line(global const void *address)
{
#if KERNELS_CPU
    __builtin_prefetch((const void *)(size_t)address);
#endif
}

INLINE float dot3(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
INLINE float norm1(float3 a) { return fabs(a.x) + fabs(a.y) + fabs(a.z); }
INLINE float3 cross3(float3 a, float3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }
