/* The sums from which energies, temperature and pressure follow. */
#include "dynamics/group.h"
#include "neighbours/pair_list.h"

$Observables

INLINE void measure_motion(Group *group, float kick_time, pack *sums)
{
    global const GroupType *type = group->type;
    pack3 accelerations[MEMBERS];
    FOR_MEMBERS(a)
        accelerations[a] = type->inverse_masses[a] * group->forces[a];
    project_velocities(type, group->bonds, accelerations);
    FOR_MEMBERS(a)
        group->velocities[a] += kick_time * accelerations[a];
    if (kick_time > 0)
        project_velocities(type, group->bonds, group->velocities);
    FOR_MEMBERS(a)
        sums[GROUP_KINETIC] += 0.5f * type->masses[a] * dots(group->velocities[a], group->velocities[a]);
    pack3 velocity = mass_weighted_mean(type, group->velocities), momentum = velocity / type->inverse_total;
    add_outer(sums + GROUP_CENTRES, velocity, 0.5f / type->inverse_total * velocity);
    sums[GROUP_MOMENTUM] = x_of(momentum), sums[GROUP_MOMENTUM + 1] = y_of(momentum);
    sums[GROUP_MOMENTUM + 2] = z_of(momentum);
}

/* The virial that is lost when the group stays rigid, and so follows a strain with its centre of mass alone. */
INLINE void measure_virial(Group *group, pack *sums)
{
    pack3 total = 0;
    FOR_MEMBERS(a)
        total += group->forces[a];
    add_symmetric(group->virial, -mass_weighted_mean(group->type, group->arms), total);
    UNROLL for (int n = 0; n < 6; n++)
        sums[SUM_VIRIAL + n] = group->virial[n];
}

/* Add up the sums that dynamics/run_data.py names: the groups' virial and, `with_motion`, the kinetic energy and the
 * momentum after a kick of `kick_time`.
 *
 * Work:    GROUP_LANES lanes for each update group.
 * Writes:  adds to group_sums. It changes no atom, and no force unless it is to `clear` them. */
TEAM_KERNEL void measure_groups(global const UpdateGroup *restrict groups, int group_count,
    global const GroupType *restrict types, int with_motion, float kick_time, int clear, int slots,
    global const int *restrict slot_of, global const float4 *restrict mesh_forces, global Accumulator *restrict forces,
    global const long *restrict exact, global const float4 *restrict velocities, global Sums *restrict group_sums)
{
    LOCAL(GroupMemory, memory);
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    float sums[GROUP_SUMS] = {0};
    FOR_GROUPS(occupants, group_count) {
        Group group;
        load_group(&group, &occupants, &atoms, types, 0);
        if (clear)
            clear_group_forces(&occupants, forces, slots);
        pack own[GROUP_SUMS] = {0};
        measure_virial(&group, own);
        if (with_motion)
            measure_motion(&group, kick_time, own);
        UNROLL for (int n = 0; n < GROUP_SUMS; n++)
            sums[n] += sum_of(is_counted(&occupants) ? own[n] : 0);
    }
    add_sums(group_sums, &memory->scratch, sums, with_motion ? GROUP_SUMS : 8);
}

/* Move what the force terms and `measure_groups` have added up to `observables`, with the box's strain. It is a single
 * team. Behind steps that were not wanted it only clears the sums, since the host may yet read the last observables. */
TEAM_KERNEL void collect_observables(global Sums *sums, global Sums *mesh_sums, global Sums *group_sums,
    int sum_count, global const Overflow *overflow, global const ReplicaState *replica, global const Clock *clock,
    global Observables *observables)
{
    Overflow overflowed = *overflow;
    bool is_wanted = !((clock->halts[0] | clock->halts[1]) & HALT_UNWANTED);
    uint out_of_range = LANE == 0 ? is_out_of_range(sums) | is_out_of_range(mesh_sums) : 0;
    ROLLED for (int slot = LANE; slot < max(sum_count, GROUP_SUMS); slot += LANES) {
        long3 totals = (long3)(total_of(sums, slot), total_of(mesh_sums, slot), total_of(group_sums, slot));
        if (is_wanted) {
            observables->sums[slot] = totals.x, observables->mesh_sums[slot] = totals.y;
            observables->group_sums[slot] = totals.z;
        }
        clear_sum(sums, slot), clear_sum(mesh_sums, slot), clear_sum(group_sums, slot);
    }
    ROLLED for (int axis = LANE; axis < 3 * is_wanted; axis += LANES)
        observables->strain[axis] = replica->strain[axis];
    if (LANE == 0 && is_wanted)
        observables->out_of_range = out_of_range, observables->overflow = overflowed;
}
