/* The potentials of a solute's pairs; docs/decoupling.md has the equations. Both are cut off, and are zero for a pair
 * that lacks the interaction, even at a distance of zero. */
#include "forces/cluster.h"

/* Return x^(-1/3). A third of the exponent's bits is right to 4%, and each of Newton's steps squares the error. */
INLINE real inverse_cube_root(real x)
{
    real y = AS_REAL(0x54a2fa8c - AS_INTEGER(x) / 3);
    UNROLL for (int n = 0; n < 3; n++)
        y += y * (1.f / 3) * (1 - x * y * y * y);
    return y;
}

INLINE Interaction only_where(integer counts, Interaction whole)
{
    return (Interaction){counts ? whole.scale : (real)0, counts ? whole.energy : (real)0};
}

INLINE Coefficients coefficients_of(global const Table *table, float2 i, real j_first, real j_second)
{
    return LJ_TABLE ? look_up(table, i.x, j_first) : mix_by_rule(i, j_first, j_second);
}

/* Return (1 - λ) u(s), with s⁶ = σ⁶ λ/2 + r⁶ (Beutler et al., Chem. Phys. Lett. 222, 529, 1994). */
INLINE Interaction soft_core(Coefficients c, real r_squared, float lj_off)
{
    real sigma_6 = (c.c6 > 0) & (c.c12 > 0) ? QUOTIENT(0.5f * c.c12, c.c6) : (real)DEFAULT_SIGMA_6;
    real s_6 = 0.5f * lj_off * sigma_6 + r_squared * r_squared * r_squared, inverse_2 = inverse_cube_root(s_6);
    real s_squared = s_6 * inverse_2 * inverse_2, ratio = r_squared * inverse_2;
    Interaction u = lennard_jones(c, s_squared, inverse_2 * inverse_root_of(inverse_2));
    integer counts = (s_squared < LJ_CUTOFF_SQUARED) & ((c.c4 != 0) | (c.c6 != 0) | (c.c12 != 0));
    return only_where(counts, (Interaction){(1 - lj_off) * ratio * ratio * u.scale, (1 - lj_off) * u.energy});
}

INLINE Interaction short_range_coulomb(real charges, real r_squared)
{
    Interaction unit = coulomb(r_squared, inverse_root_of(r_squared));
    integer counts = (r_squared < COULOMB_CUTOFF_SQUARED) & (charges != 0);
    return only_where(counts, (Interaction){charges * unit.scale, charges * unit.energy});
}
