/* Mixed-radix FFTs of a tile of lines, by a work-group. The lengths are arguments, so that a box may
 * change its grid without a compile.
 *
 * A convolution does not care in which order the frequencies lie. So the forward transform (decimation in
 * frequency) leaves them digit-reversed, the inverse (decimation in time) takes them so, and both work in place.
 * The inverse uses the forward butterflies, on numbers whose real and imaginary parts are swapped. */
#include "groups.h"

/* A tile lies in local memory. With LONG_LINES a single line may be too long for that, so each work-group has its tile
 * in a global buffer instead. Such lines also need more passes, and numbers for which `divided` is not exact. */
#if LONG_LINES
#define TILED global
typedef ulong Radices;
#define inverse_of(divisor) max((uint)(divisor), 1u)
#define divided(number, divisor) ((uint)(number) / (divisor))
#else
#define TILED local
typedef uint Radices;
#endif

INLINE void tile_sync(void)
{
#if LONG_LINES && THREADS > 1
    barrier(CLK_GLOBAL_MEM_FENCE);
#else
    group_sync();
#endif
}

/* Return the radices in the opposite order, which is that of the inverse transform. */
INLINE Radices reversed(Radices radices)
{
#if LONG_LINES
    return as_ulong(as_uchar8(radices << (clz(radices) & 56)).s76543210);
#else
    return as_uint(as_uchar4(radices << (clz(radices) & 24)).wzyx);
#endif
}

/* x is the real part and y the imaginary. Mesa miscompiles a struct of two floats, so a GPU has the vector type. On a
 * CPU a number holds WIDTH lines side by side. */
#if KERNELS_CPU
#include "vectors.h"
typedef float8 wide;
typedef struct __attribute__((aligned(8 * WIDTH))) {
    wide x, y;
} Complex;
#define COMPLEX(x, y) (Complex){x, y}
#define LOAD(from) load8(from)
#define ACROSS(values) sum8(values)
#define EXP exp8
#else
typedef float wide;
typedef float2 Complex;
#define COMPLEX(x, y) (Complex)(x, y)
#define LOAD(from) (*(from))
#define ACROSS(values) (values)
#define EXP exp
#endif

/* Element e of line l is tile[e * pitch + l]. */
typedef struct {
    TILED Complex *tile;
    TILED const float2 *roots; /* exp(-2πi k / length) */
    uint count, pitch, length;
} Lines;

/* Loops over a butterfly run to a constant and test the radix inside, so that they unroll before inlining. */
#define WIDEST_BUTTERFLY 10
#define FOR_RADIX(k, first, end) UNROLL for (int k = first; k < WIDEST_BUTTERFLY; k++) if (k < (end))
#define FOR_HALF(k, radix) UNROLL for (int k = 1; k < WIDEST_BUTTERFLY / 2; k++) if (2 * k < (radix))

INLINE Complex plus(Complex a, Complex b) { return COMPLEX(a.x + b.x, a.y + b.y); }
INLINE Complex minus(Complex a, Complex b) { return COMPLEX(a.x - b.x, a.y - b.y); }
INLINE Complex over_i(Complex a) { return COMPLEX(a.y, -a.x); }
INLINE Complex times(Complex a, float2 b) { return COMPLEX(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

INLINE void dft_2(Complex *a, Complex *b)
{
    Complex sum = plus(*a, *b);
    *b = minus(*a, *b), *a = sum;
}

INLINE void dft_4(Complex *a, Complex *b, Complex *c, Complex *d)
{
    Complex even_sum = plus(*a, *c), even_difference = minus(*a, *c);
    Complex odd_sum = plus(*b, *d), odd_difference = over_i(minus(*b, *d));
    *a = plus(even_sum, odd_sum), *b = plus(even_difference, odd_difference);
    *c = minus(even_sum, odd_sum), *d = minus(even_difference, odd_difference);
}

INLINE void dft_8(Complex *v)
{
    dft_4(v, v + 2, v + 4, v + 6), dft_4(v + 1, v + 3, v + 5, v + 7);
    Complex even[4] = {v[0], v[2], v[4], v[6]};
    Complex odd[4] = {v[1], times(v[3], (float2)(M_SQRT1_2_F, -M_SQRT1_2_F)), over_i(v[5]),
                      times(v[7], (float2)(-M_SQRT1_2_F, -M_SQRT1_2_F))};
    UNROLL for (int k = 0; k < 4; k++)
        v[k] = plus(even[k], odd[k]), v[k + 4] = minus(even[k], odd[k]);
}

/* Return exp(-2πi k / radix), for a radix of 3, 5, 7 or 9. The compiler makes it two constants. */
INLINE float2 odd_root(int k, int radix)
{
    const float2 roots[] = {ODD_ROOTS}; /* those of 1, of 3, and so on */
    return roots[radix / 2 * (radix / 2) + k % radix];
}

/* From the sums and differences of mirrored inputs. */
INLINE void dft_odd(Complex *v, int radix)
{
    Complex first = v[0], sums[WIDEST_BUTTERFLY / 2], differences[WIDEST_BUTTERFLY / 2];
    FOR_HALF(n, radix) {
        sums[n] = plus(v[n], v[radix - n]), differences[n] = minus(v[n], v[radix - n]);
        v[0] = plus(v[0], sums[n]);
    }
    FOR_HALF(k, radix) {
        Complex cosines = first, sines = COMPLEX(0, 0);
        FOR_HALF(n, radix) {
            float2 root = odd_root(k * n, radix);
            cosines.x += root.x * sums[n].x, cosines.y += root.x * sums[n].y;
            sines.x += root.y * differences[n].x, sines.y += root.y * differences[n].y;
        }
        v[k] = minus(cosines, over_i(sines)), v[radix - k] = plus(cosines, over_i(sines));
    }
}

/* A radix of twice an odd number. The two have no common factor, so no twiddles come between their transforms. */
INLINE void dft_twice(Complex *v, int odd)
{
    Complex sums[WIDEST_BUTTERFLY], differences[WIDEST_BUTTERFLY];
    FOR_RADIX(n, 0, odd) {
        sums[n] = v[2 * n], differences[n] = v[(2 * n + odd) % (2 * odd)];
        dft_2(sums + n, differences + n);
    }
    dft_odd(sums, odd), dft_odd(differences, odd);
    FOR_RADIX(k, 0, 2 * odd)
        v[k] = k % 2 ? differences[k % odd] : sums[k % odd];
}

/* Transform `radix` elements, `step` apart. Element k is turned by k times `turn` roots: in the inverse before the
 * transform, and otherwise after it. */
INLINE void butterfly(TILED Complex *first, uint step, TILED const float2 *roots, uint turn, int radix, bool turns,
    bool inverse)
{
    Complex v[WIDEST_BUTTERFLY];
    FOR_RADIX(k, 0, radix)
        v[k] = first[k * step];
    if (turns && inverse)
        FOR_RADIX(k, 1, radix)
            v[k] = times(v[k], roots[k * turn]);
    if (radix == 2)
        dft_2(v, v + 1);
    else if (radix == 4)
        dft_4(v, v + 1, v + 2, v + 3);
    else if (radix == 8)
        dft_8(v);
    else if (radix % 2)
        dft_odd(v, radix);
    else
        dft_twice(v, radix / 2);
    if (turns && !inverse)
        FOR_RADIX(k, 1, radix)
            v[k] = times(v[k], roots[k * turn]);
    FOR_RADIX(k, 0, radix)
        first[k * step] = v[k];
}

#if LARGEST_RADIX > WIDEST_BUTTERFLY
/* The same by plain sums, for the large primes that only a user's own grid can have. */
INLINE void prime_butterfly(TILED Complex *first, uint step, Lines lines, uint turn, uint radix, bool inverse)
{
    Complex in[LARGEST_RADIX];
    for (uint k = 0; k < radix; k++)
        in[k] = times(first[k * step], lines.roots[inverse ? k * turn : 0]);
    for (uint k = 0; k < radix; k++) {
        Complex sum = in[0];
        for (uint n = 1; n < radix; n++)
            sum = plus(sum, times(in[n], lines.roots[k * n % radix * (lines.length / radix)]));
        first[k * step] = times(sum, lines.roots[inverse ? 0 : k * turn]);
    }
}
#endif

/* Run this work-item's butterflies of one pass, in which each line is `blocks` transforms of radix × stride elements.
 * Every FFT of a kernel calls this one copy, which thus stays in the instruction cache. */
static __attribute__((noinline)) void fft_pass(TILED Complex *tile, TILED const float2 *roots, uint count, uint pitch,
    uint blocks, uint stride, uint radix, bool inverse, uint thread)
{
    uint per_line = inverse_of(count), per_block = inverse_of(stride), step = stride * pitch;
#define FOR_BUTTERFLIES(call) \
    ROLLED for (uint item = thread; item < blocks * stride * count; item += THREADS) { \
        uint number = divided(item, per_line), block = divided(number, per_block), offset = number - block * stride; \
        TILED Complex *first = tile + (block * stride * radix + offset) * pitch + (item - number * count); \
        call; \
    } \
    break;
#define CASE(n) case n: FOR_BUTTERFLIES(butterfly(first, step, roots, offset * blocks, n, stride > 1, inverse))
    switch (radix) {
        CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10)
#if LARGEST_RADIX > WIDEST_BUTTERFLY
    default:;
        Lines lines = {tile, roots, count, pitch, blocks * stride * radix};
        FOR_BUTTERFLIES(prime_butterfly(first, step, lines, offset * blocks, radix, inverse))
#endif
    }
}

/* Transform lines whose length is the product of the bytes of `radices`, up to the first 0. Unnormalised. */
INLINE void fft(Lines lines, Radices radices, bool inverse)
{
    uint done = 1, left = lines.length; /* the products of the radices behind and ahead */
    tile_sync();
    if (inverse)
        radices = reversed(radices);
    ROLLED for (; radices; radices >>= 8) {
        uint radix = radices & 255;
        left = divided(left, inverse_of(radix));
        fft_pass(lines.tile, lines.roots, lines.count, lines.pitch, inverse ? left : done, inverse ? done : left, radix,
            inverse, thread_index());
        done *= radix;
        tile_sync();
    }
}
