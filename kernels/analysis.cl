/* Energies by atom or by group, from the list of an evaluation that has just been accepted. */
#include "pairs.h"

/* Leaves in `forces` what cluster.h describes. Without BY_GROUP, the labels are not used.
 * Any terms before `first_term` are bonded ones. */
TEAM_KERNEL void share_energies(global const Geometry *restrict geometry, global const Row *restrict rows,
    global const uint *restrict entries, global const uchar *restrict masks, int2 room,
    global const Table *restrict table, global const Term *restrict terms, int first_term, int term_count, int slots,
    global const long *restrict exact, global const int *restrict slot_of, global const float4 *restrict placed,
    global const float2 *restrict lj, global Accumulator *forces, global Tally *tally,
    global const int *restrict atom_at, global const int *restrict labels, global long *matrix, int groups, int bulk)
{
    local Scratch scratch;
    local Sieve sieve;
    Side zone = {exact, slot_of, placed, lj, forces, slots};
    Scene scene = {geometry, zone, zone, table, tally, 0, {atom_at, labels + 1, matrix, groups, bulk}};
    List list = {rows, entries, masks, room};
    evaluate(&scene, &list, terms + first_term, term_count - first_term, &sieve, &scratch);
}

/* Move what `share_energies` left for each atom to `shares` (BY_ATOM) or to the matrix, and clear it. */
TEAM_KERNEL void collect_shares(int slots, global const int *atom_at, global Accumulator *forces,
    global float2 *shares, global const int *labels, global long *matrix, int groups, int bulk)
{
    local Scratch scratch;
    Labels table = {atom_at, labels + 1, matrix, groups, bulk};
    float sums[8] = {0};
    FOR_ITEMS(slot, slots) {
        int atom = atom_at[slot];
        float2 share = read_force(forces, slots, slot).xy;
        if (atom >= 0 && BY_ATOM)
            shares[atom] = share;
        else if (atom >= 0 && table.of_atom[atom] == bulk)
            sums[0] += share.x, sums[1] += share.y;
        else if (atom >= 0)
            add_between(&table, table.of_atom[atom], bulk, share.x, share.y);
        clear_force(forces, slots, slot);
    }
    team_sum(&scratch, sums);
    FOR_SUMS(n)
        if (BY_GROUP && n < 2)
            add_between(&table, bulk, bulk, n ? 0 : SUM(sums, n), n ? SUM(sums, n) : 0);
}

/* Write the matrix out as [Coulomb, LJ][groups][groups], with both triangles, and clear it. */
TEAM_KERNEL void collect_matrix(global long2 *matrix, int groups, global float *output)
{
    int size = groups * groups;
    FOR_ITEMS(entry, size) {
        int row = entry / groups, column = entry % groups, mirror = column * groups + row;
        if (row <= column) {
            long2 sums = matrix[entry];
            output[entry] = output[mirror] = sums.x * (1 / FIXED_PER_UNIT);
            output[size + entry] = output[size + mirror] = sums.y * (1 / FIXED_PER_UNIT);
            if (sums.x | sums.y)
                matrix[entry] = 0;
        }
    }
}
