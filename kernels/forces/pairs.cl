/* The pair kernel. engine/forces/pairs.py fills in the listed terms' headers, arguments and calls. */
#if !FUSED
#define WANTED_SUMS $wanted_sums
#endif
#include "forces/pairs.h"
$listed_headers

/* Add the forces of the pairs within the cutoff, and of every listed term.
 *
 * Work:    on a GPU a team for each of the first `whole_rows` clusters, and 2^piece_bits for each later one; on a CPU
 *          one work-item for each thread, after an idle one. They share out the listed interactions too, except on
 *          NVIDIA. There `listed_teams` further teams come first for those; if that is negative, there are no others.
 * Reads:   the list, and the atoms of its two sides, which for the local list are the same buffers.
 * Writes:  adds to i_forces and j_forces and, as wanted, to the virial and the energies in `sums`.
 * Assumes: no atom has moved further than `allowed_move` since the search. Whoever moves atoms checks that.
 *
 * The listed terms are in this kernel because a launch costs the host more than they cost a GPU. */
TEAM_KERNEL void pair_forces(global const Geometry *restrict geometry, global const Row *restrict rows,
    global const uint *restrict entries, global const uchar *restrict masks, global const int2 *restrict thread_rows,
    Capacity capacity, global const Table *restrict table, global const float *restrict named_parameters,
    int i_slots, global const long *restrict i_exact, global const int *restrict i_slot_of,
    global const float4 *restrict i_xq, global const float2 *restrict i_lj, global Accumulator *i_forces,
    int j_slots, global const long *restrict j_exact, global const int *restrict j_slot_of,
    global const float4 *restrict j_xq, global const float2 *restrict j_lj, global Accumulator *j_forces,
    global Sums *sums, int listed_teams, int whole_rows, int piece_bits $listed_arguments)
{
    LOCAL(PairMemory, memory);
    PairTeam team = {TEAM - IDLE_TEAMS, TEAMS - IDLE_TEAMS, whole_rows, piece_bits};
    if (IDLE_TEAMS && team.number < 0)
        return;
    AtomData i = {i_exact, i_slot_of, i_xq, i_lj, own_forces(i_forces, i_slots, team.number), i_slots};
    AtomData j = {j_exact, j_slot_of, j_xq, j_lj, own_forces(j_forces, j_slots, team.number), j_slots};
    ForceData own = {geometry, i, j, table, sums, named_parameters, {0}, $wanted_sums}, *data = &own;
    if (!KERNELS_PTX || listed_teams < 0 || (listed_teams && team.number < listed_teams)) {
        team.count = !KERNELS_PTX || listed_teams < 0 ? team.count : listed_teams;
        float partial[SUM_COUNT] = {0};
        int first = LISTED_RUN * team.number;
        $listed_calls
        if (WITH_SUMS)
            add_sums(sums, &memory->scratch, partial, WITH_ENERGIES ? SUM_COUNT : 8);
        if (KERNELS_PTX)
            return;
    }
    PairList list = {rows, entries, masks, thread_rows, capacity};
    team.number -= listed_teams;
    list_forces(data, &list, team, memory);
}
