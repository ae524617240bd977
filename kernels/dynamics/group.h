/* An update group, on its way through a kernel. It has PLACES: its members, and then its sites. */
#define IN_PACKS
#include "dynamics/constraints.h"
#include "dynamics/step.h"

#define PLACES (MEMBERS + SITES)

/* A pack of groups of one type, as the operations see it. Whatever belongs to an empty place is zero. */
typedef struct {
    global const GroupType *type;
    pack3 leader; /* member 0's position */
    pack3 arms[MEMBERS], velocities[MEMBERS], bonds[CONSTRAINTS];
    pack3 forces[MEMBERS];       /* with the sites' forces passed on */
    pack virial[6];              /* the sum of arm ⊗ force, with each site's force where it acts */
    pack3 shift, moves[MEMBERS]; /* how far the barostat has moved all members, and the step each one */
    pack_int blown_up;           /* a member that cannot be moved, or -1 */
    bool forces_are_used;
#if KERNELS_CPU
    pack3 noise[MEMBERS];
#else
    local const float4 *noise; /* which would take too many registers */
#endif
} Group;

/* What a kernel that moves groups writes to, and the list that it checks. */
typedef struct {
    global const Geometry *geometry;
    global const float4 *x_at_search;
    global long *exact;
    global float4 *velocities, *xq;
    global ReplicaState *replica;
    global Clock *clock;
    long step_number;
    float allowed_move;
} Outlets;

INLINE int atom_in(global const UpdateGroup *members, int place)
{
    return place < MEMBERS ? members->atoms[place] : members->sites[place - MEMBERS];
}

/* Complete a group that has its type, leader, arms and velocities, from the forces on all its places. */
INLINE void complete_group(Group *group, const pack3 *forces)
{
    group->blown_up = -1, group->forces_are_used = false, group->shift = 0;
    UNROLL for (int n = 0; n < 6; n++)
        group->virial[n] = 0;
    FOR_MEMBERS(a) {
        group->forces[a] = forces[a], group->moves[a] = 0;
        add_symmetric(group->virial, group->arms[a], forces[a]);
    }
    FOR_SITES(s) {
        add_symmetric(group->virial, site_arm(group->type->site_weights[s], group->arms), forces[MEMBERS + s]);
        pass_site_force(group->type->site_weights[s], group->arms, forces[MEMBERS + s], group->forces);
    }
    find_bonds(group->type, group->arms, group->bonds);
}

/* Either defines FOR_GROUPS, which gives each turn its Occupants: the atoms that are loaded and stored. */
#if KERNELS_CPU
#include "dynamics/group_cpu.h"
#else
#include "dynamics/group_gpu.h"
#endif
