/* The sums from which energies, temperature and pressure follow. */
#include "dynamics/group.h"
#include "neighbours/pair_list.h"

$Observables

INLINE void measure_group(Group *group, float kick_time, pack *sums)
{
    global const GroupType *type = group->type;
    pack3 total = 0, accelerations[MEMBERS];
    FOR_MEMBERS(a)
        total += group->forces[a], accelerations[a] = type->inverse_masses[a] * group->forces[a];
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
    add_symmetric(group->virial, -mass_weighted_mean(type, group->arms), total);
    UNROLL for (int n = 0; n < 6; n++)
        sums[SUM_VIRIAL + n] = group->virial[n];
}

/* Add up the kinetic energy after a kick of `kick_time`, and the other sums that dynamics/observables.py names.
 *
 * Work:    GROUP_LANES lanes for each update group.
 * Writes:  adds to group_sums. It changes no atom, and no force unless it is to `clear` them. */
TEAM_KERNEL void measure_groups(global const UpdateGroup *restrict groups, int group_count,
    global const GroupType *restrict types, float kick_time, int clear, int slots, global const int *restrict slot_of,
    global const float4 *restrict mesh_forces, global Accumulator *restrict forces,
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
        measure_group(&group, kick_time, own);
        UNROLL for (int n = 0; n < GROUP_SUMS; n++)
            sums[n] += sum_of(is_counted(&occupants) ? own[n] : 0);
    }
    add_sums(group_sums, &memory->scratch, sums, GROUP_SUMS);
}

/* Move what the force terms and `measure_groups` have added up to `observables`. It is a single team. */
TEAM_KERNEL void collect_observables(global Sums *sums, global Sums *mesh_sums, global Sums *group_sums,
    int sum_count, global const Overflow *overflow, global Observables *observables)
{
    for (int slot = LANE; slot < max(sum_count, GROUP_SUMS); slot += LANES) {
        observables->sums[slot] = take_sum(sums, slot), observables->mesh_sums[slot] = take_sum(mesh_sums, slot);
        observables->group_sums[slot] = take_sum(group_sums, slot);
    }
    if (LANE == 0) {
        observables->out_of_range = take_out_of_range(sums) | take_out_of_range(mesh_sums);
        take_out_of_range(group_sums);
        observables->overflow = *overflow;
    }
}
