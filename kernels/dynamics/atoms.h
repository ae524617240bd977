/* Reading an atom's force and storing its position, for update groups and networks alike. */
#include "dynamics/clock.h"
#include "packs.h"
#include "sums.h"

typedef struct {
    global const long *exact;
    global const float4 *velocities, *mesh_forces; /* the second may be null */
    global const int *slot_of;
    global const Accumulator *forces;
    int slots;
} Atoms;

INLINE float3 force_on(const Atoms *atoms, int atom, int slot)
{
    float3 force = read_force(atoms->forces, atoms->slots, slot);
    return atoms->mesh_forces ? force + atoms->mesh_forces[atom].xyz : force;
}

/* Add the upper triangle of r ⊗ f. */
INLINE void add_outer(pack *tensor, pack3 r, pack3 f)
{
    ADD_VIRIAL(tensor, x_of(r), y_of(r), z_of(r), x_of(f), y_of(f), z_of(f));
}

/* Add the symmetric part of r ⊗ f. The rest is a torque, which strains nothing. */
INLINE void add_symmetric(pack *tensor, pack3 r, pack3 f)
{
    add_outer(tensor, r, 0.5f * f), add_outer(tensor, 0.5f * f, r);
}

/* Return the squares of a position's distances from x_at_search and from the origin. */
INLINE float2 distances_of(Placed here) { return (float2)(here.moved_squared, dot3(here.x, here.x)); }

INLINE void store_position(int atom, int slot, long3 x, Placed here, global long *exact, global float4 *xq)
{
    store_exact(exact, atom, x);
    global float *to = (global float *)(xq + slot);
    *(global float2 *)to = here.x.xy, to[2] = here.x.z;
}

/* Return how far an atom may be from x_at_search after this step. A list that is about to be rebuilt sets no limit. */
INLINE float move_limit(global const Geometry *geometry, float radius, long step_number, long search_step)
{
    return radius > 0 && step_number + 1 != search_step ? allowed_move(geometry, radius) : INFINITY;
}

/* Ask for a search if the farthest of those distances is past that limit, and halt if it is off the cell grid. */
INLINE void check_distances(global const Geometry *geometry, global Clock *clock, global ReplicaState *replica,
    long step_number, float allowed, float2 farthest)
{
    if (farthest.x >= allowed * allowed) {
        if (clock->searches_itself)
            clock->stale_step = step_number + 1; /* all who write it agree, so it needs no atomic */
        else
            halt_after(clock, replica, step_number, HALT_STALE);
    }
    if (farthest.y > geometry->escape_squared)
        halt_after(clock, replica, step_number, HALT_REPLAN);
}
