/* The barostat, and the box that it changes. */
#include "dynamics/clock.h"
#include "dynamics/random.h"
#include "strain.h"
#include "sums.h"

#define LARGEST_DRIFT 0.005f /* of a length in one move; a system far from its pressure takes several */
#define LARGEST_NOISE 0.015f /* of a length in one move; the host keeps its standard deviation far below this */

$BoxResponse
$Observables

INLINE Matrix strain_of(global const ReplicaState *replica)
{
    Matrix strain;
    FOR_AXES(axis)
        strain.rows[axis] = convert_float3(replica->strain[axis].xyz) * (1.f / (1 << STRAIN_BITS));
    return strain;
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

/* Say whether this relative change of each axis would bring an atom's image within twice the cutoff. */
INLINE bool shrinks_too_far(global const Geometry *geometry, float3 scaling)
{
    float least_squared = 4.00001f * geometry->cutoff * geometry->cutoff; /* a little more, for rounding */
    /* The step waits for this test, and most boxes could shrink by a tenth. */
    if (dot3(scaling, scaling) < 0.01f && 3.2f * geometry->nearest_squared > least_squared)
        return false;
    bool too_far = false;
    ROLLED for (int copy = 0; copy < 13; copy++) {
        float3 before = geometry->shifts[shift_code(copy % 3 - 1, copy / 3 % 3 - 1, copy / 9 - 1)].xyz;
        float3 after = before + scaling * before;
        too_far |= dot3(after, after) < LESSER(least_squared, dot3(before, before));
    }
    return too_far;
}

/* Return the area of the box in the xy plane, in which its first two vectors lie. */
INLINE float area_of(global const Geometry *geometry)
{
    return fabs(cross3(in_nm(geometry->given_box[0].xyz), in_nm(geometry->given_box[1].xyz)).z);
}

/* Stochastic cell rescaling (Bernetti and Bussi, J. Chem. Phys. 153, 114107, 2020), with the update groups' mean
 * kinetic energy. The logarithms ε of the lengths along the three axes change by
 *
 *     Δε = drift (P - pressure) + sqrt(kT / V) noise ξ,    P = (centres kT + W) / V
 *
 * for the diagonal elements of W. dynamics/box_response.py makes the matrices `drift` and `noise`, which also say
 * which axes scale alike. A surface tension adds its product with the area to W along x and y.
 *
 * centres:        how many centres of mass have their kinetic energy replaced by its mean.
 * uniform_virial: the part of each diagonal element of W that no force holds, times V.
 * most_stretch:   past this, either way, the host has to plan new grids. */
TEAM_KERNEL void rescale_box(global const Geometry *geometry, global const Overflow *overflow,
    global const Observables *observables, long step_number, float centres, global const float *uniform_virial,
    global const BoxResponse *response, float most_stretch, global ReplicaState *replica, global Clock *clock)
{
    if (LANE != 0 || halts_at(clock, step_number, overflow))
        return;
    long diagonal[3];
    FOR_AXES(axis)
        diagonal[axis] = observables->sums[axis] + observables->mesh_sums[axis] - observables->group_sums[axis];
    float volume = geometry->volume, thermal = replica->thermal;
    float3 virial = (float3)(diagonal[0], diagonal[1], diagonal[2]) * (1 / FIXED_PER_UNIT);
    virial.xy += replica->surface_tension * area_of(geometry);
    float3 pressure = (centres * thermal + virial + *uniform_virial / volume) / volume;

    float3 drift = apply(response->drift, pressure - replica->pressure);
    drift *= LARGEST_DRIFT / GREATER(GREATER(fabs(drift.x), fabs(drift.y)), GREATER(fabs(drift.z), LARGEST_DRIFT));
    float3 xi = replica_normals(replica->seed, replica->stream, step_number, BAROSTAT_DRAW);
    float3 change = drift + clamp(sqrt(thermal / volume) * apply(response->noise, xi), -LARGEST_NOISE, LARGEST_NOISE);
    float3 scaling = (float3)(expm1(change.x), expm1(change.y), expm1(change.z));
    if (shrinks_too_far(geometry, scaling)) { /* the step is taken in the old box, so the run stops in a valid state */
        scaling = 0;
        halt_after(clock, replica, step_number, HALT_SMALL_BOX);
    }
    scale_box(replica, (Matrix){{scaling * unit(0), scaling * unit(1), scaling * unit(2)}});
    float2 stretch = stretch_bounds(strain_of(replica));
    if (stretch.x < -most_stretch || stretch.y > most_stretch)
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

/* Make the geometry that of the strained box, so that a checkpoint needs the strain alone.
 *
 * Work:    one lane for each shift, and then one for each axis. A lane loads all before it stores any. */
TEAM_KERNEL void strain_geometry(global const ReplicaState *replica, global const Geometry *planned,
    global Geometry *geometry)
{
    Matrix strain = strain_of(replica);
    FOR_ITEMS(item, SHIFTS + 3) {
        int axis = item - SHIFTS;
        if (axis >= 0)
            strain_axis(strain, axis, strained_edge(replica, planned->box[axis]),
                strained_edge(replica, planned->given_box[axis]), planned, geometry);
        else
            strain_shift(strain, item, planned, geometry);
    }
}
