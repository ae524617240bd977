/* The charges as a plain [layer][x][y][z] grid, which domains can add up. A team takes one row along z.
 * `units` are the values on the device's grid of a charge of 1 e, and of a root of 1. */
#include "pme/grid.h"

/* Fold the end of each row onto its start, and leave the device's grid empty. */
TEAM_KERNEL void export_charges(GridShape grid, global Charge *restrict charges, float2 units,
    global float *restrict plain)
{
    float unit = FOR_LAYER(units, layer_of(TEAM, grid.x * grid.y));
    charges += TEAM * grid.row, plain += TEAM * grid.z;
    for (int lap = 0; lap < grid.row; lap += grid.z)
        for (int z = LANE; z < min(grid.z, grid.row - lap); z += LANES) {
            plain[z] = (lap ? plain[z] : 0) + charges[lap + z] * (1 / unit);
            charges[lap + z] = 0;
        }
}

/* Assumes: the device's grid is empty. */
TEAM_KERNEL void import_charges(GridShape grid, global const float *restrict plain, float2 units,
    global Charge *restrict charges)
{
    for (int z = LANE; z < grid.z; z += LANES) {
        float charge = plain[TEAM * grid.z + z] * FOR_LAYER(units, layer_of(TEAM, grid.x * grid.y));
        charges[TEAM * grid.row + z] = KERNELS_CPU ? charge : rint(charge);
    }
}
