/* The box, and the three forms that a position takes.
 *
 * exact:   64-bit fixed point, in units of 2^-40 nm, as the caller gave it: unwrapped.
 * placed:  float32, in the caller's axes, wrapped to near the origin. The pair and mesh kernels use it.
 * anchor:  float32, in the grid's frame, at the last search. That frame is the reduced box as it was when the
 *          grid was planned, turned to lower-triangular form; its atoms fill a brick around the origin. */
#include "vendor.h"

#define EXACT_PER_NM 0x1p40f
#define FAR_AWAY 1e9f /* nm; where fillers sit */

/* engine/geometry.py fills this in. Without a box, `box` and the reciprocals are zero. */
typedef struct {
    long4 box[3];          /* the reduced box, exact */
    long4 origin;          /* subtracted from every position; zero in a box */
    float4 reciprocal[3];  /* of the reduced box; w is a square within which an image is the nearest */
    float4 given[3];       /* the reciprocal of the box as the caller gave it */
    float4 mesh[3];        /* the reciprocal of the box that the mesh spans; w is the volume */
    float4 to_grid[3];     /* rows of the map from placed positions to the grid's frame */
    float4 from_grid[3];   /* and back */
    float4 lattice[3];     /* the box in the grid's frame; its diagonal is the brick */
    float4 cells_per_nm;
    int4 cells;            /* columns along x and y, cells along z; w is 1 in a box */
    float4 shifts[SHIFTS + 1]; /* by shift code; the last one sends padding far away */
    float4 remainders[SHIFTS + 1]; /* what rounding took off the shifts */
} Geometry;

INLINE float3 apply(global const float4 *rows, float3 v)
{
    return (float3)(dot3(rows[0].xyz, v), dot3(rows[1].xyz, v), dot3(rows[2].xyz, v));
}

INLINE float3 nearest_whole(float3 v) { return (float3)(rint(v.x), rint(v.y), rint(v.z)); }

INLINE float3 in_nm(long3 exact) { return (float3)(exact.x, exact.y, exact.z) * (1 / EXACT_PER_NM); }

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
    boxes = nearest_whole(boxes);
    return in_nm(x - (long)(int)boxes.x * geometry->box[0].xyz - (long)(int)boxes.y * geometry->box[1].xyz -
                 (long)(int)boxes.z * geometry->box[2].xyz);
}

/* Return the placed position of an atom, and in w the square of its distance from its anchor. */
INLINE float4 place(global const Geometry *geometry, long3 x, float4 anchor)
{
    float3 near = apply(geometry->from_grid, anchor.xyz);
    float3 placed = image_near(geometry, x - geometry->origin.xyz, near);
    return (float4)(placed, dot3(placed - near, placed - near));
}

INLINE int shift_code(int x, int y, int z) { return (x + 3) + 7 * (y + 2) + 35 * (z + 1); }

/* Return the shortest image of a - b. */
INLINE float3 separation(global const Geometry *geometry, long3 a, long3 b)
{
    float3 direct = in_nm(a - b);
    if (dot3(direct, direct) < geometry->reciprocal[0].w)
        return direct;
    float3 close = image_near(geometry, a - b, 0), best = close;
    /* For a long vector, a skewed box may have a closer image in a neighbouring cell. */
    if (dot3(close, close) > geometry->reciprocal[0].w)
        for (int cell = 0; cell < 27; cell++) {
            float3 other = close + geometry->shifts[shift_code(cell % 3 - 1, cell / 3 % 3 - 1, cell / 9 - 1)].xyz;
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
