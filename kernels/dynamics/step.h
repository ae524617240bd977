/* What the stages of a step have in common, for update groups and networks. */
#include "dynamics/atoms.h"
#include "dynamics/random.h"

#define LONGEST_MOVE 0.25f /* nm in one step; an atom that goes further has blown up */

/* What the stages know of the step. */
typedef struct {
    long number;
    float dt;
    global const ReplicaState *replica;
} Step;

INLINE float3 noise_of(const Step *step, int atom)
{
    return normals(step->replica->seed, step->replica->stream, step->number, atom);
}

/* Return what the v-rescale thermostat adds to a velocity. */
INLINE float3 rescaling_of(const Step *step, float3 velocity)
{
    float3 centre = step->replica->centre_velocity.xyz;
    return step->replica->speed_change * (velocity - centre) - centre;
}

INLINE bool is_clash(float3 force) { return !(norm1(force) < 0.5f * LARGEST_FORCE); }

/* Return a force in range in place of a clash's. Atoms on top of each other need a random direction to part in. */
INLINE float3 parting_force(float3 force, float3 random)
{
    float size = norm1(force);
    float3 direction = size < 0x1p120f ? force * (1 / size) + 0.1f * random : random;
    return direction * (0.25f * LARGEST_FORCE / norm1(direction));
}
