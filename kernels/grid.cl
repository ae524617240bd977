/* The mesh's charges as a plain [POINTS_X][POINTS_Y][POINTS_Z] grid in e, which domains can add up.
 *
 * Work: a team for each row along z. `per_e` is the value of one elementary charge on the mesh. */
#include "mesh.h"

#if KERNELS_CPU
INLINE Charge as_charge(float value) { return value; }
#else
INLINE Charge as_charge(float value) { return convert_int_rte(value); }
#endif

/* Fold the end of each row onto its start, and leave the mesh empty. */
TEAM_KERNEL void export_charges(global Charge *restrict charges, float per_e, global float *restrict grid)
{
    global Charge *row = charges + row_at(TEAM / POINTS_Y, TEAM % POINTS_Y);
    global float *plain = grid + TEAM * POINTS_Z;
    for (int lap = 0; lap < ROW; lap += POINTS_Z)
        for (int z = LANE; z < min(POINTS_Z, ROW - lap); z += LANES) {
            plain[z] = (lap ? plain[z] : 0) + row[lap + z] * (1 / per_e);
            row[lap + z] = 0;
        }
}

/* Assumes: the mesh is empty. */
TEAM_KERNEL void import_charges(global const float *restrict grid, float per_e, global Charge *restrict charges)
{
    global Charge *row = charges + row_at(TEAM / POINTS_Y, TEAM % POINTS_Y);
    global const float *plain = grid + TEAM * POINTS_Z;
    for (int z = LANE; z < POINTS_Z; z += LANES)
        row[z] = as_charge(plain[z] * per_e);
}
