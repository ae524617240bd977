/* The charges as a plain [x][y][z] grid in e, which domains can add up. A team takes one row along z.
 * `per_e` is the value of one elementary charge on the device's grid. */
#include "pme/grid.h"

/* Fold the end of each row onto its start, and leave the device's grid empty. */
TEAM_KERNEL void export_charges(GridShape grid, global Charge *restrict charges, float per_e,
    global float *restrict plain)
{
    charges += TEAM * grid.row, plain += TEAM * grid.z;
    for (int lap = 0; lap < grid.row; lap += grid.z)
        for (int z = LANE; z < min(grid.z, grid.row - lap); z += LANES) {
            plain[z] = (lap ? plain[z] : 0) + charges[lap + z] * (1 / per_e);
            charges[lap + z] = 0;
        }
}

/* Assumes: the device's grid is empty. */
TEAM_KERNEL void import_charges(GridShape grid, global const float *restrict plain, float per_e,
    global Charge *restrict charges)
{
    for (int z = LANE; z < grid.z; z += LANES) {
        float charge = plain[TEAM * grid.z + z] * per_e;
        charges[TEAM * grid.row + z] = KERNELS_CPU ? charge : rint(charge);
    }
}
