/* The mesh's potential at the atoms, of all charges or of one group's. */
#include "splines.h"

/* Copy the placed atoms, with the charges of all but one group left out. labels[0] is for fillers. */
TEAM_KERNEL void choose_charges(int slots, global const float4 *placed, global const int *atom_at,
    global const int *labels, int group, global float4 *chosen)
{
    FOR_ITEMS(slot, slots)
        chosen[slot] = (float4)(placed[slot].xyz, labels[1 + atom_at[slot]] == group ? placed[slot].w : 0);
}

TEAM_KERNEL void gather_potentials(global const Geometry *restrict geometry, int slots,
    global const float4 *restrict placed, global const int *restrict atom_at, global const float *restrict potential,
    global float *restrict potentials)
{
    FOR_ITEMS(slot, slots) {
        if (atom_at[slot] < 0)
            continue;
        Splines splines = splines_at(geometry, placed[slot].xyz);
        float column[ORDER] = {0}, sum = 0;
        UNROLL for (int x = 0; x < ORDER; x++)
            UNROLL for (int y = 0; y < ORDER; y++) {
                global const float *row = potential + splines.first.z +
                    row_at(wrapped(splines.first.x + x, POINTS_X), wrapped(splines.first.y + y, POINTS_Y));
                UNROLL for (int z = 0; z < ORDER; z++)
                    column[z] += splines.weights[x].x * splines.weights[y].y * row[z];
            }
        UNROLL for (int z = 0; z < ORDER; z++)
            sum += splines.weights[z].z * column[z];
        potentials[atom_at[slot]] = sum;
    }
}
