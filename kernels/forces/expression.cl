/* The kernel of a term that is given by an expression, where the pair kernel does not evaluate it. */
$item_function

/* Add the forces of one term.
 *
 * Work:    the teams take 32 items at a time, in turn. On a CPU there are no more teams than force arrays.
 * Writes:  adds to i_forces and, with_sums, to the virial and to the energy's slot in `sums`. */
TEAM_KERNEL void term_forces(global const Geometry *restrict geometry, global const long *restrict exact,
    global const int *restrict slot_of, global Accumulator *i_forces, int slots, global Sums *sums,
    global const float *restrict named_parameters, global const $row_type *restrict rows, int row_count,
    global const float *restrict tables, global const long4 *restrict first_box,
    global const CentreMember *restrict members, global const CentreSpan *restrict centres,
    global const long4 *restrict partials, global const int2 *restrict uses, global const CentrePush *restrict pushes,
    int size, int energy_slot, int with_sums)
{
    local Scratch scratch;
    TermData term = {geometry, exact, slot_of, own_forces(i_forces, slots, TEAM), slots, sums, named_parameters,
                     row_count, tables, first_box, members, centres, partials, uses, pushes};
    for (int first = 32 * TEAM; first < size; first += 32 * TEAMS) {
        float partial[8] = {0}; /* the virial, then the energy */
        for (int n = first + LANE; n < min(first + 32, size); n += LANES)
            partial[6] += term_item(&term, rows, n, partial);
        team_sum(&scratch, partial);
        FOR_SUMS(k)
            if (with_sums && k <= 6)
                add_sum(sums, k < 6 ? k : energy_slot, SUM(partial, k));
    }
}
