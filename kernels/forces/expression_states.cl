/* The energy of a term that is given by an expression, at many values of the named parameters. */
#include "forces/expression.h"

/* No force is wanted, so the compiler drops the derivatives too. */
#define push_atom(term, atom, force) (void)0
$item_function

/* Work:    for each state, one team for every 32 rows.
 * Writes:  energies, with each team's sum.
 * Assumes: `partials` are those of the present positions. */
TEAM_KERNEL void term_at_states(global const Geometry *restrict geometry, global const long *restrict exact,
    global const float *restrict states, int parameter_count, global const $row_type *restrict rows, int row_count,
    global const float *restrict tables, global const long4 *restrict first_box,
    global const CentreMember *restrict members, global const CentreSpan *restrict centres,
    global const long4 *restrict partials, global float *restrict energies)
{
    local Scratch scratch;
    int teams_of_state = (row_count + 31) / 32, first = 32 * (TEAM % teams_of_state);
    global const float *parameters = states + TEAM / teams_of_state * parameter_count;
    TermData term = {geometry, exact, 0, 0, 0, 0, parameters, row_count, tables, first_box,
                     members, centres, partials, 0, 0};
    float partial[8] = {0}, unused_virial[6] = {0};
    for (int n = first + LANE; n < min(first + 32, row_count); n += LANES)
        partial[0] += term_item(&term, rows, n, unused_virial);
    team_sum(&scratch, partial);
    FOR_SUMS(k)
        if (k == 0)
            energies[TEAM] = SUM(partial, k);
}
