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

/* Pass on the outcome of the stages, for each lane to store its own places'. */
INLINE void share_outcome(const Group *group)
{
    if (GROUP_LANE == 0) {
        FOR_MEMBERS(a) {
            group->shared->velocities[a] = (float4)(group->blown_up < 0 ? group->velocities[a] : 0, 0);
            group->shared->moves[a] = (float4)(group->moves[a], 0);
        }
        FOR_SITES(s)
            group->shared->moves[MEMBERS + s] = (float4)(site_arm(group->type->site_weights[s], group->arms), 0);
    }
    team_sync();
}

/* Run some stages of a step on every update group, place the virtual sites, and check the pair list.
 *
 * Work:    GROUP_LANES lanes for each group.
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
    float allowed = radius > 0 ? allowed_move(geometry, radius) : INFINITY;
    FOR_GROUPS(number, is_spare, halts ? 0 : group_count) {
        Group group;
        load_group(&group, &atoms, groups + number, types, WITH_NOISE ? &step : 0, memory);
        if (KERNELS_CPU && number + 1 < group_count)
            prefetch_slots(&atoms, xq, groups[number + 1]);
        float4 at_search[TURNS];
        FOR_OWN_PLACES(turn, n)
            at_search[turn] = x_at_search[max(group.own[turn].atom, 0)];
        /* All lanes have read what the outcome will overwrite. PoCL 3.0 miscompiles this barrier after the stages. */
        team_sync();

        $stages

        share_outcome(&group);
        float2 farthest = 0;
        FOR_OWN_PLACES(turn, n) {
            Occupant own = group.own[turn];
            if (own.atom < 0 || is_spare)
                continue;
            if (group.blown_up < 0) {
                long3 x = own.exact + in_exact(group.shift) + in_exact(group.shared->moves[n].xyz);
                if (n >= MEMBERS)
                    x += in_exact(group.moves[0]);
                Placed here = place(geometry, x, at_search[turn]);
                store_position(own.atom, own.slot, x, here, exact, xq);
                farthest = GREATER(farthest, distances_of(here));
            } else if (n == group.blown_up) {
                atomic_max(&replica->blown_up, own.atom);
                halt_after(clock, replica, step_number, HALT_BLOWN_UP);
            }
            if (n < MEMBERS)
                velocities[own.atom] = group.shared->velocities[n];
        }
        if (group.forces_are_used && !is_spare)
            clear_group_forces(&group, forces, slots);
        if (!is_spare && group.blown_up < 0)
            check_distances(geometry, clock, replica, step_number, allowed, farthest);
    }
}
