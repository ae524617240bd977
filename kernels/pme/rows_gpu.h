/* Between rows along z and a tile of lines, on a GPU. Line n has rows 2n and 2n + 1, as its real and its imaginary part.
 * Where the rows are a whole plane, their spectra are transformed along y on the way. */
#include "pme/solve.h"

/* Near the end of the fixed-point range, make the forces NaN, which is noticed, before a sum can wrap. */
INLINE float charge_at(global const Charge *row, uint z) { return abs(row[z]) < 1 << 30 ? row[z] : NAN; }

INLINE void load_charges(const Rows *rows, GridShape grid, global const Charge *charges)
{
#define ROW_OR_LAST(n) charge_at(charges + min((uint)(n), rows->count - 1) * grid.row, z)
    LOAD_GRID(7, line, rows->lines.count, z, grid.z, float2, (float2)(ROW_OR_LAST(2 * line), ROW_OR_LAST(2 * line + 1)),
        rows->lines.tile[z * rows->lines.pitch + line] = value)
}

/* Split each line's spectrum into those of its two rows. They come out doubled, which `unscales` undo. */
INLINE void store_spectra(const Rows *rows, GridShape grid, FftPlan plan, global Complex *spectrum)
{
    TILED Complex *tile = rows->lines.tile, *plane = rows->plane.tile;
    FOR_GRID(line, (rows->count + 1) / 2, k, rows->frequencies) {
        int2 places = rows->places[k];
        float2 up = tile[places.x * rows->lines.pitch + line], down = tile[places.y * rows->lines.pitch + line];
        float2 two[2] = {(float2)(up.x + down.x, up.y - down.y), (float2)(up.y + down.y, down.x - up.x)};
        UNROLL for (uint n = 0; n < 2; n++)
            if (2 * line + n < rows->count && plan.whole_planes)
                plane[(2 * line + n) * plan.depth + k] = two[n];
            else if (2 * line + n < rows->count)
                spectrum[(2 * line + n) * plan.depth + k] = two[n];
    }
    fft(rows->plane, plan.whole_planes ? plan.radices.y : 0, false);
    FOR_THREADS(n, plan.whole_planes * grid.y * plan.depth)
        spectrum[n] = plane[n];
}

INLINE void load_spectra(const Rows *rows, GridShape grid, FftPlan plan, global const Complex *spectrum)
{
    LOAD_GRID(7, row, rows->count, k, plan.depth, Complex, spectrum[row * plan.depth + k],
        rows->plane.tile[row * plan.depth + k] = value)
}

/* Their real and imaginary parts are swapped by now. */
INLINE void join_spectra(const Rows *rows, GridShape grid, FftPlan plan)
{
    fft(rows->plane, plan.whole_planes ? plan.radices.y : 0, true);
    TILED Complex *tile = rows->lines.tile;
    FOR_GRID(line, rows->lines.count, k, rows->frequencies) {
        float2 two[2];
        UNROLL for (uint n = 0; n < 2; n++) {
            two[n] = rows->plane.tile[min(2 * line + n, rows->count - 1) * plan.depth + k];
            if (k == 0 || 2 * k == grid.z) /* its own mirror image, and so real */
                two[n].x = 0;
        }
        int2 places = rows->places[k];
        tile[places.x * rows->lines.pitch + line] = (float2)(two[1].y + two[0].x, two[0].y - two[1].x);
        tile[places.y * rows->lines.pitch + line] = (float2)(two[1].y - two[0].x, two[0].y + two[1].x);
    }
}

INLINE void store_potential(const Rows *rows, GridShape grid, global float *potential)
{
    FOR_GRID(line, (rows->count + 1) / 2, z, grid.z + ORDER - 1) {
        float2 two = rows->lines.tile[WRAPPED(z, grid.z) * rows->lines.pitch + line];
        potential[2 * line * grid.row + z] = two.y;
        if (2 * line + 1 < rows->count)
            potential[(2 * line + 1) * grid.row + z] = two.x;
    }
}
