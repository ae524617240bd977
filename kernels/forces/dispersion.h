/* The real-space part of LJ-PME. The mesh gives every pair -c c' L(r), where L is (1 - exp(-s)(1 + s + s²/2)) / r⁶ for
 * s = β² r². These functions give that back, for 6 c c' = 1. */
#include "functions.h"

/* For a pair within the cutoff. Digits cancel at short range, but no more than the pair's own 1/r⁶ rounds away. */
INLINE Interaction mesh_dispersion(real r_squared, real inverse_r)
{
    real s = r_squared * LJ_BETA_SQUARED, gaussian = fn_exp(-s), half_square = 0.5f * s * s;
    real inverse_2 = inverse_r * inverse_r, inverse_4 = inverse_2 * inverse_2;
    real on_mesh = 1 - gaussian * (1 + s + half_square);
    return (Interaction){(on_mesh - gaussian * half_square * s * (1.f / 3)) * inverse_4 * inverse_4,
                         on_mesh * inverse_4 * inverse_2 * (1.f / 6) - LJ_MESH_SHIFT};
}

/* For an excluded pair, which may be at any distance down to zero: the force over the distance in x, and the energy
 * in y. With t = (1 - exp(-s)(1 + s + s²/2 + s³/6)) / s⁴, they are β⁸ t and β⁶ (s t + exp(-s)/6) / 6. */
INLINE float2 excluded_dispersion(float r_squared)
{
    float s = r_squared * LJ_BETA_SQUARED, gaussian = exp(-s), series = 1;
    UNROLL for (int n = 18; n > 4; n--)
        series = 1 + series * s * (1.f / n);
    float t = s < 3 ? gaussian * series * (1.f / 24)
                    : (1 - gaussian * (1 + s * (1 + s * (0.5f + s * (1.f / 6))))) / (s * s * s * s);
    float sixth = LJ_BETA_SQUARED * LJ_BETA_SQUARED * LJ_BETA_SQUARED;
    return sixth * (float2)(LJ_BETA_SQUARED * t, (s * t + gaussian * (1.f / 6)) * (1.f / 6));
}
