/* The geometry of a box that is a small strain of the planned one. The barostat and a call both derive it on the
 * device. It always comes from the planned geometry, so that no rounding builds up. */
#include "box.h"

/* A 3 × 3 matrix that acts on column vectors. Strains are held as their difference from the identity, which keeps
 * their digits in float32: each vector v of the planned box is now (I + strain) v. */
typedef struct {
    float3 rows[3];
} Matrix;

#define FOR_AXES(axis) UNROLL for (int axis = 0; axis < 3; axis++)

INLINE float3 matrix_times(Matrix m, float3 v)
{
    return (float3)(dot3(m.rows[0], v), dot3(m.rows[1], v), dot3(m.rows[2], v));
}

INLINE float3 row_times(float3 v, Matrix m) { return v.x * m.rows[0] + v.y * m.rows[1] + v.z * m.rows[2]; }
INLINE float3 unit(int axis) { return (float3)(axis == 0, axis == 1, axis == 2); }

/* Return (I + strain)⁻¹ - I, by iteration: each round gains a factor of the strain, which is under 0.05. */
INLINE Matrix inverse_strain(Matrix strain)
{
    Matrix inverse = strain;
    ROLLED for (int round = 0; round < 5; round++)
        FOR_AXES(axis)
            inverse.rows[axis] = -strain.rows[axis] - row_times(inverse.rows[axis], strain);
    return inverse;
}

/* Return the least and the greatest relative change of any length, by Gershgorin's bounds on the strain. */
INLINE float2 stretch_bounds(Matrix strain)
{
    float2 bounds = (float2)(INFINITY, -INFINITY);
    FOR_AXES(axis) {
        float3 row = strain.rows[axis], column = matrix_times(strain, unit(axis));
        float diagonal = dot3(row, unit(axis)), rest = (norm1(row) + norm1(column)) / 2 - fabs(diagonal);
        bounds = (float2)(LESSER(bounds.x, diagonal - rest), GREATER(bounds.y, diagonal + rest));
    }
    return bounds;
}

/* Return det(I + strain) - 1, which is the sum of all the strain's principal minors. */
INLINE float volume_change(Matrix strain)
{
    float change = dot3(strain.rows[0], cross3(strain.rows[1], strain.rows[2]));
    FOR_AXES(axis) {
        float3 minors = cross3(strain.rows[(axis + 1) % 3], strain.rows[(axis + 2) % 3]);
        change += dot3(strain.rows[axis] + minors, unit(axis));
    }
    return change;
}

/* Strain one row of each of the geometry's matrices, given that row of the two exact boxes. The first axis has the
 * scalars too. */
INLINE void strain_axis(Matrix strain, int axis, long4 edge, long4 given, global const Geometry *planned,
    global Geometry *geometry)
{
    Matrix inverse = inverse_strain(strain);
    Matrix from_grid = {{planned->from_grid[0].xyz, planned->from_grid[1].xyz, planned->from_grid[2].xyz}};
#define UNSTRAINED(m) planned->m[axis] + (float4)(row_times(planned->m[axis].xyz, inverse), 0)
    float4 of_box = UNSTRAINED(reciprocal), of_given = UNSTRAINED(given_reciprocal);
    float4 of_mesh = UNSTRAINED(pme_reciprocal), to_grid = UNSTRAINED(to_grid);
    float4 back = planned->from_grid[axis] + (float4)(row_times(row_times(unit(axis), strain), from_grid), 0);
    float volume = planned->volume * volume_change(strain) + planned->volume, shrinkage = 1 + stretch_bounds(strain).x;
    float all_shrinkage = planned->shrinkage * shrinkage, nearest = planned->nearest_squared * shrinkage * shrinkage;

    geometry->box[axis] = edge, geometry->given_box[axis] = given;
    geometry->reciprocal[axis] = of_box, geometry->given_reciprocal[axis] = of_given;
    geometry->pme_reciprocal[axis] = of_mesh, geometry->to_grid[axis] = to_grid, geometry->from_grid[axis] = back;
    if (axis == 0)
        geometry->volume = volume, geometry->shrinkage = all_shrinkage, geometry->nearest_squared = nearest;
}

INLINE void strain_shift(Matrix strain, int code, global const Geometry *planned, global Geometry *geometry)
{
    float4 before = planned->shifts[code];
    float4 change = (float4)(matrix_times(strain, before.xyz), 0) + planned->remainders[code];
    float4 after = geometry->shifts[code] = before + change;
    geometry->remainders[code] = change - (after - before);
}
