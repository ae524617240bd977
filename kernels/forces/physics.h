/* The pair potentials; docs/physics.md has the equations.
 *
 * Each gives the energy and `scale`, the force divided by the distance. Charges carry the square root of Coulomb's
 * constant, and Lennard-Jones coefficients their power: (4 C4, 6 C6, 12 C12). engine/forces/potentials.py compiles the
 * cutoff and the other constants in, because as arguments they slow a GPU by 2 to 4%. */
#include "forces/real.h"

typedef struct {
    real scale, energy;
} Interaction;

typedef struct {
    real c4, c6, c12;
} Coefficients;

/* An element of the type-pair table: (6 C6, 12 C12), and 4 C4 if any pair has one. */
#if WITH_C4
typedef float4 Table;
#else
typedef float2 Table;
#endif

/* Return the coefficients from one row of the table. Under a table, an atom's first parameter is its type. */
INLINE Coefficients look_up(global const Table *row, real j_types)
{
#if KERNELS_CPU
    int16 t = __builtin_convertvector(j_types, int16);
#if WITH_C4
    float16 columns[4] = {(float16)(row[t.s0], row[t.s4], row[t.s8], row[t.sc]),
                          (float16)(row[t.s1], row[t.s5], row[t.s9], row[t.sd]),
                          (float16)(row[t.s2], row[t.s6], row[t.sa], row[t.se]),
                          (float16)(row[t.s3], row[t.s7], row[t.sb], row[t.sf])};
    transpose_blocks(columns);
    return (Coefficients){columns[2], columns[0], columns[1]};
#else
    float16 low = (float16)(row[t.s0], row[t.s1], row[t.s4], row[t.s5], row[t.s8], row[t.s9], row[t.sc], row[t.sd]);
    float16 high = (float16)(row[t.s2], row[t.s3], row[t.s6], row[t.s7], row[t.sa], row[t.sb], row[t.se], row[t.sf]);
    return (Coefficients){0, FIRSTS(low, high), SECONDS(low, high)};
#endif
#elif WITH_C4
    Table element = row[(int)j_types];
    return (Coefficients){element.z, element.x, element.y};
#else
    Table element = row[(int)j_types];
    return (Coefficients){0, element.x, element.y};
#endif
}

/* Every Coulomb method is q (1/r - S(r) - COULOMB_SHIFT): S is erf(αr)/r for Ewald, and c - k r² for a reaction
 * field. SCREENING_SCALE is -S'/r as a function of r², and SCREENING_ENERGY is S as a function of this: */
#define SCREENING_ARGUMENT(r_squared) ((r_squared) * SCREENING_STRETCH - 1)

/* For unit charges. */
INLINE Interaction coulomb(real r_squared, real inverse_r)
{
    real u = SCREENING_ARGUMENT(r_squared);
    return (Interaction){inverse_r * inverse_r * inverse_r - SCREENING_SCALE(r_squared),
                         inverse_r - SCREENING_ENERGY(u) - COULOMB_SHIFT};
}

/* An atom's two parameters are, by rule: (2^(1/6) σ/2, sqrt(12 ε)), or (sqrt(6 C6), sqrt(12 C12)). */
INLINE Coefficients mix_by_rule(float2 i, real j_first, real j_second)
{
#if LORENTZ_BERTHELOT
    real size = i.x + j_first, cube = size * size * size, sixth = cube * cube, c6 = i.y * j_second * sixth;
    return (Coefficients){0, c6, c6 * sixth};
#else
    return (Coefficients){0, i.x * j_first, i.y * j_second};
#endif
}

/* Return 1/r^p and its energy 1/(p r^p) as the modifier has them, for `past` nm into the switch. Here `scale` is the
 * force times the distance. */
INLINE Interaction power_law(real inverse_power, float p, real r, real past, float shift, float a, float b)
{
    Interaction law = {inverse_power, inverse_power * (1 / p) - shift};
#if FORCE_SWITCH
    law.scale += past * past * r * (a + b * past);
    law.energy -= past * past * past * (a / 3 + b / 4 * past);
#endif
    return law;
}

/* The commonest case has a function of its own, since (σ/r)⁶ takes fewer operations than C6 and C12. */
#define PLAIN_LORENTZ_BERTHELOT \
    (LORENTZ_BERTHELOT && !FORCE_SWITCH && !POTENTIAL_SWITCH && !WITH_SUMS && !BY_ATOM && !BY_GROUP)

INLINE real lorentz_berthelot_scale(float2 i, real j_first, real j_second, real inverse_r)
{
    real size = i.x + j_first, inverse_2 = inverse_r * inverse_r, square = size * size * inverse_2;
    real sixth = square * square * square;
    return i.y * j_second * inverse_2 * (sixth * sixth - sixth);
}

INLINE Interaction lennard_jones(Coefficients c, real r_squared, real inverse_r)
{
    real inverse_2 = inverse_r * inverse_r, inverse_4 = inverse_2 * inverse_2, inverse_6 = inverse_4 * inverse_2;
    real r = r_squared * inverse_r, past = GREATER(r - SWITCH_DISTANCE, (real)0);
    Interaction attraction = power_law(inverse_6, 6, r, past, POWER_6);
    Interaction repulsion = power_law(inverse_6 * inverse_6, 12, r, past, POWER_12);
#if FORCE_SWITCH
    real r_times_force = c.c12 * repulsion.scale - c.c6 * attraction.scale;
#else
    real r_times_force = (c.c12 * inverse_6 - c.c6) * inverse_6;
#endif
    real energy = c.c12 * repulsion.energy - c.c6 * attraction.energy;
#if WITH_C4
    Interaction induction = power_law(inverse_4, 4, r, past, POWER_4);
    r_times_force -= c.c4 * induction.scale;
    energy -= c.c4 * induction.energy;
#endif
#if POTENTIAL_SWITCH
    real t = past * INVERSE_SWITCH_WIDTH, both = t * (1 - t);
    real weight = 1 + t * t * t * (-10 + t * (15 - 6 * t));
    r_times_force = r_times_force * weight + energy * r * both * both * (30 * INVERSE_SWITCH_WIDTH);
    energy *= weight;
#endif
    return (Interaction){r_times_force * inverse_2, energy};
}
