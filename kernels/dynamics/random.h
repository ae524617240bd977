/* Counter-based random numbers: Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, SC11, 2011). */
#include "packs.h"

/* What stands in place of the atom, in the draws that are for a whole replica. */
#define BAROSTAT_DRAW -1
#define THERMOSTAT_DRAW -2 /* and the numbers below it */

/* Only the low 32 bits of a word count. A vector multiplies in 64-bit elements, so it stays in those throughout. */
#if PACK > 1
typedef pack_ulong Word;
#else
typedef uint Word;
#endif

INLINE void philox(Word *counter, uint2 key)
{
    UNROLL for (int round = 0; round < 10; round++) {
        pack_ulong first = 0xD2511F53ul * (counter[0] & UINT_MAX), second = 0xCD9E8D57ul * (counter[2] & UINT_MAX);
        counter[0] = (Word)(second >> 32) ^ counter[1] ^ key.x, counter[1] = (Word)second;
        counter[2] = (Word)(first >> 32) ^ counter[3] ^ key.y, counter[3] = (Word)first;
        key += (uint2)(0x9E3779B9, 0xBB67AE85);
    }
}

/* Return the middle of the interval that a whole number stands for. */
INLINE pack midpoint(pack_uint bits) { return CONVERTED(pack, CONVERTED(pack_int, bits)) + 0.5f; }

typedef struct {
    pack cosine, sine;
} Direction;

/* Return a uniform angle: a series on an eighth of the circle, then a random one of the square's symmetries. It is
 * several times as fast as PoCL's own sine and cosine. */
INLINE Direction direction(pack_uint bits)
{
    pack x = midpoint(bits >> 3) * (M_PI_4_F * 0x1p-29f), u = x * x;
    pack_uint cosine = raw_bits(1 - u * (1.f / 2 - u * (1.f / 24 - u * (1.f / 720 - u * (1.f / 40320)))));
    pack_uint sine = raw_bits(x * (1 - u * (1.f / 6 - u * (1.f / 120 - u * (1.f / 5040 - u * (1.f / 362880))))));
    pack_uint swap = (cosine ^ sine) & -(bits & 1);
    return (Direction){raw_float(cosine ^ swap ^ bits >> 1 << 31), raw_float(sine ^ swap ^ bits >> 2 << 31)};
}

/* Return sqrt(-2 ln u) for a uniform u; at most 6.66. */
INLINE pack normal_radius(pack_uint bits)
{
    pack_int u = CONVERTED(pack_int, raw_bits(midpoint(bits >> 1) * 0x1p-31f));
    pack_int exponent = (u - as_int(M_SQRT1_2_F)) >> 23;
    pack mantissa = raw_float(u - exponent * (1 << 23)), z = (mantissa - 1) / (mantissa + 1), w = z * z;
    pack logarithm = CONVERTED(pack, exponent) * M_LN2_F + 2 * z * (1 + w * (1.f / 3 + w * (1.f / 5 + w * (1.f / 7))));
    return root_of(GREATER(-2 * logarithm, (pack)0));
}

/* Return three standard normal numbers (Box and Muller) that depend on nothing but the arguments. */
INLINE pack3 normals(long seed, uint stream, long step, pack_int atom)
{
    Word counter[4] = {CONVERTED(Word, atom), stream, (uint)step, (uint)(step >> 32)};
    philox(counter, (uint2)((uint)seed, (uint)(seed >> 32)));
    pack_uint bits[4];
    UNROLL for (int n = 0; n < 4; n++)
        bits[n] = CONVERTED(pack_uint, counter[n]);
    pack radius = normal_radius(bits[0]);
    Direction angle = direction(bits[1]);
    return triple(radius * angle.cosine, radius * angle.sine, normal_radius(bits[2]) * direction(bits[3]).cosine);
}

/* The same for a draw that is for a whole replica. All numbers of a pack are then alike. */
INLINE float3 replica_normals(long seed, uint stream, long step, int draw)
{
    pack3 drawn = normals(seed, stream, step, draw);
    return (float3)(sum_of(x_of(drawn)), sum_of(y_of(drawn)), sum_of(z_of(drawn))) * (1.f / PACK);
}
