/* The kernels that go between atoms and grids. They take the grid's shape as an argument, so they serve any grid. */
#include "pme/splines.h"

/* Add the atoms' charges to the grid.
 *
 * Work:    on a GPU one work-group for each 32 slots and layer; on a CPU one work-item for each slab, after an
 *          idle one.
 * Reads:   xq, in any periodic image near the origin; under LJ-PME `lj` too.
 * Writes:  adds to `charges`, times `scales`, so several domains may spread before one solve. */
GROUP_KERNEL void spread_charges(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, global const float2 *restrict lj, float2 scales, global Charge *restrict charges)
{
    MeshAtoms atoms = {xq, lj, slots};
#if KERNELS_CPU
    for (int layer = 0; layer < (TEAM ? LAYERS : 0); layer++)
        spread(TEAM - 1, TEAMS - 1, geometry, grid, atoms, layer, scales, charges);
#else
    local SpreadMemory memory;
    spread(TEAM, &memory, geometry, grid, atoms, scales, charges);
#endif
}

/* Interpolate each atom's force from the grid of potential.
 *
 * Work:    one lane for each slot.
 * Writes:  mesh_forces, by atom, in place of what was there. */
TEAM_KERNEL void gather_forces(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, global const float2 *restrict lj, global const int *restrict atom_at,
    global const float *restrict potential, global float4 *restrict mesh_forces)
{
    FOR_ITEMS(slot, slots)
        gather(slot, geometry, grid, (MeshAtoms){xq, lj, slots}, atom_at, potential, mesh_forces);
}

/* For the decompositions: copy the atoms, with the sources of all but one group left out. labels[0] is for fillers. */
TEAM_KERNEL void choose_charges(int slots, global const float4 *xq, global const float2 *lj, global const int *atom_at,
    global const int *labels, int group, global float4 *chosen, global float2 *chosen_lj)
{
    FOR_ITEMS(slot, slots) {
        bool is_chosen = labels[1 + atom_at[slot]] == group;
        chosen[slot] = (float4)(xq[slot].xyz, is_chosen ? xq[slot].w : 0);
        if (LJ_PME)
            chosen_lj[slot] = is_chosen ? lj[slot] : (float2)0;
    }
}

/* Write the potential at each atom: in x that of the charges, and in y that of the roots. */
TEAM_KERNEL void gather_potentials(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, global const int *restrict atom_at, global const float *restrict potential,
    global float2 *restrict potentials)
{
    FOR_ITEMS(slot, slots) {
        if (atom_at[slot] < 0)
            continue;
        Splines splines = splines_at(geometry, grid, xq[slot].xyz);
        float2 sums = 0;
        for (int layer = 0; layer < LAYERS; layer++) {
            float column[ORDER] = {0}, sum = 0;
            UNROLL for (int x = 0; x < ORDER; x++)
                UNROLL for (int y = 0; y < ORDER; y++) {
                    global const float *row = potential + layer_start(grid, layer) + splines.first.z +
                        row_at(grid, wrapped(splines.first.x + x, grid.x), wrapped(splines.first.y + y, grid.y));
                    UNROLL for (int z = 0; z < ORDER; z++)
                        column[z] += splines.weights[x].x * splines.weights[y].y * row[z];
                }
            UNROLL for (int z = 0; z < ORDER; z++)
                sum += splines.weights[z].z * column[z];
            sums += IS_DISPERSION(layer) ? (float2)(0, sum) : (float2)(sum, 0);
        }
        potentials[atom_at[slot]] = sums;
    }
}
