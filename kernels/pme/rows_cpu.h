/* Between rows along z and a tile of lines, on a CPU. A vector holds eight points of one row, but one point of eight
 * lines, so each move is a transpose. Line n has rows 2n and 2n + 1, as its real and its imaginary part. */
#include "pme/solve.h"
#include "vectors.h"

#define FOR_EIGHT(n) UNROLL for (uint n = 0; n < 8; n++)
#define FOR_PARITY(odd) UNROLL for (uint odd = 0; odd < 2; odd++)
#define ROW_OR_LAST(line, odd) min(2 * (line) + (odd), rows->count - 1)
#define PART(number, is_imaginary) ((TILED wide *)&(number))[is_imaginary]

INLINE void load_charges(const Rows *rows, GridShape grid, global const Charge *charges)
{
    TILED Complex *tile = rows->lines.tile;
    FOR_PARITY(odd) {
        for (uint first = 0; first < grid.z; first += 8) {
            wide block[8];
            FOR_EIGHT(line)
                block[line] = load8(charges + ROW_OR_LAST(line, odd) * grid.row + first);
            transpose8(block);
            FOR_EIGHT(n)
                if (first + n < grid.z)
                    PART(tile[first + n], odd) = block[n];
        }
        for (uint line = 0; line < 8; line++) /* what was spread past the end of a row belongs at its start */
            UNROLL for (uint z = 0; z < ORDER - 1; z++)
                ((TILED float *)&PART(tile[z], odd))[line] += charges[ROW_OR_LAST(line, odd) * grid.row + grid.z + z];
    }
}

/* Split each line's spectrum into those of its two rows. They come out doubled, which `unscales` undo. */
INLINE void store_spectra(const Rows *rows, GridShape grid, FftPlan plan, global Complex *spectrum)
{
    for (uint column = 0; column < plan.depth; column++) {
        wide blocks[2][2][8]; /* by the row's parity, and by real and imaginary part */
        FOR_EIGHT(n) {
            bool is_frequency = 8 * column + n < rows->frequencies;
            int2 places = rows->places[is_frequency ? 8 * column + n : 0];
            Complex up = rows->lines.tile[places.x], down = rows->lines.tile[places.y];
            blocks[0][0][n] = is_frequency ? up.x + down.x : 0, blocks[0][1][n] = is_frequency ? up.y - down.y : 0;
            blocks[1][0][n] = is_frequency ? up.y + down.y : 0, blocks[1][1][n] = is_frequency ? down.x - up.x : 0;
        }
        FOR_PARITY(odd) {
            transpose8(blocks[odd][0]), transpose8(blocks[odd][1]);
            FOR_EIGHT(line)
                if (2 * line + odd < rows->count)
                    spectrum[(2 * line + odd) * plan.depth + column] =
                        COMPLEX(blocks[odd][0][line], blocks[odd][1][line]);
        }
    }
}

/* This joins them too. Their real and imaginary parts are swapped by now. */
INLINE void load_spectra(const Rows *rows, GridShape grid, FftPlan plan, global const Complex *spectrum)
{
    for (uint column = 0; column < plan.depth; column++) {
        wide blocks[2][2][8];
        FOR_PARITY(odd) {
            FOR_EIGHT(line) {
                Complex eight = spectrum[ROW_OR_LAST(line, odd) * plan.depth + column];
                blocks[odd][0][line] = eight.x, blocks[odd][1][line] = eight.y;
            }
            transpose8(blocks[odd][0]), transpose8(blocks[odd][1]);
        }
        for (uint n = 0, k = 8 * column; n < 8 && k < rows->frequencies; n++, k++) {
            bool is_real = k == 0 || 2 * k == grid.z; /* as its own mirror image */
            Complex even = COMPLEX(is_real ? 0 : blocks[0][0][n], blocks[0][1][n]);
            Complex odd = COMPLEX(is_real ? 0 : blocks[1][0][n], blocks[1][1][n]);
            rows->lines.tile[rows->places[k].x] = COMPLEX(odd.y + even.x, even.y - odd.x);
            rows->lines.tile[rows->places[k].y] = COMPLEX(odd.y - even.x, even.y + odd.x);
        }
    }
}

INLINE void join_spectra(const Rows *rows, GridShape grid, FftPlan plan) {} /* `load_spectra` has */

INLINE void store_potential(const Rows *rows, GridShape grid, global float *potential)
{
    FOR_PARITY(odd)
        for (uint first = 0; first < grid.z + ORDER - 1; first += 8) {
            wide block[8];
            FOR_EIGHT(n) {
                uint z = min(first + n, (uint)grid.z + ORDER - 2);
                block[n] = PART(rows->lines.tile[WRAPPED(z, grid.z)], !odd);
            }
            transpose8(block);
            FOR_EIGHT(line)
                if (2 * line + odd < rows->count)
                    *(global wide *)(potential + (2 * line + odd) * grid.row + first) = block[line];
        }
}
