/* From the caller's numbers to exact positions. Integers do the work, so that no device needs float64. */
#include "box.h"

#define OUT_OF_RANGE LONG_MIN

/* Return a float64, given by its bits, as an exact position. */
INLINE long exact_from_double(ulong bits)
{
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent >= COORDINATE_BITS)
        return OUT_OF_RANGE;
    long size = (bits << 11 | 1ul << 63) >> min(23 - exponent, 63) & -(ulong)(exponent >= -40);
    return (long)bits < 0 ? -size : size;
}

INLINE long exact_from_float(float x)
{
    return fabs(x) < (1 << COORDINATE_BITS) ? (long)(x * EXACT_PER_NM) : OUT_OF_RANGE;
}

/* Return the n-th of some positions in float64, with OUT_OF_RANGE for an unusable coordinate. */
INLINE long3 given_position(global const long *given, size_t n)
{
    return (long3)(exact_from_double(given[3 * n]), exact_from_double(given[3 * n + 1]),
                   exact_from_double(given[3 * n + 2]));
}

INLINE bool is_usable(long3 x) { return x.x != OUT_OF_RANGE && x.y != OUT_OF_RANGE && x.z != OUT_OF_RANGE; }
