/* Counter-based random numbers: Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, SC11, 2011). */
#include "vendor.h"

/* What stands in place of the atom, in the draws that are for a whole replica. */
#define BAROSTAT_DRAW -1
#define THERMOSTAT_DRAW -2 /* and the numbers below it */

INLINE uint4 philox(uint4 counter, uint2 key)
{
    UNROLL for (int round = 0; round < 10; round++) {
        ulong first = 0xD2511F53ul * counter.x, second = 0xCD9E8D57ul * counter.z;
        counter = (uint4)((uint)(second >> 32) ^ counter.y ^ key.x, (uint)second,
                          (uint)(first >> 32) ^ counter.w ^ key.y, (uint)first);
        key += (uint2)(0x9E3779B9, 0xBB67AE85);
    }
    return counter;
}

/* Return (cos, sin) of a uniform angle: a series on an eighth of the circle, then a random one of the square's
 * symmetries. It is several times as fast as PoCL's own. */
INLINE float2 direction(uint bits)
{
    float x = ((int)(bits >> 3) + 0.5f) * (M_PI_4_F * 0x1p-29f), u = x * x;
    float cosine = 1 - u * (1.f / 2 - u * (1.f / 24 - u * (1.f / 720 - u * (1.f / 40320))));
    float sine = x * (1 - u * (1.f / 6 - u * (1.f / 120 - u * (1.f / 5040 - u * (1.f / 362880)))));
    uint swap = (as_uint(cosine) ^ as_uint(sine)) & -(bits & 1);
    return as_float2((uint2)(as_uint(cosine) ^ swap ^ bits >> 1 << 31, as_uint(sine) ^ swap ^ bits >> 2 << 31));
}

/* Return sqrt(-2 ln u) for a uniform u; at most 6.66. */
INLINE float normal_radius(uint bits)
{
    float u = ((int)(bits >> 1) + 0.5f) * 0x1p-31f;
    int exponent = (as_int(u) - as_int(M_SQRT1_2_F)) >> 23;
    float mantissa = as_float(as_int(u) - exponent * (1 << 23)), z = (mantissa - 1) / (mantissa + 1), w = z * z;
    float logarithm = exponent * M_LN2_F + 2 * z * (1 + w * (1.f / 3 + w * (1.f / 5 + w * (1.f / 7))));
    return sqrt(GREATER(-2 * logarithm, 0.f));
}

/* Return three standard normal numbers (Box and Muller) that depend on nothing but the arguments. */
INLINE float3 normals(long seed, uint stream, long step, uint atom)
{
    uint4 bits = philox((uint4)(atom, stream, (uint)step, (uint)(step >> 32)), (uint2)((uint)seed, (uint)(seed >> 32)));
    return (float3)(normal_radius(bits.x) * direction(bits.y), normal_radius(bits.z) * direction(bits.w).x);
}
