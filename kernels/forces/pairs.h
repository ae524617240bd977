/* How the teams share out a pair list, and the listed interactions that are fused into the same launch. */
#if KERNELS_CPU
#include "forces/pairs_cpu.h"
#else
#include "forces/pairs_gpu.h"
#endif

/* Run `call` for n = 0 .. count - 1. The teams take 32 at a time, in turn, and `first` carries the turn on to the
 * next term. A lone work-item empties its sums after each 32, or float32 would lose digits. */
#define RUN_LISTED(count, call) \
    for (; first < (count); first += 32 * TEAMS) { \
        for (int n = first + LANE; n < min(first + 32, count); n += LANES) \
            call; \
        if (WITH_SUMS && LANES == 1) \
            add_sums(data.sums, &scratch, partial, SUM_COUNT); \
    } \
    first -= ((count) + 31) & ~31;

/* On a GPU a team takes one cluster. On a CPU each thread takes blocks of clusters in turn: a fixed share, so
 * that its sums repeat bit for bit. */
INLINE void list_forces(const ForceData *data, const PairList *list, local PruneMemory *pruned, local Scratch *scratch)
{
#if KERNELS_CPU
    int clusters = data->i.slots / 8;
    for (int first = TEAM * BLOCK; first < clusters; first += CPU_THREADS * BLOCK)
        block_forces(data, list, first, min(first + BLOCK, clusters));
#else
    cluster_forces(data, list, pruned, scratch);
#endif
}
