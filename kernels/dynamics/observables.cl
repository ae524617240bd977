/* The sums from which energies, temperature and pressure follow. */
#include "dynamics/group.h"
#include "neighbours/pair_list.h"

$Observables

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
    FOR_GROUPS(number, is_spare, group_count) {
        Group group;
        load_group(&group, &atoms, groups + number, types, 0, memory);
        if (clear && !is_spare)
            clear_group_forces(&group, forces, slots);
        global const GroupType *type = group.type;
        float3 total = 0, accelerations[MEMBERS];
        FOR_MEMBERS(a)
            total += group.forces[a], accelerations[a] = type->inverse_masses[a] * group.forces[a];
        project_velocities(type, group.bonds, accelerations);
        FOR_MEMBERS(a)
            group.velocities[a] += kick_time * accelerations[a];
        if (kick_time > 0)
            project_velocities(type, group.bonds, group.velocities);
        FOR_MEMBERS(a)
            sums[GROUP_KINETIC] += 0.5f * type->masses[a] * dot3(group.velocities[a], group.velocities[a]);
        float3 velocity = mass_weighted_mean(type, group.velocities);
        add_virial(sums + GROUP_CENTRES, velocity, 0.5f / type->inverse_total * velocity);
        float3 momentum = velocity / type->inverse_total;
        sums[GROUP_MOMENTUM] += momentum.x, sums[GROUP_MOMENTUM + 1] += momentum.y;
        sums[GROUP_MOMENTUM + 2] += momentum.z;
        add_symmetric(group.virial, -mass_weighted_mean(type, group.arms), total);
        UNROLL for (int n = 0; n < 6; n++)
            sums[SUM_VIRIAL + n] += group.virial[n];
        UNROLL for (int n = 0; n < GROUP_SUMS; n++)
            sums[n] = is_spare || GROUP_LANE ? 0 : sums[n]; /* a GPU's lane has only one group, which counts once */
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
