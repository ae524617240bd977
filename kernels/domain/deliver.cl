/* Forces into an array that the caller keeps on the device. */
#include "domain/widening.h"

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
