/* The energy that the mesh gives two atoms, without a transform.
 *
 * The mesh is linear and periodic, so a charge on one grid point gives another the potential G(difference), Green's
 * function. Two atoms' splines then meet through their correlation, which is 2 ORDER - 1 points wide along each axis. */
#include "pme/splines.h"

#define SPAN (2 * ORDER - 1)
#define PLANE_SHARES (KERNELS_CPU ? 1 : SPAN) /* so many lanes share a pair */

INLINE int wrapped_below(int point, int points)
{
    return point + points * ((point < 0) + (point < -points));
}

/* Return a share of the potential at one atom from a unit source at the other. A row of `green` runs on for only
 * ORDER - 1 points, so each is read in two parts. */
INLINE float between_on_mesh(GridShape grid, const Splines *a, const Splines *b, int share, global const float *green)
{
    float3 correlation[SPAN];
    UNROLL for (int n = 0; n < SPAN; n++) {
        correlation[n] = 0;
        UNROLL for (int k = 0; k < ORDER; k++)
            if (n - k >= 0 && n - k < ORDER)
                correlation[n] += a->weights[k] * b->weights[ORDER - 1 - (n - k)];
    }
    int first_x = wrapped_below(a->first.x - b->first.x - (ORDER - 1), grid.x);
    int first_y = wrapped_below(a->first.y - b->first.y - (ORDER - 1), grid.y);
    int first_z = wrapped_below(a->first.z - b->first.z - (ORDER - 1), grid.z);
    int later_z = WRAPPED(first_z + ORDER, grid.z), rows[SPAN];
    UNROLL for (int y = 0, at = first_y; y < SPAN; y++, at = WRAPPED(at + 1, grid.y))
        rows[y] = row_at(grid, 0, at);

    float column[SPAN] = {0}, total = 0;
    ROLLED for (int x = share; x < SPAN; x += PLANE_SHARES) {
        global const float *plane = green + row_at(grid, (first_x + x) % grid.x, 0);
        UNROLL for (int y = 0; y < SPAN; y++) {
            float weight = correlation[x].x * correlation[y].y;
            UNROLL for (int z = 0; z < SPAN; z++)
                column[z] += weight * plane[rows[y] + (z < ORDER ? first_z + z : later_z + z - ORDER)];
        }
    }
    UNROLL for (int z = 0; z < SPAN; z++)
        total += correlation[z].z * column[z];
    return total;
}
