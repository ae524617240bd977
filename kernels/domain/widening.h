/* From float32 to the caller's float64. Integers do the work, so that no device needs float64. */
#include "vendor.h"

/* Return the bits of a float32 as those of a float64.
 * A subnormal number becomes 0. Infinity and NaN stay, so that an error can name them. */
INLINE ulong widened(uint bits)
{
    ulong sign = (ulong)(bits >> 31) << 63, size = bits & 0x7fffffff;
    ulong exponent_change = size >> 23 == 255 ? 2047 - 255 : 1023 - 127;
    return size >> 23 ? sign | ((size << 29) + (exponent_change << 52)) : sign;
}
