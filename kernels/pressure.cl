/* The pressure, and the barostat that follows it. Each kernel is a single team. */
#include "clock.h"
#include "geometry.h"
#include "random.h"

#define LARGEST_STRETCH 0.005f /* in one go; a system far from its pressure takes several */

/* What the host reads of a measurement. */
typedef struct {
    long sums[SUM_COUNT], motion[4];
    ListStatus status;
    float reciprocal; /* the mesh's energy */
    float virial;     /* -dU/dε summed over the axes, for a strain of the groups' centres of mass */
    uint crowded, unused;
} Stock;

/* Collect and clear what the pair kernel, the mesh and `measure_groups` have added up.
 *
 * uniform: the virial's trace from the tail, the background and the cutoff's impulse, in the unstrained box. */
TEAM_KERNEL void take_stock(global const Clock *clock, global const ZoneStatus *status, global Tally *tally,
    global Tally *motion, global const float *partials, int partial_count, float uniform, global Stock *stock)
{
    local Scratch scratch;
    float sums[8] = {0}; /* the mesh's energy, and the trace */
    for (int which = LANE; which < SUM_COUNT; which += LANES) {
        long sum = stock->sums[which] = take_sum(tally, which);
        if (which >= SUM_VIRIAL && which < SUM_VIRIAL + 3)
            sums[1] += sum * (1 / FIXED_PER_UNIT);
    }
    for (int which = LANE; which < 4; which += LANES) {
        long sum = stock->motion[which] = take_sum(motion, which);
        if (which == INNER_VIRIAL)
            sums[1] -= sum * (1 / FIXED_PER_UNIT);
    }
    for (int n = LANE; n < partial_count; n += LANES) {
        sums[0] += partials[n];
        sums[1] += partials[partial_count + n] + partials[2 * partial_count + n] + partials[3 * partial_count + n];
    }
    team_sum(&scratch, sums);
    float scale = 1 + strain_of(clock);
    FOR_SUMS(n) {
        if (n == 0) {
            stock->reciprocal = SUM(sums, n), stock->status = tally->status, stock->crowded = status->crowded;
            tally->status.bulk = motion->status.bulk = 0;
        }
        if (n == 1)
            stock->virial = SUM(sums, n) + uniform / (scale * scale * scale);
    }
}

/* Stochastic cell rescaling (Bernetti and Bussi, 2020) of ε = ln V, with the groups' mean kinetic energy:
 *
 *     Δε = response (P - pressure) + sqrt(2 kT response / V) ξ,    P = (groups kT + virial / 3) / V
 *
 * A strain outside least .. most has the host plan a new grid. */
TEAM_KERNEL void rescale_box(global const Geometry *geometry, global const ZoneStatus *status,
    global const Tally *tally, global const Stock *stock, long step, long seed, int group_count, float thermal,
    float pressure, float response, float least, float most, global Clock *clock)
{
    if (LANE != 0 || halts_at(clock, step, status, tally))
        return;
    float volume = geometry->mesh[0].w, inner = (group_count * thermal + stock->virial / 3) / volume;
    float change = response * (inner - pressure) + sqrt(2 * thermal * response / volume) * normals(seed, step, -1).x;
    float scale = 1 + strain_of(clock), stretch = clamp(expm1(change / 3), -LARGEST_STRETCH, LARGEST_STRETCH);
    int added = (int)rint(scale * stretch * (1 << STRAIN_BITS));
    clock->strain += added;
    clock->stretch = added / (scale * (1 << STRAIN_BITS));
    if (strain_of(clock) < least || strain_of(clock) > most)
        halt_after(clock, step, HALT_REPLAN);
}

/* Make the geometry that of the strained box. It is always derived from the planned one, so that no rounding
 * builds up, and a checkpoint needs the strain alone. */
TEAM_KERNEL void strain_geometry(global const Clock *clock, global const Geometry *planned,
    global Geometry *geometry)
{
    float strain = strain_of(clock), inverse = -strain / (1 + strain), area = strain * (2 + strain);
    float cubic = area + strain * (1 + area);
    for (int row = LANE; row < 3; row += LANES) {
        long4 edge = planned->box[row];
        geometry->box[row] = edge + (edge >> STRAIN_BITS) * (long)clock->strain +
                             ((edge & ((1l << STRAIN_BITS) - 1)) * (long)clock->strain >> STRAIN_BITS);
        geometry->reciprocal[row] = planned->reciprocal[row] * (float4)((float3)inverse, area) + planned->reciprocal[row];
        geometry->mesh[row] = planned->mesh[row] * (float4)((float3)inverse, cubic) + planned->mesh[row];
        geometry->to_grid[row] = planned->to_grid[row] * inverse + planned->to_grid[row];
        geometry->from_grid[row] = planned->from_grid[row] * strain + planned->from_grid[row];
    }
    for (int code = LANE; code < SHIFTS; code += LANES) {
        float4 before = planned->shifts[code], change = before * strain + planned->remainders[code];
        float4 after = geometry->shifts[code] = before + change;
        geometry->remainders[code] = change - (after - before);
    }
}
