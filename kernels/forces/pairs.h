/* How the teams share out a pair list, and the listed interactions that share its launch. */
#if KERNELS_CPU
#include "forces/pairs_cpu.h"
#else
#include "forces/pairs_gpu.h"
#endif

/* One of the teams of a launch. */
typedef struct {
    int number, count;
    int whole_rows, piece_bits; /* on a GPU, each row after the whole ones is cut into 2^piece_bits pieces */
} PairTeam;

#define LISTED_RUN (LANES > 32 ? LANES : 32)

/* Run `call` for n = 0 .. size - 1. The teams take a run at a time, in turn, and `first` carries the turn on to the
 * next term. A lone work-item empties its sums after each run, or float32 would lose digits. */
#define RUN_LISTED(size, call) \
    ROLLED for (; first < (size); first += LISTED_RUN * team.count) { \
        ROLLED for (int n = first + LANE; n < min(first + LISTED_RUN, size); n += LANES) \
            call; \
        if (WITH_SUMS && LANES == 1) \
            add_sums(data->sums, &memory->scratch, partial, SUM_COUNT); \
    } \
    first -= ((size) + LISTED_RUN - 1) & -LISTED_RUN;

/* On a GPU a team takes one cluster, or a piece of its row. On a CPU a thread takes a run of rows; see threads.cl. */
INLINE void list_forces(const ForceData *data, const PairList *list, PairTeam team, local PairMemory *memory)
{
#if KERNELS_CPU
    rows_forces(data, list, list->thread_rows[team.number].x, list->thread_rows[team.number].y);
#else
    int past = team.number - team.whole_rows, bits = past < 0 ? 0 : team.piece_bits;
    cluster_forces(data, list, team.whole_rows + (past >> bits), past & ((1 << bits) - 1), bits, memory);
#endif
}
