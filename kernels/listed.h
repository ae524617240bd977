/* Terms given by a list, not found by the search: exclusions, exceptions and, if WITH_BONDED, bonded terms.
 * They use exact positions and the nearest image, so they hold at any distance. */
#include "term.h"
#if WITH_BONDED
#include "bonded.h"
#endif

/* Return, for unit charges, what takes back the part of an excluded pair that the mesh or the reaction field
 * leaves. The first member is the scale, the second the energy. */
INLINE float2 unscreened(float r_squared, float inverse_r)
{
    if (SCREEN_EXCLUSIONS && r_squared < CUTOFF_SQUARED) {
        float u = SCREENING_ARGUMENT(r_squared);
        return -(float2)(SCREENING_SCALE(r_squared), SCREENING_ENERGY(u));
    }
    if (EWALD_ALPHA > 0) {
        float x = EWALD_ALPHA * r_squared * inverse_r, energy = -erf(x) * inverse_r;
        return (float2)((energy + EWALD_ALPHA * M_2_SQRTPI_F * exp(-x * x)) * inverse_r * inverse_r, energy);
    }
    return 0;
}

INLINE void excluded_pair(const Scene *scene, Term pair, float *sums)
{
    int i = pair.atoms.x, j = pair.atoms.y, i_slot = scene->i.slot_of[i], j_slot = scene->j.slot_of[j];
    float3 d = separation(scene->geometry, load_exact(scene->i.exact, i), load_exact(scene->j.exact, j));
    float r_squared = dot3(d, d), inverse_r = inverse_root(r_squared), inverse_2 = inverse_r * inverse_r;
    float i_charge = scene->i.placed[i_slot].w, j_charge = scene->j.placed[j_slot].w;
    float2 unit = unscreened(r_squared, inverse_r), screened = i_charge * j_charge * unit;
    float scale = screened.x, coulomb_14 = 0, lj_14 = 0;
    float4 own = pair.parameters;
    if (own.x != 0 || own.y != 0 || own.z != 0) {
        float inverse_6 = inverse_2 * inverse_2 * inverse_2;
        coulomb_14 = own.x * inverse_r;
        lj_14 = (own.z * (1.f / 12) * inverse_6 - own.y * (1.f / 6)) * inverse_6;
        scale += (coulomb_14 + (own.z * inverse_6 - own.y) * inverse_6) * inverse_2;
    }
#if BY_GROUP
    int i_group = group_at(scene, i_slot), j_group = group_at(scene, j_slot), bulk = scene->labels.bulk;
    if (i_group == bulk && j_group == bulk)
        add_force(scene->i.forces, scene->i.slots, i_slot, (float3)(screened.y + coulomb_14, lj_14, 0), scene->tally);
    else
        add_between(&scene->labels, i_group, j_group, screened.y + coulomb_14, lj_14);
#elif BY_ATOM
    float potential = unit.y + (fabs(coulomb_scale(pair)) > 0 ? coulomb_scale(pair) * inverse_r : 0);
    float share = 0.5f * (screened.y + coulomb_14 + lj_14);
    add_force(scene->i.forces, scene->i.slots, i_slot, (float3)(j_charge * potential, share, 0), scene->tally);
    add_force(scene->j.forces, scene->j.slots, j_slot, (float3)(i_charge * potential, share, 0), scene->tally);
#else
    float3 force = scale * d;
    sums[SUM_COULOMB] += screened.y, sums[SUM_COULOMB_14] += coulomb_14, sums[SUM_LJ_14] += lj_14;
    ADD_VIRIAL(sums + SUM_VIRIAL, d.x, d.y, d.z, force.x, force.y, force.z);
    add_force(scene->i.forces, scene->i.slots, i_slot, force, scene->tally);
    add_force(scene->j.forces, scene->j.slots, j_slot, -force, scene->tally);
#endif
}

/* The teams take 32 terms at a time, in turn. */
INLINE void listed_terms(const Scene *scene, global const Term *terms, int count, local Scratch *scratch)
{
    float sums[SUM_COUNT] = {0};
    for (int first = 32 * TEAM; first < count; first += 32 * TEAMS) {
        for (int n = first + LANE; n < min(first + 32, count); n += LANES) {
            Term term = terms[n];
#if WITH_BONDED
            int kind = term.atoms.x >> SLOT_BITS;
            if (kind != EXCLUDED_PAIR)
                bonded_term(scene, kind, (int4)(slot_in(term.atoms.x), term.atoms.yzw), term.parameters, sums);
            else
#endif
                excluded_pair(scene, term, sums);
        }
        if (WITH_SUMS && LANES == 1) /* a lone work-item would sum too many terms in float32 */
            add_sums(scene->tally, scratch, sums, SUM_COUNT);
    }
    if (WITH_SUMS)
        add_sums(scene->tally, scratch, sums, SUM_COUNT);
}
