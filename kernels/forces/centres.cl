/* The partial sums of large groups' centres; see engine/forces/centres.py. */
#include "forces/expression.h"

/* Add up the members of large groups in parts, which `point_at` then adds up.
 *
 * Work:    one lane for each part.
 * Writes:  partials. */
TEAM_KERNEL void sum_centres(global const long *restrict exact, global const CentreMember *restrict members,
    global const CentreSpan *restrict parts, int part_count, global long4 *restrict partials)
{
    FOR_ITEMS(part_number, part_count)
        partials[part_number] = (long4)(sum_of_members(exact, members, parts[part_number]), 0);
}
