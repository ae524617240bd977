/* Forces into an array that the caller keeps on the device. */
#include "vendor.h"

/* Return the bits of a finite float32 as a float64. Integers do it, so no device needs float64. */
INLINE ulong widened(uint bits)
{
    ulong sign = (ulong)(bits >> 31) << 63, size = bits & 0x7fffffff;
    return size >> 23 ? sign | ((size << 29) + ((ulong)(1023 - 127) << 52)) : sign;
}

/* Reads:  output, from word `first` on
 * Writes: out (float64 if `doubles`, else float32), from element `out_first` on */
TEAM_KERNEL void deliver_forces(global const uint *output, int first, int count, global uint *out, long out_first,
    int doubles)
{
    FOR_ITEMS(n, count) {
        if (doubles)
            ((global ulong *)out)[out_first + n] = widened(output[first + n]);
        else
            out[out_first + n] = output[first + n];
    }
}
