/* The electrostatic potential and field at points. */
#include "probes/probe.h"

#define ON_ATOM_SQUARED 1e-8f /* a point within 0.0001 nm of an atom leaves it out */

INLINE float4 take_field(Batch *batch)
{
    real r_squared = squared_distances(batch);
    Interaction unit = within(COULOMB_CUTOFF_SQUARED, r_squared, coulomb(r_squared, inverse_root_of(r_squared)));
    integer counts = batch->weight > 0;
    real scale = counts ? batch->j.charge * unit.scale : (real)0;
    real potential = counts ? batch->j.charge * unit.energy : (real)0;
    batch->count = 0, batch->weight = 0;
    return (float4)(ADD_UP(scale * batch->j.x), ADD_UP(scale * batch->j.y), ADD_UP(scale * batch->j.z), ADD_UP(potential));
}

/* Find the force on a unit charge at each point, and its energy.
 *
 * Work:    2^team_bits teams for each point.
 * Reads:   question: the points, in float64.
 * Writes:  reply: each team's part of the force, and in w of the energy; NaN for an unusable point. */
TEAM_KERNEL void field_at_points(global const Geometry *geometry, float radius, int4 bins, global const int *cell_map,
    global const int *cell_starts, global const float4 *xq, GridShape grid, global const float *potential,
    int team_bits, global const long *question, global float *reply)
{
    LOCAL(Scratch, scratch);
    long3 exact = given_position(question, TEAM >> team_bits);
    Surroundings around = surroundings_of(is_usable(exact) ? exact : geometry->origin.xyz,
        cells_of(geometry, bins, cell_map), cell_starts, xq, radius);
    Deal deal = deal_of(TEAM, team_bits);
    Batch batch = {0};
    float4 total = is_usable(exact) ? 0 : NAN;
    FOR_NEIGHBOURS(around, &deal, {
        if (dot3(d, d) < ON_ATOM_SQUARED)
            total.w += EWALD_ALPHA > 0 ? charge * exclusion_correction(0, 0).y : 0; /* the mesh still has the atom */
        else if (fills(&batch, d, charge, 0, 1))
            total += take_field(&batch);
    })
    if (batch.count)
        total += take_field(&batch);
    if (EWALD_ALPHA > 0) {
        FOR_DEALT(x, &deal, ORDER) {
            Splines splines = splines_at(grid, on_grid(geometry, grid, around.x));
            float4 part = from_plane(grid, &splines, x, potential);
            total += (float4)(force_from(geometry, grid, 0, 1, part.xyz), part.w);
        }
    }
    float sums[8] = {total.x, total.y, total.z, total.w};
    team_sum(scratch, sums);
    FOR_SUMS(n)
        if (n < 4)
            reply[4 * TEAM + n] = SUM(sums, n);
}
