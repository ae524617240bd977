/* The networks' part of the sums of observables.cl. */
#define KEEP_MULTIPLIERS 1
#include "dynamics/network_constraints.h"
#include "dynamics/network_sites.h"

/* Add up the kinetic energy and momentum after a kick of `kick_time`, and the networks' part of the pressure.
 *
 * A network is strained atom by atom, so that part is Σ m v ⊗ v and the virial of its sites and constraints. The
 * constraints' forces are those that keep the second derivative of each length at zero: b · Δa = -Δv².
 *
 * Work:    one work-group for each bundle.
 * Writes:  adds to group_sums, and marks `sums` out of range if the solver fails. It changes no atom, and no force
 *          unless it is to `clear` them. */
BUNDLE_KERNEL void measure_networks(global const Geometry *geometry, global const BundleStart *starts,
    global const NetworkAtom *members, global const NetworkConstraint *constraints, global const Site *sites,
    global const SiteParent *parents, global const int *ends, global const int *roles, global float4 *work_arrays,
    float kick_time, int clear, int slots, global const int *slot_of, global const float4 *mesh_forces,
    global Accumulator *forces, global long *exact, global float4 *velocities, global Sums *group_sums,
    global Sums *sums)
{
    local OnChip on_chip;
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    Bundle own = {geometry, members, constraints, sites, parents, ends, roles, exact, velocities, atoms, &on_chip};
    Bundle *bundle = &own;
    open_bundle(bundle, starts, work_arrays, false);
    global float4 *speeds = bundle->changes, *accelerations = bundle->moves;

    float virial[6] = {0}, kinetic = 0;
    float4 momentum = 0;
    share_site_forces(bundle, virial);
    find_bonds(bundle);
    FOR_ATOMS(a) {
        accelerations[a] = (float4)(members[a].inverse_mass * total_force(bundle, a), 0);
        speeds[a] = velocities[members[a].atom] + kick_time * accelerations[a];
        if (clear)
            clear_force(forces, slots, slot_of[members[a].atom]);
    }
    project(bundle, speeds, kick_time > 0 ? FULL_ACCURACY : 1); /* at 1 it leaves them as they are */
    FOR_CONSTRAINTS(c) {
        float3 difference = across_constraint(bundle, speeds, c);
        bundle->bonds[c] = (float4)(bundle->bonds[c].xyz, -dot3(difference, difference));
    }
    project(bundle, accelerations, FULL_ACCURACY);
    FOR_CONSTRAINTS(c)
        add_virial(virial, bundle->bonds[c].xyz, bundle->multipliers[c].x * bundle->bonds[c].xyz);
    FOR_ATOMS(a) {
        float3 v = speeds[a].xyz;
        add_virial(virial, v, members[a].mass * v);
        kinetic += 0.5f * members[a].mass * dot3(v, v);
        momentum.xyz += members[a].mass * v;
    }

    float4 first = reduce_bundle(bundle, (Reduction){(float4)(virial[0], virial[1], virial[2], virial[3]), 0}).sums;
    float4 second = reduce_bundle(bundle, (Reduction){(float4)(virial[4], virial[5], kinetic, 0), 0}).sums;
    momentum = reduce_bundle(bundle, (Reduction){momentum, 0}).sums;
    if (LANE == 0) {
        float total[6] = {first.x, first.y, first.z, first.w, second.x, second.y};
        for (int n = 0; n < 6; n++) /* these slots are subtracted from the virial */
            add_sum(group_sums, SUM_VIRIAL + n, -total[n]);
        add_sum(group_sums, GROUP_KINETIC, second.z);
        add_sum(group_sums, GROUP_MOMENTUM, momentum.x), add_sum(group_sums, GROUP_MOMENTUM + 1, momentum.y);
        add_sum(group_sums, GROUP_MOMENTUM + 2, momentum.z);
        if (bundle->failed)
            atomic_or(&sums->out_of_range, 1);
    }
}
