/* From the grid of charges to the grid of potential: FFTs along z, y and x, the Ewald kernel, and back.
 *
 * The spectrum is [POINTS_X][POINTS_Y][DEPTH] of Complex, with the frequencies 0 .. POINTS_Z / 2 along z.
 * Where a whole plane fits into local memory (WHOLE_PLANES), the passes along z do those along y as well, and
 * there are three stages in place of five. A work-group takes one `part` of a stage. */
#include "pme/fft.h"
#include "pme/grid.h"
#include "sums.h"

#define FREQUENCIES_Z (POINTS_Z / 2 + 1)
#define LINE_PARTS ((POINTS_Y * DEPTH + LINES - 1) / LINES)

$FftTables

/* A work-group transforms ROWS rows along z, two at a time as the real and imaginary parts of one line. */
#define ROW_LINES ((ROWS + 2 * WIDTH - 1) / (2 * WIDTH))
#define ROW_PITCH (ROW_LINES | (WIDTH == 1)) /* odd, against bank conflicts */
#define ROW_PARTS ((POINTS_X * POINTS_Y + ROWS - 1) / ROWS)
#define COLUMN_PARTS ((POINTS_X * DEPTH + LINES - 1) / LINES)
#define LAYER_ROWS ((size_t)POINTS_X * POINTS_Y)

/* Return the first of a part's rows, counted through all layers. */
INLINE size_t first_row(int part)
{
    int layer = layer_of(part, ROW_PARTS);
    return layer * LAYER_ROWS + (size_t)(part - layer * ROW_PARTS) * ROWS;
}

INLINE int rows_in(int part)
{
    return POINTS_X * POINTS_Y % ROWS ? min(ROWS, POINTS_X * POINTS_Y - part % ROW_PARTS * ROWS) : ROWS;
}

/* Return where, counted in floats, the real part of the n-th number in an array of Complex lies. The imaginary
 * part is WIDTH further on. */
INLINE uint float_index(uint n) { return n / WIDTH * (2 * WIDTH) + n % WIDTH; }

INLINE uint in_row(uint row, uint z) { return z * (2 * WIDTH * ROW_PITCH) + float_index(row / 2) + row % 2 * WIDTH; }

typedef struct {
    Complex tile[POINTS_Z * ROW_PITCH], plane[WHOLE_PLANES ? POINTS_Y * DEPTH : 1];
} RowMemory;

#if WHOLE_PLANES
#define SPECTRUM_SPACE local
#else
#define SPECTRUM_SPACE global
#endif

/* Return a point's charge, with what was spread past the end of its row. */
INLINE float charge_at(global const Charge *row, uint z)
{
    Charge charge = row[z] + (z < ORDER - 1 ? row[POINTS_Z + z] : 0);
#if KERNELS_CPU
    return charge;
#else /* near the end of the fixed-point range, make the forces NaN, which is noticed, before a sum can wrap */
    return abs(charge) < 1 << 30 ? charge : NAN;
#endif
}

INLINE void rows_forward(int part, local RowMemory *memory, global const FftTables *tables,
    global const Charge *charges, global Complex *spectrum)
{
    local Complex *tile = memory->tile;
    local float *values = (local float *)tile;
    int rows = rows_in(part);
    charges += first_row(part) * ROW;
    spectrum += first_row(part) * DEPTH;
#if WHOLE_PLANES
    local Complex *plane = memory->plane;
#else
    global Complex *plane = spectrum;
#endif
    FOR_GRID(row, 2 * WIDTH * ROW_LINES, z, POINTS_Z)
        values[in_row(row, z)] = row < rows ? charge_at(charges + row * ROW, z) : 0;
    fft(tile, ROW_LINES, ROW_PITCH, tables->roots_z, RADICES_Z, false);

    /* Split each line's spectrum into those of its two rows. They come out doubled, which `unscale` undoes. */
    FOR_GRID(line, (rows + 1) / 2, k, FREQUENCIES_Z) {
        local const float *up = values + in_row(2 * line, tables->places_z[k]);
        local const float *down = values + in_row(2 * line, tables->places_z[POINTS_Z - k]);
        SPECTRUM_SPACE float *first = (SPECTRUM_SPACE float *)(plane + 2 * line * DEPTH) + float_index(k);
        first[0] = up[0] + down[0], first[WIDTH] = up[WIDTH] - down[WIDTH];
        if (2 * line + 1 < rows) {
            SPECTRUM_SPACE float *second = first + 2 * WIDTH * DEPTH;
            second[0] = up[WIDTH] + down[WIDTH], second[WIDTH] = down[0] - up[0];
        }
    }
#if WHOLE_PLANES
    fft(plane, DEPTH, DEPTH, tables->roots_y, RADICES_Y, false);
    FOR_THREADS(n, POINTS_Y * DEPTH)
        spectrum[n] = plane[n];
#endif
}

/* This also clears the charges. Doing so where they are read takes NVIDIA's caches many times as long. */
INLINE void rows_inverse(int part, local RowMemory *memory, global const FftTables *tables,
    global const Complex *spectrum, global float *potential, global Charge *charges)
{
    local Complex *tile = memory->tile;
    local float *values = (local float *)tile;
    int rows = rows_in(part);
    FOR_THREADS(n, rows * ROW)
        charges[first_row(part) * ROW + n] = 0;
    potential += first_row(part) * ROW;
    spectrum += first_row(part) * DEPTH;
#if WHOLE_PLANES
    local Complex *plane = memory->plane;
    FOR_THREADS(n, POINTS_Y * DEPTH)
        plane[n] = spectrum[n];
    fft(plane, DEPTH, DEPTH, tables->roots_y, RADICES_Y, true);
#else
    global const Complex *plane = spectrum;
#endif
    FOR_GRID(line, WIDTH * ROW_LINES, k, FREQUENCIES_Z) {
        SPECTRUM_SPACE const float *from = (SPECTRUM_SPACE const float *)(plane + 2 * line * DEPTH) + float_index(k);
        float2 first = 0, second = 0;
        if (2 * line < rows)
            first = (float2)(from[0], from[WIDTH]);
        if (2 * line + 1 < rows)
            second = (float2)(from[2 * WIDTH * DEPTH], from[2 * WIDTH * DEPTH + WIDTH]);
        if (k == 0 || 2 * k == POINTS_Z) /* its own mirror image, and so real */
            first.y = second.y = 0;
        local float *up = values + in_row(2 * line, tables->places_z[k]);
        local float *down = values + in_row(2 * line, tables->places_z[POINTS_Z - k]);
        up[0] = first.x - second.y, up[WIDTH] = second.x + first.y;
        down[0] = first.x + second.y, down[WIDTH] = second.x - first.y;
    }
    fft(tile, ROW_LINES, ROW_PITCH, tables->roots_z, RADICES_Z, true);
    FOR_GRID(row, rows, z, POINTS_Z) {
        float value = values[in_row(row, z)];
        potential[row * ROW + z] = value;
        if (z < ORDER - 1)
            potential[row * ROW + POINTS_Z + z] = value;
    }
}

/* Copy a work-group's LINES lines, out of `count`, between the spectrum and a tile. Their elements lie
 * `stride` apart. */
INLINE void move_lines(int part, global Complex *spectrum, local Complex *tile, int length, int stride, int count,
    bool back)
{
    FOR_GRID(element, length, n, LINES) {
        uint line = part * LINES + n;
        global Complex *there = spectrum + (line / stride * length + element) * stride + line % stride;
        if (!back)
            tile[element * LINES + n] = line < count ? *there : COMPLEX(0, 0);
        else if (line < count)
            *there = tile[element * LINES + n];
    }
}

INLINE void along_y(int part, local Complex *tile, global const FftTables *tables, global Complex *spectrum,
    bool inverse)
{
    int layer = layer_of(part, COLUMN_PARTS);
    part -= layer * COLUMN_PARTS, spectrum += layer * LAYER_ROWS * DEPTH;
    move_lines(part, spectrum, tile, POINTS_Y, DEPTH, POINTS_X * DEPTH, false);
    fft(tile, LINES, LINES, tables->roots_y, RADICES_Y, inverse);
    move_lines(part, spectrum, tile, POINTS_Y, DEPTH, POINTS_X * DEPTH, true);
}

#if KERNELS_CPU
#include "vectors.h"
#define LOAD(from) load8(from)
#define ACROSS(values) sum8(values)
#else
#define LOAD(from) (*(from))
#define ACROSS(values) (values)
#endif

typedef struct {
    Complex tile[POINTS_X * LINES];
    float partial_sums[7][THREADS + 1];
} LineMemory;

/* What a wave is multiplied by, times π V; and the derivative of its logarithm by m, over m. */
typedef struct {
    wide value, slope;
} Influence;

/* Return exp(-b²) / m², for b² = π² m² / α². Here and below b² is limited, since denormals would slow a CPU down. */
INLINE Influence coulomb_influence(wide m_squared, float decay)
{
    wide inverse = m_squared > 0 ? 1 / m_squared : (wide)0, exponent = decay * m_squared;
    return (Influence){(exponent < 50 ? exp(-LESSER(exponent, (wide)50)) : (wide)0) * inverse, -2 * (inverse + decay)};
}

/* Return -π^(5/2) β³/3 times (1 - 2b²) exp(-b²) + 2 √π b³ erfc(b), for b² = π² m² / β². The wave m = 0 counts. */
INLINE Influence dispersion_influence(wide m_squared, float decay)
{
    wide square = LESSER(decay * m_squared, (wide)30), b = square * rsqrt(square + 1e-30f), gaussian = exp(-square);
    wide shortfall = (2 / M_2_SQRTPI_F) * b * erfc(b) - gaussian, shape = gaussian + 2 * square * shortfall;
    float height = -180.80192f / (decay * sqrt(decay)); /* π^(11/2) / 3 */
    return (Influence){square < 30 ? height * shape : (wide)0, square < 30 ? 6 * decay * shortfall / shape : (wide)0};
}

/* Transform along x, multiply by the influence function, and transform back.
 *
 * decays:   π² / α² and π² / β².
 * unscales: turn the spectrum's numbers into charges and roots.
 * sums:     null, or where to add this `share` of the virial, and of the energies from `energy_slot` on. */
INLINE void convolve_lines(int part, local LineMemory *memory, global const Geometry *geometry,
    global const FftTables *tables, float2 decays, float2 unscales, global Complex *spectrum, global Sums *sums,
    int energy_slot, float share)
{
    int layer = layer_of(part, LINE_PARTS);
    part -= layer * LINE_PARTS, spectrum += layer * LAYER_ROWS * DEPTH;
    float decay = FOR_LAYER(decays, layer), unscale = FOR_LAYER(unscales, layer);
    local Complex *tile = memory->tile;
    move_lines(part, spectrum, tile, POINTS_X, POINTS_Y * DEPTH, POINTS_Y * DEPTH, false);
    fft(tile, LINES, LINES, tables->roots_x, RADICES_X, false);

    float4 a = geometry->pme_reciprocal[0], b = geometry->pme_reciprocal[1], c = geometry->pme_reciprocal[2];
    float factor = unscale / (M_PI_F * geometry->volume);
    wide totals[7] = {0}; /* the virial, then the energy */
    FOR_GRID(x, POINTS_X, n, LINES) {
        uint line = min(part * LINES + n, POINTS_Y * DEPTH - 1u), y = line / DEPTH, z = line % DEPTH * WIDTH;
        float3 flat = tables->waves_x[x] * a.xyz + tables->waves_y[y] * b.xyz;
        wide wave = LOAD(tables->waves_z + z);
        wide mx = flat.x + wave * c.x, my = flat.y + wave * c.y, mz = flat.z + wave * c.z;
        wide m_squared = mx * mx + my * my + mz * mz;
        Influence of_wave = IS_DISPERSION(layer) ? dispersion_influence(m_squared, decay)
                                                 : coulomb_influence(m_squared, decay);
        wide influence = of_wave.value *
                         (LOAD(tables->weights_z + z) * (factor * tables->weights_x[x] * tables->weights_y[y]));
        Complex value = tile[x * LINES + n], result = COMPLEX(value.x * influence, value.y * influence);
        tile[x * LINES + n] = result;
        if (sums) { /* each frequency stands for its mirror image too, unless it is its own */
            wide energy = (value.x * result.x + value.y * result.y) * unscale *
                          ((wave == 0) | (2 * wave == POINTS_Z) ? (wide)0.5f : (wide)1);
            wide strain = of_wave.slope * energy;
            totals[0] += energy, totals[1] += energy, totals[2] += energy, totals[6] += energy;
            ADD_VIRIAL(totals, mx, my, mz, strain * mx, strain * my, strain * mz);
        }
    }
    UNROLL for (int n = 0; n < 7; n++)
        memory->partial_sums[n][get_local_id(0)] = ACROSS(totals[n]);

    fft(tile, LINES, LINES, tables->roots_x, RADICES_X, true);
    move_lines(part, spectrum, tile, POINTS_X, POINTS_Y * DEPTH, POINTS_Y * DEPTH, true);
    if (sums)
        FOR_THREADS(n, 7) {
            float sum = 0;
            for (int thread = 0; thread < THREADS; thread++)
                sum += memory->partial_sums[n][thread];
            add_sum(sums, n < 6 ? SUM_VIRIAL + n : energy_slot + layer, share * sum);
        }
}
