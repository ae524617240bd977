/* The kernels that go between atoms and grids. */
#if KERNELS_CPU
#include "pme/splines_cpu.h"
typedef int SpreadMemory;
#else
#include "pme/splines_gpu.h"
#endif

/* Add the atoms' charges to the grid.
 *
 * Work:    on a GPU one work-group for each 2^part_bits slots and layer; on a CPU one work-item for each slab, after an
 *          idle one.
 * Reads:   xq, in any periodic image near the origin; under LJ-PME `lj` too.
 * Writes:  adds to `charges`, times `scales`, so several domains may spread before one solve. */
GROUP_KERNEL void spread_charges(global const Geometry *restrict geometry, GridShape grid, int slots, int part_bits,
    global const float4 *restrict xq, global const float2 *restrict lj, float2 scales, global Charge *restrict charges)
{
    LOCAL(SpreadMemory, memory);
    MeshAtoms atoms = {xq, lj, slots};
#if KERNELS_CPU
    for (int layer = 0; layer < (TEAM < IDLE_TEAMS ? 0 : LAYERS); layer++)
        spread(TEAM - IDLE_TEAMS, TEAMS - IDLE_TEAMS, geometry, grid, atoms, layer, scales, charges);
#else
    spread(TEAM, part_bits, memory, geometry, grid, atoms, scales, charges);
#endif
}

/* Interpolate each atom's force from the grid of potential.
 *
 * Work:    GATHER_LANES lanes for each slot.
 * Writes:  mesh_forces, in place of what was there. They are by atom, so they stay valid through another sort. */
TEAM_KERNEL void gather_forces(global const Geometry *restrict geometry, GridShape grid, int slots,
    global const float4 *restrict xq, global const float2 *restrict lj, global const int *restrict atom_at,
    global const float *restrict potential, global float4 *restrict mesh_forces)
{
    LOCAL(Scratch, scratch);
    FOR_ITEMS(item, (GATHER_LANES * slots + LANES - 1) & -LANES) {
        int slot = min(item / GATHER_LANES, slots - 1), atom = atom_at[slot];
        float3 force = 0;
        for (int layer = 0; layer < LAYERS; layer++) {
            float4 source = source_at((MeshAtoms){xq, lj, slots}, slot, layer);
            if (source.w != 0) {
                Splines splines = splines_at(grid, on_grid(geometry, grid, source.xyz));
                float3 gradient =
                    gradient_at(grid, &splines, potential + layer_start(grid, layer), item % GATHER_LANES);
                force += force_from(geometry, grid, layer, source.w, gradient);
            }
        }
        UNROLL for (int width = 1; width < GATHER_LANES; width *= 2)
            force += (float3)(from_lane_xor(scratch, force.x, width), from_lane_xor(scratch, force.y, width),
                              from_lane_xor(scratch, force.z, width));
        if (atom >= 0 && item == slot * GATHER_LANES)
            mesh_forces[atom] = (float4)(force, 0);
    }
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
        Splines splines = splines_at(grid, on_grid(geometry, grid, xq[slot].xyz));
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
