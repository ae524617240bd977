/* An update group in a work-item's registers. */
#include "dynamics/atoms.h"
#include "dynamics/constraints.h"

typedef struct {
    UpdateGroup members;
    GroupType type;
    long3 exact[MEMBERS];
    int slots[MEMBERS], site_slots[2];
    float3 arms[MEMBERS], velocities[MEMBERS], bonds[CONSTRAINTS];
    float3 forces[MEMBERS]; /* with the sites' forces passed on */
    float virial[6];        /* the sum of arm ⊗ force, with each site's force where it acts */
    int blown_up;           /* an atom that cannot be moved, or -1 */
    bool forces_are_used;
} Group;

/* A member that is not there reads member 0, so that all the loads can be under way at once. */
INLINE void load_group(Group *group, const Atoms *atoms, UpdateGroup members, global const GroupType *types)
{
    group->members = members, group->type = types[members.type], group->blown_up = -1, group->forces_are_used = false;
    UNROLL for (int n = 0; n < 6; n++)
        group->virial[n] = 0;
    FOR_MEMBERS(a) {
        bool there = members.atoms[a] >= 0;
        int atom = there ? members.atoms[a] : members.atoms[0];
        group->exact[a] = load_exact(atoms->exact, atom);
        group->arms[a] = in_nm(group->exact[a] - group->exact[0]);
        group->slots[a] = atoms->slot_of[atom];
        float3 velocity = atoms->velocities[atom].xyz, force = force_on(atoms, atom, group->slots[a]);
        group->velocities[a] = there ? velocity : 0, group->forces[a] = there ? force : 0;
        add_symmetric(group->virial, group->arms[a], group->forces[a]);
    }
    FOR_SITES(s, members) {
        group->site_slots[s] = atoms->slot_of[members.sites[s]];
        float3 force = force_on(atoms, members.sites[s], group->site_slots[s]);
        add_symmetric(group->virial, site_arm(group->type.site_weights[s], group->arms), force);
        pass_site_force(group->type.site_weights[s], group->arms, force, group->forces);
    }
    find_bonds(&group->type, group->arms, group->bonds);
}
