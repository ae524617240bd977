/* Energies by atom or by group, from the list of an evaluation that has just been accepted. */
#include "forces/exclusions.h"
#include "forces/pairs.h"

/* Go through the pairs as `pair_forces` does, and leave in `i_forces` what `evaluate` in cluster.h describes.
 * Without BY_GROUP, the last five arguments are not used. labels[0] is for fillers. */
TEAM_KERNEL void decompose_energies(global const Geometry *restrict geometry, global const Row *restrict rows,
    global const uint *restrict entries, global const uchar *restrict masks, global const int2 *restrict thread_rows,
    Capacity capacity, global const Table *restrict table, global const float *restrict named_parameters,
    global const ExcludedPair *restrict excluded, int size, int slots, global const long *restrict exact,
    global const int *restrict slot_of, global const float4 *restrict xq, global const float2 *restrict lj,
    global Accumulator *i_forces, global Sums *sums, global const int *restrict atom_at,
    global const int *restrict labels, global long *matrix, int groups, int largest)
{
    LOCAL(PairMemory, memory);
    PairTeam team = {TEAM - IDLE_TEAMS, TEAMS - IDLE_TEAMS, 0};
    if (IDLE_TEAMS && team.number < 0)
        return;
    AtomData atoms = {exact, slot_of, xq, lj, own_forces(i_forces, slots, team.number), slots};
    long added = 0;
    EnergyGroups by_group = {atom_at, labels + 1, matrix, groups, largest, &added};
    ForceData own = {geometry, atoms, atoms, table, sums, named_parameters, by_group}, *data = &own;
    float partial[SUM_COUNT];
    int first = LISTED_RUN * team.number;
    RUN_LISTED(size, excluded_pair(data, n, partial, excluded))
    PairList list = {rows, entries, masks, thread_rows, capacity};
    list_forces(data, &list, team, memory);
    check_added(&data->groups, sums);
}

/* Move what `decompose_energies` left for each atom to `shares` (BY_ATOM) or to the matrix, and clear it.
 * After the last atom's share comes whether any was out of range. */
TEAM_KERNEL void collect_shares(int atoms, int slots, global const int *atom_at, global Accumulator *forces,
    global Sums *sums, global float2 *shares, global const int *labels, global long *matrix, int groups, int largest)
{
    local Scratch scratch;
    long added = 0;
    EnergyGroups table = {atom_at, labels + 1, matrix, groups, largest, &added};
    float within_largest[8] = {0};
    FOR_ITEMS(slot, slots) {
        int atom = atom_at[slot];
        float2 share = read_force(forces, slots, slot).xy;
        if (atom >= 0 && BY_ATOM)
            shares[atom] = share;
        else if (atom >= 0 && table.of_atom[atom] == largest)
            within_largest[0] += share.x, within_largest[1] += share.y;
        else if (atom >= 0)
            add_between(&table, table.of_atom[atom], largest, share.x, share.y);
        clear_force(forces, slots, slot);
    }
    team_sum(&scratch, within_largest);
    FOR_SUMS(n)
        if (BY_GROUP && n < 2)
            add_between(&table, largest, largest, n ? 0 : SUM(within_largest, n), n ? SUM(within_largest, n) : 0);
    check_added(&table, sums);
    if (BY_ATOM && get_global_id(0) == 0)
        shares[atoms] = is_out_of_range(sums), clear_sum(sums, 0);
}

/* Write the matrix out as [Coulomb, LJ][groups][groups], with both triangles, and clear it. After that comes
 * whether any entry was out of range. */
TEAM_KERNEL void collect_matrix(global long *matrix, int groups, global Sums *sums, global float *output)
{
    int size = groups * groups;
    if (get_global_id(0) == 0)
        output[2 * size] = is_out_of_range(sums), clear_sum(sums, 0);
    FOR_ITEMS(entry, size) {
        int row = entry / groups, column = entry % groups, mirror = column * groups + row;
        if (row <= column) {
            long2 sums = ((global long2 *)matrix)[entry];
            output[entry] = output[mirror] = sums.x * (1 / FIXED_PER_UNIT);
            output[size + entry] = output[size + mirror] = sums.y * (1 / FIXED_PER_UNIT);
            if (sums.x | sums.y)
                ((global long2 *)matrix)[entry] = 0;
        }
    }
}
