/* A call's virtual sites. Each launch takes one level of them, since a site may rest on others. */
#include "domain/status.h"
#include "sites.h"
#include "sums.h"

/* Place sites, as `load_positions` has placed the atoms.
 *
 * Work:    one lane for each site. */
TEAM_KERNEL void place_sites(global const Geometry *geometry, global const Site *sites, int count,
    global const SiteParent *parents, global const float4 *x_at_search, global const int *slot_of,
    global const AtomParameters *parameters, global long *exact, global float4 *xq, global LoadStatus *status)
{
    LOCAL(Scratch, scratch);
    Parents of = {geometry, parents, exact};
    float moved = 0;
    FOR_ITEMS(n, count) {
        int atom = sites[n].member;
        long3 position = site_position(&of, sites + n);
        bool usable = norm1(in_nm(position)) < 3 << COORDINATE_BITS;
        moved = GREATER(moved, take_position(geometry, atom, position, usable, x_at_search[atom], slot_of,
            parameters, exact, xq, status));
    }
    report_move(scratch, status, moved);
}

/* Share the forces on sites among their parents, for `collect_forces`.
 *
 * Work:    one lane for each site.
 * Writes:  shares, and adds to the nine `moments` from SITES_VIRIAL on what that changes in the virial. */
TEAM_KERNEL void share_site_forces(global const Geometry *geometry, global const Site *sites, int count,
    global const SiteParent *parents, global const long *exact, int slots, global const int *slot_of,
    global const Accumulator *forces, global const float4 *mesh_forces, global const int *first_roles,
    global const int *roles, int with_moments, global float4 *shares, global Sums *moments)
{
    LOCAL(Scratch, scratch);
    Parents of = {geometry, parents, exact};
    float own_moments[MOMENT_SLOTS] = {0};
    FOR_ITEMS(n, count) {
        int atom = sites[n].member;
        float3 force = read_force(forces, slots, slot_of[atom]) + from_sites(atom, first_roles, roles, shares);
        share_force(&of, sites + n, mesh_forces ? force + mesh_forces[atom].xyz : force, shares, own_moments + SITES_VIRIAL);
    }
    UNROLL for (int n = 0; n < MOMENT_SLOTS; n++)
        own_moments[n] = with_moments ? own_moments[n] : 0;
    add_sums(moments, scratch, own_moments, MOMENT_SLOTS);
}
