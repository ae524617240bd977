/* The kernel that moves the networks. dynamics/integrator.py fills in its sequence of operations. */
#define KEEP_MULTIPLIERS 0 /* only the virial needs them */
#include "dynamics/network_operations.h"

/* Run some operations of a step on every network, place the virtual sites, and check the pair list.
 *
 * Work:    one work-group for each bundle.
 * Reads and writes as `integrate` does, for the other atoms, and leaves it to that kernel to count the step. */
BUNDLE_KERNEL void integrate_networks(global const Geometry *geometry, global const BundleStart *starts,
    global const NetworkAtom *members, global const NetworkConstraint *constraints, global const Site *sites,
    global const SiteParent *parents, global const int *ends, global const int *roles, global float4 *work_arrays,
    long step_number, long search_step, float dt, float radius, int slots, global const int *slot_of,
    global const float4 *x_at_search, global const float4 *mesh_forces, global Accumulator *forces, global long *exact,
    global float4 *velocities, global float4 *xq, global const Overflow *overflow, global ReplicaState *replica,
    global Clock *clock)
{
    local OnChip on_chip;
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    Bundle own = {geometry, members, constraints, sites, parents, ends, roles, exact, velocities, atoms, &on_chip};
    Bundle *bundle = &own;
    open_bundle(bundle, starts, work_arrays, halts_at(clock, step_number, overflow));
    Step step = {step_number, dt, replica};

    $operations

    place_sites(bundle);
    float2 farthest = 0;
    FOR_ATOMS(a) {
        int atom = members[a].atom;
        if (bundle->failed)
            velocities[atom] = 0;
        long3 x = load_exact(exact, atom);
        Placed here = place(geometry, x, x_at_search[atom]);
        store_position(atom, slot_of[atom], x, here, exact, xq);
        farthest = GREATER(farthest, distances_of(here));
    }
    if (bundle->blown_up >= 0)
        report_blow_up(clock, replica, step_number, bundle->blown_up);
    float allowed = move_limit(geometry, radius, step_number, search_step);
    if (bundle->first.atom + LANE < bundle->end.atom)
        check_distances(geometry, clock, replica, step_number, allowed, farthest);
}
