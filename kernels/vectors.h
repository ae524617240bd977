/* The vector operations of the CPU kernels. They call no 16-wide OpenCL built-in: PoCL 3.0 can abort on
 * those when it compiles for one processor against a library built for another. */
#include "vendor.h"

typedef float8 __attribute__((aligned(4))) unaligned_float8;
typedef int8 __attribute__((aligned(4))) unaligned_int8;
typedef int16 __attribute__((aligned(4))) unaligned_int16;
typedef uint4 __attribute__((aligned(4))) unaligned_uint4;

INLINE float8 load8(global const float *from) { return *(global const unaligned_float8 *)from; }

/* Return a word whose bit n is element n of a comparison. */
INLINE uint bits_of(int8 comparison)
{
#ifdef __AVX__
    return __builtin_ia32_movmskps256(as_float8(comparison));
#else
    int8 bits = comparison & (int8)(1, 2, 4, 8, 16, 32, 64, 128);
    int4 folded = bits.lo | bits.hi;
    return folded.x | folded.y | folded.z | folded.w;
#endif
}

/* For each value of four bits, the positions of those that are set. */
constant uint4 SET_BITS[16] = {0, 0, 1, (uint4)(0, 1, 0, 0), 2, (uint4)(0, 2, 0, 0), (uint4)(1, 2, 0, 0),
    (uint4)(0, 1, 2, 0), 3, (uint4)(0, 3, 0, 0), (uint4)(1, 3, 0, 0), (uint4)(0, 1, 3, 0), (uint4)(2, 3, 0, 0),
    (uint4)(0, 2, 3, 0), (uint4)(1, 2, 3, 0), (uint4)(0, 1, 2, 3)};

/* Write the values whose bits are set to `to`, and return how many. All four places of `to` are overwritten. */
INLINE int compress4(uint *to, uint bits, uint4 values)
{
#ifdef __AVX__
    *(unaligned_uint4 *)to = as_uint4(__builtin_ia32_vpermilvarps(as_float4(values), as_int4(SET_BITS[bits])));
#else
    *(unaligned_uint4 *)to = shuffle(values, SET_BITS[bits]);
#endif
    return popcount(bits);
}

INLINE float sum8(float8 values)
{
    float4 folded = values.lo + values.hi;
    return (folded.x + folded.z) + (folded.y + folded.w);
}

INLINE float sum16(float16 values) { return sum8(values.lo + values.hi); }

INLINE float max8(float8 values)
{
    float4 four = GREATER(values.lo, values.hi);
    float2 two = GREATER(four.lo, four.hi);
    return GREATER(two.x, two.y);
}

/* Return the sum of each vector's elements. */
INLINE float4 four_sums(float4 a, float4 b, float4 c, float4 d)
{
    float4 ab = (float4)(a.even, b.even) + (float4)(a.odd, b.odd);
    float4 cd = (float4)(c.even, d.even) + (float4)(c.odd, d.odd);
    return (float4)(ab.even, cd.even) + (float4)(ab.odd, cd.odd);
}

#ifdef __AVX__
INLINE float8 sqrt8(float8 x) { return __builtin_ia32_sqrtps256(x); }
INLINE float8 floor8(float8 x) { return __builtin_ia32_roundps256(x, 9); }
#else
#define EACH_OF_8(f, x) (float8)(f(x.s0), f(x.s1), f(x.s2), f(x.s3), f(x.s4), f(x.s5), f(x.s6), f(x.s7))
INLINE float8 sqrt8(float8 x) { return EACH_OF_8(sqrt, x); }
INLINE float8 floor8(float8 x) { return EACH_OF_8(floor, x); }
#endif

/* Return exp(x) to about one rounding, for x from -80 to 0. PoCL's own is a call, and slower. */
INLINE float8 exp8(float8 x)
{
    float8 twos = floor8(x * M_LOG2E_F + 0.5f), t = x - twos * 0.693359375f + twos * 2.12194440e-4f; /* ln 2 in parts */
    float8 series = 1.f / 120 + t * (1.f / 720 + t * (1.f / 5040));
    series = 1 + t * (1 + t * (1.f / 2 + t * (1.f / 6 + t * (1.f / 24 + t * series))));
    return as_float8(as_int8(series) + __builtin_convertvector(twos, int8) * (1 << 23));
}

/* Return 1 / sqrt(x) to at least 11 bits. */
INLINE float16 rough_inverse_root16(float16 x)
{
#if defined(__AVX512F__)
    return __builtin_ia32_rsqrt14ps512_mask(x, x, (ushort)-1);
#elif defined(__AVX__)
    return (float16)(__builtin_ia32_rsqrtps256(x.lo), __builtin_ia32_rsqrtps256(x.hi));
#else
    return (float16)(rsqrt(x.lo), rsqrt(x.hi));
#endif
}

INLINE float16 inverse_root16(float16 x)
{
    float16 guess = rough_inverse_root16(x);
    /* One Newton step, written as a small correction so that it adds a single rounding. */
    return guess + 0.5f * guess * (1 - x * guess * guess);
}

#define LOW_8(a, b) __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13)
#define HIGH_8(a, b) __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15)
#define LOW_16(a, b) __builtin_shufflevector(a, b, 0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29)
#define HIGH_16(a, b) __builtin_shufflevector(a, b, 2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31)

/* Transpose each of the 4 × 4 blocks that lie side by side in four vectors of n. */
#define TRANSPOSE_BLOCKS(n, rows) \
    float##n low02 = LOW_##n(rows[0], rows[2]), high02 = HIGH_##n(rows[0], rows[2]); \
    float##n low13 = LOW_##n(rows[1], rows[3]), high13 = HIGH_##n(rows[1], rows[3]); \
    rows[0] = LOW_##n(low02, low13), rows[1] = HIGH_##n(low02, low13); \
    rows[2] = LOW_##n(high02, high13), rows[3] = HIGH_##n(high02, high13);
INLINE void transpose_halves(float8 *rows) { TRANSPOSE_BLOCKS(8, rows) }
INLINE void transpose_blocks(float16 *rows) { TRANSPOSE_BLOCKS(16, rows) }

INLINE void transpose8(float8 *rows)
{
    transpose_halves(rows), transpose_halves(rows + 4);
    UNROLL for (int n = 0; n < 4; n++) {
        float8 upper = rows[n], lower = rows[n + 4];
        rows[n] = (float8)(upper.lo, lower.lo), rows[n + 4] = (float8)(upper.hi, lower.hi);
    }
}

/* Split 16 pairs, of which `low` holds numbers 0, 1, 4, 5, ... and `high` numbers 2, 3, 6, 7, ... */
#define FIRSTS(low, high) __builtin_shufflevector(low, high, 0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30)
#define SECONDS(low, high) \
    __builtin_shufflevector(low, high, 1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31)
