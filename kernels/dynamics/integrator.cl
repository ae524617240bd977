/* The kernel that moves the atoms. dynamics/integrator.py fills in its sequence of stages. */
#include "dynamics/stages.h"

/* Groups are in the order of their atoms, so their slots lie all over memory. */
INLINE void prefetch_slots(const Atoms *atoms, global const float4 *xq, UpdateGroup members)
{
    FOR_MEMBERS(a) {
        int slot = atoms->slot_of[max(members.atoms[a], 0)];
        prefetch_line(xq + slot);
        for (size_t thread = 0; thread < CPU_THREADS; thread++)
            prefetch_line(atoms->forces + thread * atoms->slots + slot);
    }
}

/* Run some stages of a step on every update group, place the virtual sites, and check the pair list.
 *
 * Work:    one lane for each group.
 * Reads:   forces and mesh_forces, which must be complete if a stage kicks.
 * Writes:  exact, xq and velocities; zeros to the forces that a kick has used; the clock.
 * Assumes: `radius` is that of the list which the next step will use, or 0 if that list is not to be checked.
 *
 * A group that blows up stays where it is, with zero velocities, so the host can take the step back for all atoms. */
TEAM_KERNEL void integrate(global const Geometry *restrict geometry, global const UpdateGroup *restrict groups,
    int group_count, global const GroupType *restrict types, long step_number, float dt, float radius,
    int slots, global const int *restrict slot_of, global const float4 *restrict x_at_search,
    global const float4 *restrict mesh_forces, global Accumulator *restrict forces, global long *restrict exact,
    global float4 *restrict velocities, global float4 *restrict xq, global const Overflow *restrict overflow,
    global ReplicaState *restrict replica, global Clock *restrict clock)
{
    uint halts = halts_at(clock, step_number, overflow);
    if (get_global_id(0) == 0 && get_global_id(1) == 0) {
        if (halts)
            atomic_or(&clock->halts[~step_number & 1], halts);
        else
            clock->step = step_number + 1;
    }
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    Step step = {step_number, dt, replica};
    float allowed = radius > 0 ? allowed_move(geometry, radius) : INFINITY;
    FOR_ITEMS(number, halts ? 0 : group_count) {
        UpdateGroup members = groups[number];
        Group group;
        load_group(&group, &atoms, members, types);
        if (KERNELS_CPU && number + 1 < group_count)
            prefetch_slots(&atoms, xq, groups[number + 1]);
        float4 at_search[MEMBERS];
        FOR_MEMBERS(a)
            at_search[a] = x_at_search[members.atoms[a] >= 0 ? members.atoms[a] : members.atoms[0]];

        $stages

        if (group.blown_up >= 0) {
            FOR_MEMBERS(a)
                if (members.atoms[a] >= 0)
                    velocities[members.atoms[a]] = 0;
            atomic_max(&replica->blown_up, group.blown_up);
            halt_after(clock, replica, step_number, HALT_BLOWN_UP);
            continue;
        }
        float2 farthest = 0;
        FOR_MEMBERS(a)
            if (members.atoms[a] >= 0) {
                velocities[members.atoms[a]] = (float4)(group.velocities[a], 0);
                if (group.forces_are_used)
                    clear_force(forces, slots, group.slots[a]);
                float2 far =
                    store_position(geometry, members.atoms[a], group.slots[a], group.exact[a], at_search[a], exact, xq);
                farthest = GREATER(farthest, far);
            }
        FOR_SITES(s, members) {
            int site = members.sites[s];
            long3 x = group.exact[0] + in_exact(site_arm(group.type.site_weights[s], group.arms));
            if (group.forces_are_used)
                clear_force(forces, slots, group.site_slots[s]);
            float2 far = store_position(geometry, site, group.site_slots[s], x, x_at_search[site], exact, xq);
            farthest = GREATER(farthest, far);
        }
        check_distances(geometry, clock, replica, step_number, allowed, farthest);
    }
}
