/* Real-space forces. The i and j arguments are the same buffers for a zone's own list. */
#include "pairs.h"

TEAM_KERNEL void pair_forces(global const Geometry *restrict geometry, global const Row *restrict rows,
    global const uint *restrict entries, global const uchar *restrict masks, int2 room,
    global const Table *restrict table, global const Term *restrict terms, int term_count,
    global const float *restrict maps,
    int i_slots, global const long *restrict i_exact, global const int *restrict i_slot_of,
    global const float4 *restrict i_placed, global const float2 *restrict i_lj, global Accumulator *i_forces,
    int j_slots, global const long *restrict j_exact, global const int *restrict j_slot_of,
    global const float4 *restrict j_placed, global const float2 *restrict j_lj, global Accumulator *j_forces,
    global Tally *tally)
{
    local Scratch scratch;
    local Sieve sieve;
    Scene scene = {geometry, {i_exact, i_slot_of, i_placed, i_lj, i_forces, i_slots},
                   {j_exact, j_slot_of, j_placed, j_lj, j_forces, j_slots}, table, tally, maps};
    List list = {rows, entries, masks, room};
    evaluate(&scene, &list, terms, term_count, &sieve, &scratch);
}
