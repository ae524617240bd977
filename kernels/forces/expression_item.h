/* The function of one term. engine/forces/expression_source.py fills in a copy of this for each. */
#include "forces/expression.h"

$row_declaration

/* Do the n-th item of the term's work, and return its energy. The first items are the rows: each pushes its own
 * atoms, and adds to the virial. Any others push the members of a centre, with its force from some of the rows. */
INLINE float ${name}_item(const TermData *term, global const $row_type *rows, int n, float *virial)
{
    bool is_row = !$has_centres || n < term->row_count;
    CentrePush push = {0, 1, 0, 0};
    if (!is_row)
        push = term->pushes[n - term->row_count];
    float3 on_centre = 0;
    float energy = 0;
    for (int u = push.first_use; u < push.end_use; u++) {
        int2 use = is_row ? (int2)(n, -1) : term->uses[u];
        global const $row_type *row = rows + use.x;
        long3 points[$points + 1]; /* the last is for a reference */
        UNROLL for (int p = 0; p < $points; p++)
            points[p] = point_at(term, row->entries[p], $has_centres);

        float3 forces[$points];
        float own_virial[6];
        $formula

        UNROLL for (int p = 0; p < $points; p++) {
            if (is_row && (!$has_centres || row->entries[p] >= 0))
                push_atom(term, row->entries[p], forces[p]);
            if (p == use.y)
                on_centre += forces[p];
        }
        UNROLL for (int k = 0; k < 6; k++)
            virial[k] += is_row ? own_virial[k] : 0;
    }
    for (int m = push.first_member; m < push.end_member; m++)
        push_atom(term, term->members[m].atom, term->members[m].share * on_centre);
    return is_row ? energy : 0;
}
