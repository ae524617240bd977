/* Going through a pair list and the listed terms that belong with it, for pairs.cl and analysis.cl. */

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
#include "scene.h"
#include "listed.h"

typedef struct {
    global const Row *rows;
    global const uint *entries;
    global const uchar *masks;
    int2 room;
} List;

#if KERNELS_CPU
#include "pairs_cpu.h"
#else
#include "pairs_gpu.h"
#endif

/* On a GPU a team takes one cluster. On a CPU each of the PARTS work-items takes every PARTS-th run of
 * clusters: a fixed share, so that its sums repeat bit for bit. The first teams also take the listed terms. */
INLINE void evaluate(const Scene *scene, const List *list, global const Term *terms, int term_count,
    local Sieve *sieve, local Scratch *scratch)
{
    if (IDLE_TEAMS && TEAM < 0)
        return;
    listed_terms(scene, terms, term_count, scratch);
#if KERNELS_CPU
    int clusters = scene->i.slots / 8;
    for (int first = TEAM * RUN; first < clusters; first += PARTS * RUN)
        run_of_clusters(scene, list, first, min(first + RUN, clusters));
#else
    cluster_forces(scene, list, sieve, scratch);
#endif
}
