/* A pack holds one number for each of PACK atoms, or groups of atoms, that go through the same operations. It is a
 * vector of eight on a CPU, in a program that defines IN_PACKS before its includes, and otherwise a plain number.
 *
 * A pack3 is a pack of vectors in space. It has the arithmetic of a float3; only to scale it by a pack takes `thrice`.
 * A comparison gives -1 in a vector and 1 otherwise, so its outcome is used only with ?:, &, | and `all_of`. */
#include "vendor.h"

#if KERNELS_CPU && defined(IN_PACKS)
#include "vectors.h"
#define PACK 8
typedef float8 pack;
typedef int8 pack_int;
typedef uint8 pack_uint;
typedef ulong8 pack_ulong;
/* The packs of x, of y and of z. The fourth is unused, but LLVM would take a vector of 24 apart into single numbers. */
typedef float pack3 __attribute__((ext_vector_type(32)));

#define EIGHT_FROM(n) n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7
INLINE pack x_of(pack3 v) { return __builtin_shufflevector(v, v, EIGHT_FROM(0)); }
INLINE pack y_of(pack3 v) { return __builtin_shufflevector(v, v, EIGHT_FROM(8)); }
INLINE pack z_of(pack3 v) { return __builtin_shufflevector(v, v, EIGHT_FROM(16)); }

INLINE pack3 triple(pack x, pack y, pack z)
{
    return __builtin_shufflevector((float16)(x, y), (float16)(z, z), EIGHT_FROM(0), EIGHT_FROM(8), EIGHT_FROM(16),
        -1, -1, -1, -1, -1, -1, -1, -1);
}

#define CONVERTED(Type, value) __builtin_convertvector(value, Type)
#define raw_bits as_uint8
#define raw_float as_float8
#define root_of sqrt8
#define floor_of floor8
INLINE pack size_of(pack x) { return as_float8(as_uint8(x) & INT_MAX); }
INLINE bool all_of(pack_int flags) { return bits_of(flags) == 255; }
INLINE float sum_of(pack x) { return sum8(x); }

/* From eight float4 to the packs of their xyz and of their w, and back. */
INLINE pack3 packed(const float4 *eight, pack *w)
{
    float8 rows[4];
    UNROLL for (int n = 0; n < 4; n++)
        rows[n] = (float8)(eight[n], eight[n + 4]);
    transpose_halves(rows);
    if (w)
        *w = rows[3];
    return triple(rows[0], rows[1], rows[2]);
}

INLINE void unpack(pack3 v, float4 *eight)
{
    float8 rows[4] = {x_of(v), y_of(v), z_of(v), 0};
    transpose_halves(rows);
    UNROLL for (int n = 0; n < 4; n++)
        eight[n] = rows[n].lo, eight[n + 4] = rows[n].hi;
}
#else
#define PACK 1
typedef float pack;
typedef int pack_int;
typedef uint pack_uint;
typedef ulong pack_ulong;
typedef float3 pack3;

INLINE pack x_of(pack3 v) { return v.x; }
INLINE pack y_of(pack3 v) { return v.y; }
INLINE pack z_of(pack3 v) { return v.z; }
INLINE pack3 triple(pack x, pack y, pack z) { return (float3)(x, y, z); }

#define CONVERTED(Type, value) ((Type)(value))
#define raw_bits as_uint
#define raw_float as_float
#define root_of sqrt
#define floor_of floor
#define size_of fabs
INLINE bool all_of(pack_int flags) { return flags; }
INLINE float sum_of(pack x) { return x; }
#endif

INLINE pack3 thrice(pack x) { return triple(x, x, x); }
INLINE pack3 for_all(float3 v) { return triple(v.x, v.y, v.z); }
INLINE pack dots(pack3 a, pack3 b) { return x_of(a) * x_of(b) + y_of(a) * y_of(b) + z_of(a) * z_of(b); }
INLINE pack norms1(pack3 a) { return size_of(x_of(a)) + size_of(y_of(a)) + size_of(z_of(a)); }

INLINE pack3 crosses(pack3 a, pack3 b)
{
    return triple(y_of(a) * z_of(b) - z_of(a) * y_of(b), z_of(a) * x_of(b) - x_of(a) * z_of(b),
                  x_of(a) * y_of(b) - y_of(a) * x_of(b));
}

INLINE pack3 either(pack_int is_first, pack3 a, pack3 b)
{
    return triple(is_first ? x_of(a) : x_of(b), is_first ? y_of(a) : y_of(b), is_first ? z_of(a) : z_of(b));
}

/* Return the products of a matrix, given by its rows, and the vectors. */
INLINE pack3 applied(global const float4 *rows, pack3 v)
{
    return triple(dots(for_all(rows[0].xyz), v), dots(for_all(rows[1].xyz), v), dots(for_all(rows[2].xyz), v));
}
