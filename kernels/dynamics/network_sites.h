/* A bundle's virtual sites. Sites on sites go by their level; the loops over levels run at least once, so that no barrier
 * is under a condition. */
#include "dynamics/bundle.h"

INLINE Parents parents_in(const Bundle *bundle) { return (Parents){bundle->geometry, bundle->parents, bundle->exact}; }

INLINE void place_sites(Bundle *bundle)
{
    Parents parents = parents_in(bundle);
    int level = 0;
    do {
        bundle_sync();
        FOR_BUNDLE(s, site) {
            global const Site *site = bundle->sites + s;
            if (site->level == level)
                store_exact(bundle->exact, bundle->members[site->member].atom, site_position(&parents, site));
        }
    } while (level++ < bundle->first.top_level);
    bundle_sync();
}

/* Return the force on a member, with its shares of the forces on sites. It gathers them, so their order is fixed. */
INLINE float3 total_force(const Bundle *bundle, int a)
{
    int atom = bundle->members[a].atom;
    float3 force = force_on(&bundle->atoms, atom, bundle->atoms.slot_of[atom]);
    for (int n = bundle->members[a].first_role; n < bundle->members[a + 1].first_role; n++)
        force += bundle->shares[bundle->roles[n]].xyz;
    return force;
}

/* Share all the sites' forces, for `total_force`, and add to the virial the symmetric part of what that changes. The rest
 * is a torque, which strains nothing. */
INLINE void share_site_forces(const Bundle *bundle, float *virial)
{
    Parents parents = parents_in(bundle);
    float change[9] = {0};
    int level = bundle->first.top_level;
    do {
        bundle_sync();
        FOR_BUNDLE(s, site) {
            global const Site *site = bundle->sites + s;
            if (site->level == level)
                share_force(&parents, site, total_force(bundle, site->member), bundle->shares, change);
        }
    } while (level-- > 0);
    bundle_sync();
    virial[0] += change[0], virial[1] += change[4], virial[2] += change[8];
    virial[3] += (change[1] + change[3]) / 2, virial[4] += (change[2] + change[6]) / 2;
    virial[5] += (change[5] + change[7]) / 2;
}
