/* The pair kernel. engine/forces/pairs.py fills in the listed terms' headers, arguments and calls. */
#include "forces/pairs.h"
$listed_headers

/* Add the forces of the pairs within the cutoff, and of every listed term.
 *
 * Work:    on a GPU one team for each cluster, of which the first also take the listed interactions; on a CPU one
 *          work-item for each thread, after an idle one.
 * Reads:   the list, and the atoms of its two sides, which for the local list are the same buffers.
 * Writes:  adds to i_forces and j_forces and, if WITH_SUMS, to the energies and the virial in `sums`.
 * Assumes: no atom has moved further than `allowed_move` since the search. Whoever moves atoms checks that.
 *
 * The listed terms are in this kernel because a launch costs the host more than they cost a GPU. */
TEAM_KERNEL void pair_forces(global const Geometry *restrict geometry, global const Row *restrict rows,
    global const uint *restrict entries, global const uchar *restrict masks,
    Capacity capacity, global const Table *restrict table, global const float *restrict named_parameters,
    int i_slots, global const long *restrict i_exact, global const int *restrict i_slot_of,
    global const float4 *restrict i_xq, global const float2 *restrict i_lj, global Accumulator *i_forces,
    int j_slots, global const long *restrict j_exact, global const int *restrict j_slot_of,
    global const float4 *restrict j_xq, global const float2 *restrict j_lj, global Accumulator *j_forces,
    global Sums *sums $listed_arguments)
{
    local Scratch scratch;
    local PruneMemory pruned;
    if (IDLE_TEAMS && TEAM < 0)
        return;
    ForceData data = {geometry, {i_exact, i_slot_of, i_xq, i_lj, i_forces, i_slots},
                      {j_exact, j_slot_of, j_xq, j_lj, j_forces, j_slots}, table, sums, named_parameters};
    float partial[SUM_COUNT] = {0};
    int first = 32 * TEAM;
    $listed_calls
    if (WITH_SUMS)
        add_sums(sums, &scratch, partial, SUM_COUNT);
    PairList list = {rows, entries, masks, capacity};
    list_forces(&data, &list, &pruned, &scratch);
}
