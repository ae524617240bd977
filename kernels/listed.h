/* Terms given by a list, not found by the search: exclusions, exceptions and, if WITH_BONDED, bonded terms.
 * They use exact positions and the nearest image, so they hold at any distance. */

/* engine/listed.py packs these. The first atom is in the i zone, the others in the j zone. */
typedef struct {
    int4 atoms; /* the first has the kind in its top 8 bits */
    float4 parameters;
} Term;

/* One side of a pair list, as the kernels that evaluate it see it. */
typedef struct {
    global const long *exact;
    global const int *slot_of;
    global const float4 *placed;
    global const float2 *lj;
    global Accumulator *forces;
    int slots;
} Side;

typedef struct {
    global const Geometry *geometry;
    Side i, j;
    global Tally *tally;
} Scene;

/* An excluded pair: take back what the mesh, or the reaction field, leaves of it, and add its own
 * parameters, (k q, 6 C6, 12 C12), which are zero unless it is an exception. */
INLINE void excluded_pair(const Scene *scene, int i, int j, float4 own, float *sums)
{
    float3 d = separation(scene->geometry, load_exact(scene->i.exact, i), load_exact(scene->j.exact, j));
    int i_slot = scene->i.slot_of[i], j_slot = scene->j.slot_of[j];
    float r_squared = dot3(d, d), inverse_r = inverse_root(r_squared), inverse_2 = inverse_r * inverse_r, scale = 0;
#if SCREEN_EXCLUSIONS
    float charges = scene->i.placed[i_slot].w * scene->j.placed[j_slot].w, energy = 0;
    if (r_squared < CUTOFF_SQUARED) {
        float u = SCREENING_ARGUMENT(r_squared);
        scale = -charges * SCREENING_SCALE(r_squared), energy = -charges * SCREENING_ENERGY(u);
    } else if (EWALD_ALPHA > 0) {
        float x = EWALD_ALPHA * r_squared * inverse_r;
        energy = -charges * erf(x) * inverse_r;
        scale = (energy + charges * (EWALD_ALPHA * M_2_SQRTPI_F) * exp(-x * x)) * inverse_2;
    }
    sums[SUM_COULOMB] += energy;
#endif
    if (own.x != 0 || own.y != 0 || own.z != 0) {
        float inverse_6 = inverse_2 * inverse_2 * inverse_2;
        scale += (own.x * inverse_r + (own.z * inverse_6 - own.y) * inverse_6) * inverse_2;
        sums[SUM_COULOMB_14] += own.x * inverse_r;
        sums[SUM_LJ_14] += (own.z * (1.f / 12) * inverse_6 - own.y * (1.f / 6)) * inverse_6;
    }
    float3 force = scale * d;
    ADD_VIRIAL(sums + SUM_VIRIAL, d.x, d.y, d.z, force.x, force.y, force.z);
    add_force(scene->i.forces, scene->i.slots, i_slot, force, scene->tally);
    add_force(scene->j.forces, scene->j.slots, j_slot, -force, scene->tally);
}

#if WITH_BONDED
#include "bonded.h"
#endif

/* The teams take TEAM_ITEMS terms at a time, in turn. */
INLINE void listed_terms(const Scene *scene, global const Term *terms, int count, global const float *maps,
    local Scratch *scratch)
{
    float sums[SUM_COUNT] = {0};
    for (int first = TEAM * TEAM_ITEMS; first < count; first += TEAMS * TEAM_ITEMS) {
        for (int n = first + LANE; n < min(first + TEAM_ITEMS, count); n += LANES) {
            Term term = terms[n];
            int4 atoms = (int4)(slot_in(term.atoms.x), term.atoms.yzw);
#if WITH_BONDED
            if (term.atoms.x >> SLOT_BITS != EXCLUDED_PAIR)
                bonded_term(scene, term.atoms.x >> SLOT_BITS, atoms, term.parameters, maps, sums);
            else
#endif
                excluded_pair(scene, atoms.x, atoms.y, term.parameters, sums);
        }
        if (WITH_SUMS && LANES == 1) /* a lone work-item would sum too many terms in float32 */
            add_sums(scene->tally, scratch, sums, SUM_COUNT);
    }
    if (WITH_SUMS)
        add_sums(scene->tally, scratch, sums, SUM_COUNT);
}
