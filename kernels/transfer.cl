/* Positions in, forces out. */
#include "geometry.h"
#include "sums.h"

#define OUT_OF_RANGE LONG_MIN

/* Return a float64, given by its bits, as an exact position. Integers do it, so no device needs float64. */
INLINE long exact_from_double(ulong bits)
{
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    if (exponent >= COORDINATE_BITS)
        return OUT_OF_RANGE;
    long size = (bits << 11 | 1ul << 63) >> min(23 - exponent, 63) & -(ulong)(exponent >= -40);
    return (long)bits < 0 ? -size : size;
}

INLINE long exact_from_float(float x)
{
    return fabs(x) < (1 << COORDINATE_BITS) ? (long)(x * EXACT_PER_NM) : OUT_OF_RANGE;
}

/* Take in the caller's positions, and measure how far they are from those of the last search.
 *
 * Reads:  given (N × 3, float64 if `doubles`, else float32)
 * Writes: exact, the xyz of placed, status */
TEAM_KERNEL void load_positions(global const Geometry *geometry, global const uint *given, int doubles, int atoms,
    global const float4 *anchors, global const int *slot_of, global const float4 *parameters, global long *exact,
    global float4 *placed, global ZoneStatus *status)
{
    local Scratch scratch;
    float moved = 0;
    FOR_ITEMS(atom, atoms) {
        long x[3];
        bool usable = true;
        UNROLL for (int axis = 0; axis < 3; axis++) {
            x[axis] = doubles ? exact_from_double(((global const ulong *)given)[3 * atom + axis])
                              : exact_from_float(as_float(given[3 * atom + axis]));
            usable &= x[axis] != OUT_OF_RANGE;
        }
        long3 position = (long3)(x[0], x[1], x[2]);
        if (!usable) {
            atomic_max(&status->unusable, atoms - atom);
            position = geometry->origin.xyz;
        }
        store_exact(exact, atom, position);
        float4 here = place(geometry, position, anchors[atom]);
        moved = GREATER(moved, here.w);
        placed[slot_of[atom]] = (float4)(here.xyz, parameters[atom].x);
    }
    team_raise(&scratch, &status->moved, as_uint(moved));
}

/* What the host reads back: this, N × 3 forces, and for shift forces nine rows of moments, a column a team. */
typedef struct {
    ZoneStatus zone, home;
    ListStatus list;
    uint last_clash; /* 1 + an atom whose total force is out of range; it stays until the host clears it */
    uint unused[3];
    long sums[SUM_COUNT];
} Report;

INLINE void report(global ZoneStatus *status, global const ZoneStatus *home_status, global Tally *tally,
    global Report *output)
{
    for (int which = LANE; which < SUM_COUNT; which += LANES)
        output->sums[which] = take_sum(tally, which);
    if (LANE == 0) {
        output->zone = *status, output->list = tally->status;
        if (home_status)
            output->home = *home_status;
        *status = (ZoneStatus){0}, tally->status = (ListStatus){0};
    }
}

/* Put a zone's forces in the caller's order, report on the evaluation, and clear all for the next one.
 *
 * Reads:  nonlocal_forces, mesh_forces and home_status, any of which may be null.
 * Writes: output. The moments are the sums of s ⊗ f, with s the fractional position wrapped into the
 *         caller's box and f the real-space force. */
TEAM_KERNEL void collect_forces(global const Geometry *geometry, int atoms, int slots, int with_moments,
    global const int *atom_at, global const float4 *placed, global Accumulator *forces,
    global Accumulator *nonlocal_forces, global const float4 *mesh_forces, global ZoneStatus *status,
    global const ZoneStatus *home_status, global Tally *tally, global Report *output)
{
    local Scratch scratch;
    global float *total = (global float *)(output + 1), *moments_out = total + 3 * atoms + TEAM;
    float moments[3][8] = {{0}};
    FOR_ITEMS(slot, slots) {
        int atom = atom_at[slot];
        if (atom < 0)
            continue;
        float3 force = read_force(forces, slots, slot);
        if (nonlocal_forces)
            force += read_force(nonlocal_forces, slots, slot);
        if (with_moments) {
            float3 s = apply(geometry->given, placed[slot].xyz);
            float wrapped[3] = {s.x - floor(s.x), s.y - floor(s.y), s.z - floor(s.z)};
            UNROLL for (int axis = 0; axis < 3; axis++) {
                moments[axis][0] += wrapped[axis] * force.x;
                moments[axis][1] += wrapped[axis] * force.y;
                moments[axis][2] += wrapped[axis] * force.z;
            }
        }
        if (mesh_forces)
            force += mesh_forces[atom].xyz;
        total[3 * atom] = force.x, total[3 * atom + 1] = force.y, total[3 * atom + 2] = force.z;
        if (!(size_of(force) < LARGEST_FORCE))
            atomic_max(&output->last_clash, atom + 1);
        clear_force(forces, slots, slot); /* last: a store that meets an unfinished load is slow on a GPU */
        if (nonlocal_forces)
            clear_force(nonlocal_forces, slots, slot);
    }
    UNROLL for (int axis = 0; axis < 3; axis++) {
        team_sum(&scratch, moments[axis]);
        FOR_SUMS(n)
            if (n < 3)
                moments_out[(3 * axis + n) * TEAMS] = SUM(moments[axis], n);
    }
    if (TEAM == 0)
        report(status, home_status, tally, output);
}
