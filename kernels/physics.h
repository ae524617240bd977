/* The pair potentials, for a `real` that the including file defines: a number or a vector of them.
 *
 * Each gives the energy and `scale`, the force divided by the distance. engine/potentials.py supplies the
 * constants. Charges carry the square root of Coulomb's constant, and Lennard-Jones coefficients their power:
 * (4 C4, 6 C6, 12 C12). */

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

/* Under a table, an atom's first parameter is 2²³ + its type. Its lowest bits are then the type, and it is no
 * denormal number, which a device might flush. */
#define TYPE_IN(bits) ((bits) & 0x7fffff)

/* Every Coulomb method is q (1/r - S(r) - COULOMB_SHIFT): S is erf(αr)/r for Ewald, c - k r² for a reaction
 * field. SCREENING_SCALE is -S'/r in terms of r², and SCREENING_ENERGY is S in terms of: */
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

/* Return 1/r^p and its energy 1/(p r^p) as the modifier has them, for `past` nm into the switch.
 * Here `scale` is the force times the distance. */
INLINE Interaction power_law(real inverse_power, float p, real r, real past, float shift, float a, float b)
{
    Interaction law = {inverse_power, inverse_power * (1 / p) - shift};
#if FORCE_SWITCH
    law.scale += past * past * r * (a + b * past);
    law.energy -= past * past * past * (a / 3 + b / 4 * past);
#endif
    return law;
}

/* The commonest force by itself, since (σ/r)⁶ takes fewer operations than C6 and C12. */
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
    real push = c.c12 * repulsion.scale - c.c6 * attraction.scale;
#else
    real push = (c.c12 * inverse_6 - c.c6) * inverse_6;
#endif
    real energy = c.c12 * repulsion.energy - c.c6 * attraction.energy;
#if WITH_C4
    Interaction induction = power_law(inverse_4, 4, r, past, POWER_4);
    push -= c.c4 * induction.scale;
    energy -= c.c4 * induction.energy;
#endif
#if POTENTIAL_SWITCH
    real t = past * INVERSE_SWITCH_WIDTH, both = t * (1 - t);
    real weight = 1 + t * t * t * (-10 + t * (15 - 6 * t));
    push = push * weight + energy * r * both * both * (30 * INVERSE_SWITCH_WIDTH);
    energy *= weight;
#endif
    return (Interaction){push * inverse_2, energy};
}
