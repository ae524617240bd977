/* Mixed-radix FFTs of a tile of lines in local memory, by a work-group of THREADS.
 *
 * A convolution does not care in which order the frequencies lie. So the forward transform (decimation in
 * frequency) leaves them digit-reversed, the inverse (decimation in time) takes them so, and both work in place.
 * Element e of line l is tile[e * pitch + l]. On a CPU an element holds WIDTH lines side by side. */
#include "vendor.h"

/* x is the real part and y the imaginary. Mesa miscompiles a struct of two floats, so a GPU has the vector type. */
#if KERNELS_CPU
typedef float8 wide;
typedef struct __attribute__((aligned(8 * WIDTH))) {
    wide x, y;
} Complex;
#define COMPLEX(x, y) (Complex){x, y}
#else
typedef float wide;
typedef float2 Complex;
#define COMPLEX(x, y) (Complex)(x, y)
#endif

/* On NVIDIA the index is read afresh at each use. Otherwise the compiler hoists all that follows from it out of
 * the loop in `whole_pme`, and runs out of registers. */
INLINE uint thread_index(void)
{
    uint index = get_local_id(0);
#if KERNELS_PTX
    __asm__ volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
#endif
    return index % THREADS;
}

/* Share out a range or, with `inner` running fastest, a two-dimensional one. On a GPU the loop is unrolled, with
 * no test in its full rounds, so that their loads are all under way at once. */
#if THREADS > 1
#define FOR_THREADS(item, count) \
    _Pragma("unroll 16") for (uint round = 0; round < (count); round += THREADS) \
        for (uint item = round + thread_index(), once = round + THREADS <= (count) || item < (count); once; once = 0)
#define FOR_GRID(outer, outer_count, inner, inner_count) \
    FOR_THREADS(item, (outer_count) * (inner_count)) \
        for (uint outer = item / (inner_count), inner = item % (inner_count), again = 1; again; again = 0)
#else
#define FOR_THREADS(item, count) for (uint item = 0; item < (count); item++)
#define FOR_GRID(outer, outer_count, inner, inner_count) FOR_THREADS(outer, outer_count) FOR_THREADS(inner, inner_count)
#endif

/* Loops over a butterfly run to a constant and test the radix inside, so that they unroll before inlining. */
#if LARGEST_RADIX <= 13
#define FOR_RADIX(k, first, end) UNROLL for (int k = first; k < LARGEST_RADIX; k++) if (k < (end))
#else
#define FOR_RADIX(k, first, end) for (int k = first; k < (end); k++)
#endif

INLINE void group_sync(void)
{
#if THREADS > 1
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

INLINE Complex plus(Complex a, Complex b) { return COMPLEX(a.x + b.x, a.y + b.y); }
INLINE Complex minus(Complex a, Complex b) { return COMPLEX(a.x - b.x, a.y - b.y); }
INLINE Complex over_i(Complex a) { return COMPLEX(a.y, -a.x); }
INLINE Complex swapped(Complex a) { return COMPLEX(a.y, a.x); }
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

/* Any odd radix, from the sums and differences of mirrored inputs. roots[k * step] is exp(-2πi k / radix). */
INLINE void dft_odd(Complex *v, int radix, global const float2 *roots, int step)
{
    Complex in[LARGEST_RADIX];
    in[0] = v[0];
    FOR_RADIX(n, 1, (radix + 1) / 2) {
        in[n] = plus(v[n], v[radix - n]), in[radix - n] = minus(v[n], v[radix - n]);
        v[0] = plus(v[0], in[n]);
    }
    FOR_RADIX(k, 1, (radix + 1) / 2) {
        Complex cosines = in[0], sines = COMPLEX(0, 0);
        FOR_RADIX(n, 1, (radix + 1) / 2) {
            float2 root = roots[k * n % radix * step];
            cosines.x += root.x * in[n].x, cosines.y += root.x * in[n].y;
            sines.x += root.y * in[radix - n].x, sines.y += root.y * in[radix - n].y;
        }
        v[k] = minus(cosines, over_i(sines)), v[radix - k] = plus(cosines, over_i(sines));
    }
}

/* One pass over transforms of length `span`. The inverse is the forward pass with the real and imaginary
 * parts swapped, and the twiddles first. roots[k] is exp(-2πi k / length). */
INLINE void fft_pass(local Complex *tile, int lines, int pitch, global const float2 *roots, int length, int span,
    int radix, bool inverse)
{
    if (radix == 1)
        return;
    uint stride = span / radix;
    FOR_THREADS(item, length / radix * lines) {
        uint butterfly = item / lines, offset = butterfly % stride, turn = offset * (length / span);
        local Complex *first = tile + (butterfly / stride * span + offset) * pitch + item % lines;
        Complex v[LARGEST_RADIX];
        FOR_RADIX(k, 0, radix) {
            v[k] = inverse ? swapped(first[k * stride * pitch]) : first[k * stride * pitch];
            if (inverse && k && stride > 1)
                v[k] = times(v[k], roots[k * turn]);
        }
        if (radix == 2)
            dft_2(v, v + 1);
        else if (radix == 4)
            dft_4(v, v + 1, v + 2, v + 3);
        else if (radix == 8)
            dft_8(v);
        else
            dft_odd(v, radix, roots, length / radix);
        FOR_RADIX(k, 0, radix) {
            if (!inverse && k && stride > 1)
                v[k] = times(v[k], roots[k * turn]);
            first[k * stride * pitch] = inverse ? swapped(v[k]) : v[k];
        }
    }
    group_sync();
}

/* Transform lines whose length is the product of four radices, some of which may be 1. Unnormalised. */
INLINE void fft(local Complex *tile, int lines, int pitch, global const float2 *roots, int a, int b, int c, int d,
    bool inverse)
{
    int length = a * b * c * d;
    group_sync();
    if (inverse) {
        fft_pass(tile, lines, pitch, roots, length, d, d, true);
        fft_pass(tile, lines, pitch, roots, length, c * d, c, true);
        fft_pass(tile, lines, pitch, roots, length, b * c * d, b, true);
        fft_pass(tile, lines, pitch, roots, length, length, a, true);
    } else {
        fft_pass(tile, lines, pitch, roots, length, length, a, false);
        fft_pass(tile, lines, pitch, roots, length, b * c * d, b, false);
        fft_pass(tile, lines, pitch, roots, length, c * d, c, false);
        fft_pass(tile, lines, pitch, roots, length, d, d, false);
    }
}
