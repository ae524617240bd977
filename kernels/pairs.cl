/* Real-space forces: a pair list and the listed terms that go with it, in one launch. */
/* PoCL gives its first thread one work-group more than its share. With a work-group a thread, that would double
 * the time, so an idle one goes first. */
#define IDLE_TEAMS KERNELS_CPU
#include "list.h"

#if KERNELS_CPU
#include "vectors.h"
typedef float16 real;
typedef int16 whole;
#define INVERSE_ROOT inverse_root16
#else
typedef float real;
typedef int whole;
#define INVERSE_ROOT inverse_root
#endif

#include "physics.h"
#include "listed.h"

/* An element of the type-pair table: (6 C6, 12 C12), and 4 C4 if any pair has one. */
#if WITH_C4
typedef float4 Table;
#else
typedef float2 Table;
#endif

typedef struct {
    global const Row *rows;
    global const uint *entries;
    global const uchar *masks;
    int2 room;
} List;

/* Slightly generous, so that pruning and the pair loop need not round alike. */
#define PRUNE_SQUARED (CUTOFF_SQUARED * 1.00001f)

#if KERNELS_CPU
#include "pairs_cpu.h"
#else
#include "pairs_gpu.h"
#endif

/* On a GPU a team takes one cluster. On a CPU each of the PARTS work-items takes every PARTS-th run of
 * clusters: a fixed share, so that its sums repeat bit for bit. The first teams also take the listed terms.
 *
 * The i and j arguments are the same buffers for a zone's own list. */
TEAM_KERNEL void pair_forces(global const Geometry *restrict geometry, global const Row *restrict rows,
    global const uint *restrict entries, global const uchar *restrict masks, int2 room,
    global const Table *restrict table, global const Term *restrict terms, int term_count,
    global const float *restrict maps,
    int i_slots, global const long *restrict i_exact, global const int *restrict i_slot_of,
    global const float4 *restrict i_placed, global const float2 *restrict i_lj, global Accumulator *i_forces,
    int j_slots, global const long *restrict j_exact, global const int *restrict j_slot_of,
    global const float4 *restrict j_placed, global const float2 *restrict j_lj, global Accumulator *j_forces,
    global Tally *tally)
{
    local Scratch scratch;
    if (IDLE_TEAMS && TEAM < 0)
        return;
    Scene scene = {geometry, {i_exact, i_slot_of, i_placed, i_lj, i_forces, i_slots},
                   {j_exact, j_slot_of, j_placed, j_lj, j_forces, j_slots}, tally};
    List list = {rows, entries, masks, room};
    listed_terms(&scene, terms, term_count, maps, &scratch);
#if KERNELS_CPU
    int clusters = i_slots / 8;
    for (int first = TEAM * RUN; first < clusters; first += PARTS * RUN)
        run_of_clusters(&scene, &list, table, first, min(first + RUN, clusters));
#else
    local Sieve sieve;
    cluster_forces(&scene, &list, table, &sieve, &scratch);
#endif
}
