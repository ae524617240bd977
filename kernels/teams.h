/* How the lanes of a team talk to each other. Every lane must reach each team_* call.
 *
 * NVIDIA has instructions for this. Other devices use their subgroups if a team is exactly one (SUBGROUPS), and
 * otherwise local memory and barriers, which assume no lock-step. */
#include "vendor.h"

#if SUBGROUPS
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif
#define EXCHANGES (KERNELS_PTX || SUBGROUP_SHUFFLES)

/* A bit for each lane. */
#if LANES > 32
typedef ulong Ballot;
#else
typedef uint Ballot;
#endif

typedef union {
    uchar votes[LANES];
    uint words[LANES];
    float values[8][LANES + 1];
} Scratch;

/* Make each lane's writes to these kinds of memory visible to the others. */
#if KERNELS_PTX
#define TEAM_BARRIER(memory) __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory")
#elif LANES > 1
#define TEAM_BARRIER(memory) barrier(memory)
#else
#define TEAM_BARRIER(memory)
#endif

INLINE void team_sync(void) { TEAM_BARRIER(CLK_LOCAL_MEM_FENCE); }

/* Return a word whose bit n is lane n's vote. */
INLINE Ballot team_ballot(local Scratch *scratch, bool vote)
{
    Ballot ballot = 0;
#if KERNELS_PTX
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
                 : "=r"(ballot) : "r"((uint)vote));
#elif SUBGROUP_BALLOTS
    ballot = (Ballot)as_ulong(sub_group_ballot(vote).xy);
#elif SUBGROUPS
    ballot = sub_group_reduce_add((Ballot)vote << LANE);
#elif KERNELS_PORTABLE
    scratch->votes[LANE] = vote;
    team_sync();
    UNROLL for (int word = 0; word < LANES / 4; word++) /* the product gathers four votes into four bits */
        ballot |= (Ballot)(scratch->words[word] * 0x01020408u >> 24) << 4 * word;
    team_sync();
#else
    ballot = vote;
#endif
    return ballot;
}

/* Return how many of the lanes before this one voted yes. */
INLINE int votes_before(Ballot ballot) { return popcount(ballot & (((Ballot)1 << LANE) - 1)); }

/* Return the value of the lane whose number differs from this one's by the bits of `mask`. */
INLINE float from_lane_xor(local Scratch *scratch, float value, int mask)
{
#if KERNELS_PTX
    __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(mask));
#elif SUBGROUP_SHUFFLES
    value = sub_group_shuffle_xor(value, mask);
#else
    scratch->values[0][LANE] = value;
    team_sync();
    value = scratch->values[0][LANE ^ mask];
    team_sync();
#endif
    return value;
}

/* Return the sum of the value over the lanes before this one, and over all lanes. */
INLINE int2 team_prefix(local Scratch *scratch, int value)
{
    int2 sums = (int2)(0, value);
#if EXCHANGES
    UNROLL for (int width = 1; width < LANES; width *= 2) {
        int other = as_int(from_lane_xor(scratch, as_float(sums.y), width));
        sums += (int2)(LANE & width ? other : 0, other);
    }
#elif SUBGROUPS
    sums = (int2)(sub_group_scan_exclusive_add(value), sub_group_reduce_add(value));
#elif KERNELS_PORTABLE
    scratch->words[LANE] = value, sums = 0;
    team_sync();
    for (int lane = 0; lane < LANES; lane++)
        sums += (int2)(lane < LANE, 1) * (int)scratch->words[lane];
    team_sync();
#endif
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
#else
#define FOR_SUMS(n) for (int n = LANE; n < 8; n = 8)
#define SUM(values, n) values[0]
#endif

INLINE void team_sum(local Scratch *scratch, float *values)
{
#if EXCHANGES /* each exchange halves the values that a lane still has to look after: 9 exchanges for 8 sums */
    UNROLL for (int width = 4; width; width >>= 1)
        UNROLL for (int n = 0; n < 4; n++)
            if (n < width) {
                float low = values[n], high = values[n + width]; /* a choice between addresses would need memory */
                values[n] = (LANE & width ? high : low) + from_lane_xor(scratch, LANE & width ? low : high, width);
            }
    UNROLL for (int width = 8; width < LANES; width *= 2)
        values[0] += from_lane_xor(scratch, values[0], width);
#elif KERNELS_PORTABLE
    UNROLL for (int n = 0; n < 8; n++)
        scratch->values[n][LANE] = values[n];
    team_sync();
    local float *row = scratch->values[LANE & 7], *eight = row + (LANE & ~7);
    float sum = 0;
    UNROLL for (int lane = 0; lane < 8; lane++)
        sum += eight[lane];
    *eight = sum;
    team_sync();
    values[0] = row[0];
    UNROLL for (int first = 8; first < LANES; first += 8)
        values[0] += row[first];
    team_sync();
#endif
}
