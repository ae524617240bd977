/* The kernel that moves the atoms. dynamics/integrator.py fills in its sequence of operations. */
#include "dynamics/operations.h"

/* Run some operations of a step on every update group, place the virtual sites, and check the pair list.
 *
 * Work:    GROUP_LANES lanes for each group.
 * Reads:   forces and mesh_forces, which must be complete if an operation kicks.
 * Writes:  exact, xq and velocities; zeros to the forces that a kick has used; the clock.
 * Assumes: `radius` is the pair list's in nm, or 0 if the list is not to be checked.
 *
 * A group that blows up stays where it is, with zero velocities, so the host can take the step back for all atoms. */
TEAM_KERNEL void integrate(global const Geometry *restrict geometry, global const UpdateGroup *restrict groups,
    int group_count, global const GroupType *restrict types, long step_number, long search_step, float dt,
    float radius, int slots, global const int *restrict slot_of, global const float4 *restrict x_at_search,
    global const float4 *restrict mesh_forces, global Accumulator *restrict forces, global long *restrict exact,
    global float4 *restrict velocities, global float4 *restrict xq, global const Overflow *restrict overflow,
    global ReplicaState *restrict replica, global Clock *restrict clock)
{
    LOCAL(GroupMemory, memory);
    uint halts = halts_at(clock, step_number, overflow);
    if (TEAM == 0 && LANE == 0 && REPLICA == 0) {
        if (halts)
            atomic_or(&clock->halts[~step_number & 1], halts);
        else
            clock->step = step_number + 1;
    }
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    Step step = {step_number, dt, replica};
    Outlets out = {geometry, x_at_search, exact, velocities, xq, replica, clock, step_number,
                   move_limit(geometry, radius, step_number, search_step)};
    FOR_GROUPS(occupants, halts ? 0 : group_count) {
        Group group;
        load_group(&group, &occupants, &atoms, types, $with_noise ? &step : 0);
        prepare_to_store(&occupants, &atoms, &out);
        $operations
        store_group(&group, &occupants, &out);
        if (group.forces_are_used)
            clear_group_forces(&occupants, forces, slots);
    }
}
