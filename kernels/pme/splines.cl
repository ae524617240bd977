/* The kernels that go between atoms and grids. They take the grid's shape as an argument, so they serve any grid. */
#include "pme/splines.h"

/* Add the atoms' charges to the grid.
 *
 * Work:    on a GPU one work-group for each 32 slots; on a CPU one work-item for each slab, after an idle one.
 * Reads:   xq, in any periodic image near the origin.
 * Writes:  adds to `charges`, in units of 1 / charge_scale, so several domains may spread before one solve. */
GROUP_KERNEL void spread_charges(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, float charge_scale, global Charge *restrict charges)
{
#if KERNELS_CPU
    if (TEAM)
        spread(TEAM - 1, TEAMS - 1, geometry, grid, slots, xq, charge_scale, charges);
#else
    local SpreadMemory memory;
    spread(TEAM, &memory, geometry, grid, slots, xq, charge_scale, charges);
#endif
}

/* Interpolate each atom's force from the grid of potential.
 *
 * Work:    one lane for each slot.
 * Writes:  mesh_forces, by atom, in place of what was there. */
TEAM_KERNEL void gather_forces(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, global const int *restrict atom_at, global const float *restrict potential,
    global float4 *restrict mesh_forces)
{
    FOR_ITEMS(slot, slots)
        gather(slot, geometry, grid, xq, atom_at, potential, mesh_forces);
}

/* For the decompositions: copy xq, with the charges of all but one group left out. labels[0] is for fillers. */
TEAM_KERNEL void choose_charges(int slots, global const float4 *xq, global const int *atom_at,
    global const int *labels, int group, global float4 *chosen)
{
    FOR_ITEMS(slot, slots)
        chosen[slot] = (float4)(xq[slot].xyz, labels[1 + atom_at[slot]] == group ? xq[slot].w : 0);
}

TEAM_KERNEL void gather_potentials(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, global const int *restrict atom_at, global const float *restrict potential,
    global float *restrict potentials)
{
    FOR_ITEMS(slot, slots) {
        if (atom_at[slot] < 0)
            continue;
        Splines splines = splines_at(geometry, grid, xq[slot].xyz);
        float column[ORDER] = {0}, sum = 0;
        UNROLL for (int x = 0; x < ORDER; x++)
            UNROLL for (int y = 0; y < ORDER; y++) {
                global const float *row = potential + splines.first.z +
                    row_at(grid, wrapped(splines.first.x + x, grid.x), wrapped(splines.first.y + y, grid.y));
                UNROLL for (int z = 0; z < ORDER; z++)
                    column[z] += splines.weights[x].x * splines.weights[y].y * row[z];
            }
        UNROLL for (int z = 0; z < ORDER; z++)
            sum += splines.weights[z].z * column[z];
        potentials[atom_at[slot]] = sum;
    }
}
