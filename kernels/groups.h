/* For the kernels whose work-groups have THREADS work-items: on a GPU several teams' worth, and on a CPU one. */
#include "vendor.h"

INLINE void group_sync(void)
{
#if THREADS > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

/* On NVIDIA the index is read afresh at each use. Otherwise the compiler hoists all that follows from it out of a
 * fused kernel's loops, and runs out of registers. */
INLINE uint thread_index(void)
{
    uint index = get_local_id(0);
#if KERNELS_PTX
    __asm__ volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
#endif
    return index % THREADS;
}

/* A division by a number that is no constant takes a GPU twenty operations. With the divisor's inverse in fixed point
 * it takes two. The inverse is rounded up, which leaves every quotient of numbers below 2^19 exact. */
INLINE uint inverse_of(uint divisor) { return (uint)QUOTIENT(0x1.00001p31f, (float)divisor) + 1; }
INLINE uint divided(uint number, uint inverse) { return (ulong)number * inverse >> 31; }

/* Share out a range or, with `inner` running fastest, a two-dimensional one. */
#define FOR_THREADS(item, count) ROLLED for (uint item = thread_index(); item < (count); item += THREADS)
#if THREADS > 1
#define FOR_GRID(outer, outer_count, inner, inner_count) \
    ROLLED for (uint item = thread_index(), inverse = inverse_of(inner_count), outer, inner; \
                outer = divided(item, inverse), inner = item - outer * (inner_count), outer < (outer_count); \
                item += THREADS)
#else
#define FOR_GRID(outer, outer_count, inner, inner_count) \
    for (uint outer = 0; outer < (outer_count); outer++) \
        for (uint inner = 0; inner < (inner_count); inner++)
#endif

/* Go through such a grid, and run `store` with the `value` that `load` gives. A GPU starts `batch` loads before it uses
 * any, so that it waits for memory once. */
#if THREADS > 1
#define FOR_BATCH(batch, outer, outer_count, inner, inner_count, statement) \
    UNROLL for (uint turn = 0; turn < batch; turn++) { \
        uint item = start + turn * THREADS, outer = divided(item, inverse), inner = item - outer * (inner_count); \
        if (outer < (outer_count)) \
            statement; \
    }
#define LOAD_GRID(batch, outer, outer_count, inner, inner_count, Type, load, store) \
    ROLLED for (uint start = thread_index(), inverse = inverse_of(inner_count); \
                start < (outer_count) * (inner_count); start += batch * THREADS) { \
        Type values[batch] = {0}; /* fused.cl says why */ \
        FOR_BATCH(batch, outer, outer_count, inner, inner_count, values[turn] = load) \
        FOR_BATCH(batch, outer, outer_count, inner, inner_count, { Type value = values[turn]; store; }) \
    }
#else
#define LOAD_GRID(batch, outer, outer_count, inner, inner_count, Type, load, store) \
    FOR_GRID(outer, outer_count, inner, inner_count) { \
        Type value = load; \
        store; \
    }
#endif
