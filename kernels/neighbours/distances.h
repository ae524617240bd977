/* The distance to the nearest of a cluster's atoms, for the search and for pruning.
 *
 * About a point in the cluster, |i - j|² = (|i|² - 2 i · j) + |j|² keeps its digits, and takes three operations for
 * each i. */
#include "forces/real.h"

/* Where a team keeps a cluster's atoms. A GPU reads local memory for all lanes at once. PoCL cannot pass that to a
 * function which is not inlined. */
#if KERNELS_CPU
#define TEAM_WIDE private
#else
#define TEAM_WIDE local
#endif

#define DISTANCE_SLACK 2e-6f /* more than rounding can add to a sum of squares */

/* Return the form in which `nearest_squared` takes an atom. */
INLINE float4 for_distances(float3 i) { return (float4)(-2 * i, dot3(i, i) * (1 - DISTANCE_SLACK)); }

/* It errs towards too little. All positions are counted from the same point. */
INLINE real nearest_squared(TEAM_WIDE const float4 *atoms, real x, real y, real z)
{
    real nearest = INFINITY;
    UNROLL for (int a = 0; a < 8; a++) {
        float4 atom = atoms[a];
        real partial = atom.w + atom.x * x + atom.y * y + atom.z * z;
        nearest = a ? LESSER(nearest, partial) : partial;
    }
    return nearest + (x * x + y * y + z * z) * (1 - DISTANCE_SLACK);
}
