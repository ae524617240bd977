/* An update group, on its way through a kernel.
 *
 * A group has PLACES: its members, and then its sites. On a GPU, GROUP_LANES lanes share it. Each loads and stores the
 * atoms of its own places and draws their random numbers, and all of them solve the constraints alike. That keeps the
 * loads of a team on few cache lines, and shortens the chain of operations for which a small system has to wait. */
#include "dynamics/constraints.h"
#include "dynamics/step.h"

#define PLACES (MEMBERS + SITES)
#define TURNS ((PLACES + GROUP_LANES - 1) / GROUP_LANES)
#define GROUP_LANE (LANE % GROUP_LANES)
#define FOR_OWN_PLACES(turn, place) \
    UNROLL for (int turn = 0; turn < TURNS; turn++) \
        for (int place = turn * GROUP_LANES + GROUP_LANE; place < PLACES; place = PLACES)

/* Visit this lane's groups. A GPU's lanes must all reach the barriers, so one without a group `is_spare`: it goes through
 * its team's first, or else the blank one that ends the table, and must store nothing. */
#if KERNELS_CPU
#define FOR_GROUPS(number, is_spare, count) \
    const bool is_spare = false; \
    FOR_ITEMS(number, count)
#else
#define FOR_GROUPS(number, is_spare, count) \
    const bool is_spare = (FIRST_ITEM + LANE) / GROUP_LANES >= (count); \
    const int number = is_spare ? min(FIRST_ITEM / GROUP_LANES, group_count) : (FIRST_ITEM + LANE) / GROUP_LANES;
#endif

/* What a group's lanes pass to each other. It is zero for a place that is empty. */
typedef struct {
    float4 arms[MEMBERS], velocities[MEMBERS], noise[MEMBERS], forces[PLACES];
    float4 moves[PLACES]; /* of a site: its new arm */
    float4 gap;           /* which puts successive groups in other banks */
} Shared;

typedef struct {
    Shared groups[LANES / GROUP_LANES];
    Scratch scratch;
} GroupMemory;

/* The atom in one of a lane's own places, or -1. */
typedef struct {
    int atom, slot;
    long3 exact; /* of a site: member 0's */
} Occupant;

typedef struct {
    Occupant own[TURNS];
    local Shared *shared;
    global const GroupType *type;
    float3 leader; /* member 0's position */
    float3 arms[MEMBERS], velocities[MEMBERS], bonds[CONSTRAINTS];
    float3 forces[MEMBERS]; /* with the sites' forces passed on */
    float virial[6];        /* the sum of arm ⊗ force, with each site's force where it acts */
    float3 shift, moves[MEMBERS]; /* how far the barostat has moved all members, and the step each one */
    int blown_up;                 /* a member that cannot be moved, or -1 */
    bool forces_are_used;
} Group;

/* Without a `step`, the noise is left out. An empty place reads member 0, so that no load waits behind a branch. */
INLINE void load_group(Group *group, const Atoms *atoms, global const UpdateGroup *members,
    global const GroupType *types, const Step *step, local GroupMemory *memory)
{
    local Shared *shared = group->shared = memory->groups + LANE / GROUP_LANES;
    group->type = types + members->type, group->blown_up = -1, group->forces_are_used = false, group->shift = 0;
    long3 leader = load_exact(atoms->exact, members->atoms[0]);
    group->leader = in_nm(leader);
    FOR_OWN_PLACES(turn, place) {
        int atom = place < MEMBERS ? members->atoms[place] : members->sites[place - MEMBERS];
        int loaded = atom >= 0 ? atom : members->atoms[0], slot = atoms->slot_of[loaded];
        long3 exact = place < MEMBERS ? load_exact(atoms->exact, loaded) : leader;
        float3 velocity = atoms->velocities[loaded].xyz, force = force_on(atoms, loaded, slot);
        group->own[turn] = (Occupant){atom, slot, exact};
        if (place < MEMBERS) {
            if (step)
                shared->noise[place] = (float4)(atom >= 0 ? noise_of(step, atom) : 0, 0);
            shared->arms[place] = (float4)(in_nm(exact - leader), 0);
            shared->velocities[place] = (float4)(atom >= 0 ? velocity : 0, 0);
        }
        shared->forces[place] = (float4)(atom >= 0 ? force : 0, 0);
    }
    TEAM_BARRIER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    UNROLL for (int n = 0; n < 6; n++)
        group->virial[n] = 0;
    FOR_MEMBERS(a) {
        group->arms[a] = shared->arms[a].xyz, group->velocities[a] = shared->velocities[a].xyz;
        group->forces[a] = shared->forces[a].xyz, group->moves[a] = 0;
        add_symmetric(group->virial, group->arms[a], group->forces[a]);
    }
    FOR_SITES(s) {
        float3 force = shared->forces[MEMBERS + s].xyz;
        add_symmetric(group->virial, site_arm(group->type->site_weights[s], group->arms), force);
        pass_site_force(group->type->site_weights[s], group->arms, force, group->forces);
    }
    find_bonds(group->type, group->arms, group->bonds);
}

INLINE void clear_group_forces(const Group *group, global Accumulator *forces, int slots)
{
    FOR_OWN_PLACES(turn, place)
        if (group->own[turn].atom >= 0)
            clear_force(forces, slots, group->own[turn].slot);
}
