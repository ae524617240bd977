/* The functions that generated code calls; see nbocl/expressions/source.py. All arguments of a call have one
 * type: float or, on a CPU, float16. */
#include "vendor.h"

#define fn_select(condition, a, b) ((condition) != 0 ? (a) : (b))
#define fn_min LESSER
#define fn_max GREATER

#if KERNELS_CPU
#define FUNCTION INLINE __attribute__((overloadable))
#else
#define FUNCTION INLINE
#endif

FUNCTION float fn_step(float x) { return x >= 0 ? 1.f : 0.f; }

/* Return a number from a column of a table. Any row is safe to ask for, even NaN. */
FUNCTION float fn_load(float row, global const float *column, int rows, int columns)
{
    return column[(row > 0 ? (int)LESSER(row, rows - 1.f) : 0) * columns];
}

#if KERNELS_CPU
/* PoCL 3.0 can abort on a 16-wide built-in, so a vector goes element by element. The compiler turns the
 * simplest of these loops back into single instructions. */
#define EACH(value) { float16 result; for (int n = 0; n < 16; n++) result[n] = value; return result; }
#define FOR_VECTORS(name, scalar) FUNCTION float16 name(float16 x) EACH(scalar(x[n]))
#else
#define FOR_VECTORS(name, scalar)
#endif
#define BUILT_IN(name, scalar) FUNCTION float name(float x) { return scalar(x); } FOR_VECTORS(name, scalar)

BUILT_IN(fn_abs, fabs)
BUILT_IN(fn_floor, floor)
BUILT_IN(fn_sqrt, sqrt)
BUILT_IN(fn_sin, sin)
BUILT_IN(fn_cos, cos)
BUILT_IN(fn_tan, tan)
BUILT_IN(fn_asin, asin)
BUILT_IN(fn_acos, acos)
BUILT_IN(fn_atan, atan)
BUILT_IN(fn_sinh, sinh)
BUILT_IN(fn_cosh, cosh)
BUILT_IN(fn_tanh, tanh)
BUILT_IN(fn_erf, erf)
BUILT_IN(fn_erfc, erfc)
FUNCTION float fn_exp(float x) { return exp(x); }
FUNCTION float fn_log(float x) { return log(x); }
FUNCTION float fn_pow(float x, float y) { return pow(x, y); }
FUNCTION float fn_atan2(float y, float x) { return atan2(y, x); }

/* The two operations of nbocl/expressions/scaling.py; `n` is the width of the type, or empty. Adding 2²³ puts a whole
 * number in the lowest bits, from where a shift makes it an exponent. Two such factors reach any float from any other. */
#define SCALING(n) \
    FUNCTION float##n fn_ldexp(float##n m, float##n k) \
    { \
        uint##n bits = as_uint##n(GREATER(LESSER(k, (float##n)254), (float##n)-252) + (0x1p23f + 254)); \
        return m * as_float##n(bits >> 1 << 23) * as_float##n((bits - (bits >> 1)) << 23); \
    } \
    FUNCTION float##n fn_exponent(float##n x) \
    { \
        float##n shifted = as_float##n(as_uint##n(x) << 1 >> 24 | as_uint(0x1p23f)); \
        return shifted == 0x1p23f ? (float##n)-1e30f : shifted - (0x1p23f + 127); \
    }
SCALING()

#if KERNELS_CPU
SCALING(16)
FUNCTION float16 fn_step(float16 x) { return x >= 0 ? (float16)1 : (float16)0; }
FUNCTION float16 fn_atan2(float16 y, float16 x) EACH(atan2(y[n], x[n]))
FUNCTION float16 fn_load(float16 row, global const float *column, int rows, int columns)
    EACH(fn_load(row[n], column, rows, columns))

/* Pair potentials are mostly made of the next three, so these are written for whole vectors. */

/* ln 2 in two parts. The first is so short that its whole multiples are exact. */
#define LN2_HEAD 0.693359375f
#define LN2_REST -2.12194440e-4f

/* exp(x) = 2^k exp(t), with |t| under ln(2)/2, where Taylor's series to t⁷ is good to one rounding. */
FUNCTION float16 fn_exp(float16 x)
{
    float16 k = fn_floor(x * M_LOG2E_F + 0.5f), t = x - k * LN2_HEAD - k * LN2_REST;
    float16 tail = 1.f / 24 + t * (1.f / 120 + t * (1.f / 720 + t * (1.f / 5040)));
    float16 series = 1 + t * (1 + t * (0.5f + t * (1.f / 6 + t * tail)));
    /* Adding 2²³ puts a whole number in the lowest bits, from where a shift makes it an exponent. */
    float16 result = series * as_float16(as_uint16(k + (0x1p23f + 127)) << 23);
    return k < -126 ? (float16)0 : k > 127 ? (float16)INFINITY : result;
}

/* x = 2^k m, with m between √½ and √2, and ln m = 2 artanh s for s = (m - 1)/(m + 1). */
FUNCTION float16 fn_log(float16 x)
{
    int16 k = (as_int16(x) - as_int(M_SQRT1_2_F)) >> 23;
    float16 m = as_float16(as_int16(x) - k * (1 << 23)), s = (m - 1) / (m + 1), u = s * s;
    float16 series = 2 * s + s * u * (2.f / 3 + u * (2.f / 5 + u * (2.f / 7 + u * (2.f / 9))));
    float16 whole = __builtin_convertvector(k, float16), result = whole * LN2_HEAD + (series + whole * LN2_REST);
    return x > 0 ? (x < INFINITY ? result : x) : x == 0 ? (float16)-INFINITY : (float16)NAN;
}

/* A negative number has only whole powers. */
FUNCTION float16 fn_pow(float16 x, float16 y)
{
    float16 size = y == 0 ? (float16)1 : fn_exp(y * fn_log(fn_abs(x)));
    float16 remainder = y - 2 * fn_floor(0.5f * y);
    return x < 0 ? (remainder == 0 ? size : remainder == 1 ? -size : (float16)NAN) : size;
}
#endif
