/* The barostat, and the box that it changes. Each kernel is a single team. */
#include "dynamics/clock.h"
#include "dynamics/random.h"
#include "sums.h"

#define LARGEST_SCALING 0.005f /* in one move; a system far from its pressure takes several */

$Observables

/* A 3 × 3 matrix that acts on column vectors. Strains are held as their difference from the identity, which keeps
 * their digits in float32. */
typedef struct {
    float3 rows[3];
} Matrix;

#define FOR_AXES(axis) UNROLL for (int axis = 0; axis < 3; axis++)

INLINE float3 times(Matrix m, float3 v) { return (float3)(dot3(m.rows[0], v), dot3(m.rows[1], v), dot3(m.rows[2], v)); }
INLINE float3 row_times(float3 v, Matrix m) { return v.x * m.rows[0] + v.y * m.rows[1] + v.z * m.rows[2]; }
INLINE float3 unit(int axis) { return (float3)(axis == 0, axis == 1, axis == 2); }

/* Each vector v of the planned box is now (I + strain) v. */
INLINE Matrix strain_of(global const ReplicaState *replica)
{
    Matrix strain;
    FOR_AXES(axis)
        strain.rows[axis] = convert_float3(replica->strain[axis].xyz) * (1.f / (1 << STRAIN_BITS));
    return strain;
}

/* Return (I + strain)⁻¹ - I, by iteration: each round gains a factor of the strain, which is under 0.05. */
INLINE Matrix inverse_strain(Matrix strain)
{
    Matrix inverse = strain;
    for (int round = 0; round < 8; round++)
        FOR_AXES(axis)
            inverse.rows[axis] = -strain.rows[axis] - row_times(inverse.rows[axis], strain);
    return inverse;
}

/* Return the least and the greatest relative change of any length, by Gershgorin's bounds on the strain. */
INLINE float2 stretch_bounds(Matrix strain)
{
    float2 bounds = (float2)(INFINITY, -INFINITY);
    FOR_AXES(axis) {
        float3 row = strain.rows[axis], column = times(strain, unit(axis));
        float diagonal = dot3(row, unit(axis)), rest = (norm1(row) + norm1(column)) / 2 - fabs(diagonal);
        bounds = (float2)(LESSER(bounds.x, diagonal - rest), GREATER(bounds.y, diagonal + rest));
    }
    return bounds;
}

/* Apply (I + scaling) to the box. The atoms follow by what is left of it after rounding the strain. */
INLINE void scale_box(global ReplicaState *replica, Matrix scaling)
{
    Matrix strain = strain_of(replica), inverse = inverse_strain(strain);
    FOR_AXES(axis) {
        float3 wanted = scaling.rows[axis] + row_times(scaling.rows[axis], strain);
        int3 added = convert_int3_rte(wanted * (float)(1 << STRAIN_BITS));
        float3 change = convert_float3(added) * (1.f / (1 << STRAIN_BITS));
        replica->strain[axis] += (int4)(added, 0);
        replica->scaling[axis] = (float4)(change + row_times(change, inverse), 0);
    }
}

/* Isotropic stochastic cell rescaling (Bernetti and Bussi, J. Chem. Phys. 153, 114107, 2020) of ε = ln V, with the
 * update groups' mean kinetic energy:
 *
 *     Δε = response (P - pressure) + sqrt(2 kT response / V) ξ,    P = (groups kT + trace W / 3) / V
 *
 * uniform_virial: the part of each diagonal element of W that no force holds, times V.
 * most_stretch:   past this, or the replica's least_stretch, the host has to plan new grids. */
TEAM_KERNEL void rescale_box(global const Geometry *geometry, global const Overflow *overflow,
    global const Observables *observables, long step_number, int group_count, float uniform_virial, float response,
    float most_stretch, global ReplicaState *replica, global Clock *clock)
{
    if (LANE != 0 || halts_at(clock, step_number, overflow))
        return;
    long trace = 0;
    FOR_AXES(axis)
        trace += observables->sums[axis] + observables->mesh_sums[axis] - observables->group_sums[axis];
    float volume = geometry->volume, virial = trace * (1 / FIXED_PER_UNIT / 3) + uniform_virial / volume;
    float pressure = (group_count * replica->thermal + virial) / volume;
    float xi = normals(replica->seed, replica->stream, step_number, -1).x;
    float change = response * (pressure - replica->pressure) + sqrt(2 * replica->thermal * response / volume) * xi;
    float scaling = clamp(expm1(change / 3), -LARGEST_SCALING, LARGEST_SCALING);
    scale_box(replica, (Matrix){{scaling * unit(0), scaling * unit(1), scaling * unit(2)}});
    float2 stretch = stretch_bounds(strain_of(replica));
    if (stretch.x < replica->least_stretch || stretch.y > most_stretch)
        halt_after(clock, replica, step_number, HALT_REPLAN);
}

/* Return the product of a row of the strain and an exact vector, with no overflow and no loss of digits. */
INLINE long strained(int4 row, long4 exact)
{
    long3 strain = convert_long3(row.xyz), high = (exact.xyz >> STRAIN_BITS) * strain;
    long3 low = (exact.xyz & ((1l << STRAIN_BITS) - 1)) * strain;
    return high.x + high.y + high.z + ((low.x + low.y + low.z) >> STRAIN_BITS);
}

INLINE long4 strained_edge(global const ReplicaState *replica, long4 edge)
{
    return edge + (long4)(strained(replica->strain[0], edge), strained(replica->strain[1], edge),
                          strained(replica->strain[2], edge), 0);
}

/* Make the geometry that of the strained box. It is always derived from the planned one, so that no rounding
 * builds up, and a checkpoint needs the strain alone. */
TEAM_KERNEL void strain_geometry(global const ReplicaState *replica, global const Geometry *planned,
    global Geometry *geometry)
{
    Matrix strain = strain_of(replica), inverse = inverse_strain(strain);
    for (int code = LANE; code < SHIFTS; code += LANES) {
        float4 before = planned->shifts[code];
        float4 change = (float4)(times(strain, before.xyz), 0) + planned->remainders[code];
        float4 after = geometry->shifts[code] = before + change;
        geometry->remainders[code] = change - (after - before);
    }
    if (LANE != 0)
        return;
    Matrix from_grid = {{planned->from_grid[0].xyz, planned->from_grid[1].xyz, planned->from_grid[2].xyz}};
    float volume_change = dot3(strain.rows[0], cross3(strain.rows[1], strain.rows[2]));
    FOR_AXES(axis) {
        geometry->box[axis] = strained_edge(replica, planned->box[axis]);
        geometry->given_box[axis] = strained_edge(replica, planned->given_box[axis]);
#define UNSTRAIN(m) geometry->m[axis] = planned->m[axis] + (float4)(row_times(planned->m[axis].xyz, inverse), 0)
        UNSTRAIN(reciprocal), UNSTRAIN(given_reciprocal), UNSTRAIN(pme_reciprocal), UNSTRAIN(to_grid);
        geometry->from_grid[axis] = planned->from_grid[axis] + (float4)(row_times(strain.rows[axis], from_grid), 0);
        /* det(I + strain) - 1 is the sum of all the strain's principal minors. */
        float3 minors = cross3(strain.rows[(axis + 1) % 3], strain.rows[(axis + 2) % 3]);
        volume_change += dot3(strain.rows[axis] + minors, unit(axis));
    }
    float shrinkage = 1 + stretch_bounds(strain).x;
    geometry->volume = planned->volume * volume_change + planned->volume;
    geometry->shrinkage = planned->shrinkage * shrinkage;
    geometry->nearest_squared = planned->nearest_squared * shrinkage * shrinkage;
}
