/* The box, and the three forms that a position takes.
 *
 * exact:       64-bit fixed point, in units of 2^-40 nm, not wrapped into the box.
 * xq:          float32, in the caller's axes, wrapped to near the origin, with the charge in w. It is stored by
 *              slot, for the pair and PME kernels.
 * x_at_search: float32, at the last search, in the cell grid's frame. That frame is the reduced box as it was when
 *              the grid was planned, turned to lower-triangular form. Its atoms fill a brick around the origin. */
#include "teams.h"

#define EXACT_PER_NM 0x1p40f
#define FAR_AWAY 1e9f /* nm; where fillers sit */

$Geometry

/* Return the product of a matrix, given by its rows, and a vector. */
INLINE float3 apply(global const float4 *rows, float3 v)
{
    return (float3)(dot3(rows[0].xyz, v), dot3(rows[1].xyz, v), dot3(rows[2].xyz, v));
}

INLINE float3 in_nm(long3 exact) { return (float3)(exact.x, exact.y, exact.z) * (1 / EXACT_PER_NM); }

INLINE long3 in_exact(float3 x)
{
    x *= EXACT_PER_NM;
    return (long3)((long)x.x, (long)x.y, (long)x.z);
}

INLINE long3 load_exact(global const long *exact, int atom)
{
    return (long3)(exact[3 * atom], exact[3 * atom + 1], exact[3 * atom + 2]);
}

INLINE void store_exact(global long *exact, int atom, long3 x)
{
    exact[3 * atom] = x.x, exact[3 * atom + 1] = x.y, exact[3 * atom + 2] = x.z;
}

/* Return the image of x that lies within half a box of `near`. Whole boxes are taken off before rounding,
 * so it does not matter how far away x is. */
INLINE float3 image_near(global const Geometry *geometry, long3 x, float3 near)
{
    float3 rounded = in_nm(x), boxes = apply(geometry->reciprocal, rounded - near);
    if (fabs(boxes.x) < 0.5f && fabs(boxes.y) < 0.5f && fabs(boxes.z) < 0.5f)
        return rounded;
    return in_nm(x - (long)(int)rint(boxes.x) * geometry->box[0].xyz - (long)(int)rint(boxes.y) * geometry->box[1].xyz -
                 (long)(int)rint(boxes.z) * geometry->box[2].xyz);
}

typedef struct {
    float3 x;            /* for xq */
    float moved_squared; /* since the search, beyond what the box's own strain accounts for */
} Placed;

/* Return the image of an atom that lies next to where the last search saw it. */
INLINE Placed place(global const Geometry *geometry, long3 exact, float4 x_at_search)
{
    float3 near = apply(geometry->from_grid, x_at_search.xyz);
    float3 x = image_near(geometry, exact - geometry->origin.xyz, near);
    return (Placed){x, dot3(x - near, x - near)};
}

INLINE int shift_code(int x, int y, int z) { return (x + 3) + 7 * (y + 2) + 35 * (z + 1); }

/* Return the shortest image of a - b. */
INLINE float3 separation(global const Geometry *geometry, long3 a, long3 b)
{
    float3 direct = in_nm(a - b);
    if (dot3(direct, direct) < geometry->nearest_squared)
        return direct;
    float3 close = image_near(geometry, a - b, 0), best = close;
    /* For a long vector, a skewed box may have a closer image in a neighbouring copy. */
    if (dot3(close, close) > geometry->nearest_squared)
        ROLLED for (int copy = 0; copy < 27; copy++) {
            float3 other = close + geometry->shifts[shift_code(copy % 3 - 1, copy / 3 % 3 - 1, copy / 9 - 1)].xyz;
            if (dot3(other, other) < dot3(best, best))
                best = other;
        }
    return best;
}

INLINE float3 brick_of(global const Geometry *geometry)
{
    return (float3)(geometry->lattice[0].x, geometry->lattice[1].y, geometry->lattice[2].z);
}

/* Return the cell, along one axis, of a coordinate counted from the brick's corner. */
INLINE int cell_at(float coordinate, float cells_per_nm, int cells)
{
    return (int)LESSER(GREATER(coordinate * cells_per_nm, 0.f), cells - 1.f);
}
