/* What the kernels that take a call's positions in, and its forces out, have in common. */
#include "box.h"

$AtomParameters
$LoadStatus

/* Store an atom's position, and return the square of its distance from where the last search saw it. An unusable
 * position is reported, and replaced by the origin so that later kernels stay in bounds. */
INLINE float take_position(global const Geometry *geometry, int atom, long3 position, bool usable, float4 x_at_search,
    global const int *slot_of, global const AtomParameters *parameters, global long *exact, global float4 *xq,
    global LoadStatus *status)
{
    if (!usable) {
        atomic_or(&status->unusable, 1);
        position = geometry->origin.xyz;
    }
    Placed here = place(geometry, position, x_at_search);
    store_exact(exact, atom, position);
    xq[slot_of[atom]] = (float4)(here.x, parameters[atom].charge);
    return here.moved_squared;
}

/* Have a team report the largest of those squares. The bits of floats that are not negative sort as the floats do. */
INLINE void report_move(local Scratch *scratch, global LoadStatus *status, float moved_squared)
{
    team_raise(scratch, (global uint *)&status->moved_squared, as_uint(moved_squared));
}

/* Return an atom's shares of the forces on the sites that rest on it. It gathers them, so their order is fixed. */
INLINE float3 from_sites(int atom, global const int *first_roles, global const int *roles, global const float4 *shares)
{
    float3 force = 0;
    ROLLED for (int n = first_roles[atom]; n < first_roles[atom + 1]; n++)
        force += shares[roles[n]].xyz;
    return force;
}
