/* Positions in, forces out. */
#include "neighbours/pair_list.h"
#include "sums.h"

$AtomParameters
$LoadStatus
$Report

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

typedef struct {
    long exact[3 * TEAM_ITEMS];
    Scratch scratch;
} LoadMemory;

/* Take in the caller's positions, and measure how far they are from those of the last search.
 *
 * Work:    one lane for each atom.
 * Reads:   given (N × 3, float64 if `doubles`, else float32).
 * Writes:  exact, xq and status. An unusable position is replaced by the origin, so later kernels stay in bounds. */
TEAM_KERNEL void load_positions(global const Geometry *geometry, global const uint *given, int doubles, int atoms,
    global const float4 *x_at_search, global const int *slot_of, global const AtomParameters *parameters,
    global long *exact, global float4 *xq, global LoadStatus *status)
{
    LOCAL(LoadMemory, memory);
    /* `given` may lie in the host's memory, so the lanes read it in order, and all before they use any. */
    long read[3 * TEAM_ITEMS / LANES];
#define FOR_COORDINATES(k, n) \
    _Pragma("unroll 3") for (int k = 0; k < 3 * TEAM_ITEMS / LANES; k++) \
        for (int n = 3 * FIRST_ITEM + k * LANES + LANE; n < 3 * atoms; n = INT_MAX)
    FOR_COORDINATES(k, n)
        read[k] = doubles ? ((global const long *)given)[n] : given[n];
    FOR_COORDINATES(k, n)
        exact[n] = memory->exact[n - 3 * FIRST_ITEM] =
            doubles ? exact_from_double(read[k]) : exact_from_float(as_float((uint)read[k]));
    TEAM_BARRIER(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    float moved = 0;
    FOR_ITEMS(atom, atoms) {
        local const long *x = memory->exact + 3 * (atom - FIRST_ITEM);
        long3 position = (long3)(x[0], x[1], x[2]);
        if (x[0] == OUT_OF_RANGE || x[1] == OUT_OF_RANGE || x[2] == OUT_OF_RANGE) {
            atomic_max(&status->unusable, atoms - atom);
            store_exact(exact, atom, position = geometry->origin.xyz);
        }
        Placed here = place(geometry, position, x_at_search[atom]);
        moved = GREATER(moved, here.moved_squared);
        xq[slot_of[atom]] = (float4)(here.x, parameters[atom].charge);
    }
    /* The bits sort as the floats do. */
    team_raise(&memory->scratch, (global uint *)&status->moved_squared, as_uint(moved));
}

/* The output may lie in the host's memory, where only whole lines travel fast. So a team's forces leave in order. */
typedef struct {
    float forces[3 * TEAM_ITEMS];
    Scratch scratch;
} CollectMemory;

/* Put the forces in the caller's order, report on the evaluation, and clear all sums for the next one.
 *
 * Work:    one lane for each atom. The first team writes the report.
 * Reads:   nonlocal_forces, mesh_forces, mesh_sums and home_status, any of which may be null.
 * Writes:  output: the report, N × 3 forces, and nine rows of moments with a column for each team. The moments, for
 *          shift forces, are the sums of s ⊗ f: s is the fractional position wrapped into the caller's box, and f
 *          the real-space force. Unless `apart` is null, the forces and the moments go there instead. */
TEAM_KERNEL void collect_forces(global const Geometry *geometry, int atoms, int slots, int with_moments, int sum_count,
    float radius, global const int *slot_of, global const float4 *xq, global Accumulator *forces,
    global Accumulator *nonlocal_forces, global const float4 *mesh_forces, global LoadStatus *status,
    global const LoadStatus *home_status, global const Overflow *overflow, global Sums *sums, global Sums *mesh_sums,
    global Report *output, global float *apart)
{
    LOCAL(CollectMemory, memory);
    local Scratch *scratch = &memory->scratch;
    global float *total = apart ? apart : (global float *)(output + 1), *moments_out = total + 3 * atoms + TEAM;
    float moments[3][8] = {{0}};
    FOR_ITEMS(atom, atoms) {
        int slot = slot_of[atom];
        float3 force = read_force(forces, slots, slot);
        if (nonlocal_forces)
            force += read_force(nonlocal_forces, slots, slot);
        if (with_moments) {
            float3 s = apply(geometry->given_reciprocal, xq[slot].xyz);
            float wrapped[3] = {s.x - floor(s.x), s.y - floor(s.y), s.z - floor(s.z)};
            UNROLL for (int axis = 0; axis < 3; axis++) {
                moments[axis][0] += wrapped[axis] * force.x;
                moments[axis][1] += wrapped[axis] * force.y;
                moments[axis][2] += wrapped[axis] * force.z;
            }
        }
        if (mesh_forces)
            force += mesh_forces[atom].xyz;
        local float *own = memory->forces + 3 * (atom - FIRST_ITEM);
        own[0] = force.x, own[1] = force.y, own[2] = force.z;
        if (!(norm1(force) < LARGEST_FORCE))
            output->force_out_of_range = 1;
        clear_force(forces, slots, slot); /* done last, since a GPU is slow to store where a load is unfinished */
        if (nonlocal_forces)
            clear_force(nonlocal_forces, slots, slot);
    }
    team_sync();
    for (int n = LANE; n < 3 * min(TEAM_ITEMS, atoms - FIRST_ITEM); n += LANES)
        total[3 * FIRST_ITEM + n] = memory->forces[n];
    UNROLL for (int axis = 0; axis < 3; axis++) {
        team_sum(scratch, moments[axis]);
        FOR_SUMS(n)
            if (with_moments && n < 3)
                moments_out[(3 * axis + n) * TEAMS] = SUM(moments[axis], n);
    }
    for (int slot = LANE; TEAM == 0 && slot < sum_count; slot += LANES)
        output->sums[slot] = take_sum(sums, slot), output->mesh_sums[slot] = take_sum(mesh_sums, slot);
    if (TEAM == 0 && LANE == 0) {
        output->own = *status, output->home = home_status ? *home_status : *status, output->overflow = *overflow;
        output->allowed_move = allowed_move(geometry, radius);
        output->sum_out_of_range = take_out_of_range(sums) | take_out_of_range(mesh_sums);
        *status = (LoadStatus){0};
    }
}
