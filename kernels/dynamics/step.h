/* What the operations of a step have in common, for update groups and networks. */
#include "dynamics/atoms.h"
#include "dynamics/random.h"

#define LONGEST_MOVE 0.25f /* nm in one step; an atom that goes further has blown up */

/* What the operations know of the step. */
typedef struct {
    long number;
    float dt;
    global const ReplicaState *replica;
} Step;

INLINE pack3 noise_of(const Step *step, pack_int atom)
{
    return normals(step->replica->seed, step->replica->stream, step->number, atom);
}

/* Return what the v-rescale thermostat adds to a velocity. */
INLINE pack3 rescaling_of(const Step *step, pack3 velocity)
{
    pack3 centre = for_all(step->replica->centre_velocity.xyz);
    return step->replica->speed_change * (velocity - centre) - centre;
}

INLINE pack_int is_clash(pack3 force) { return !(norms1(force) < 0.5f * LARGEST_FORCE); }

/* Return a force in range in place of a clash's. Atoms on top of each other need a random direction to part in. */
INLINE pack3 parting_force(pack3 force, pack3 random)
{
    pack size = norms1(force);
    pack3 direction = either(size < 0x1p120f, force * thrice(1 / size) + 0.1f * random, random);
    return direction * thrice(0.25f * LARGEST_FORCE / norms1(direction));
}
