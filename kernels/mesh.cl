/* The reciprocal sum: a kernel for each stage and, on NVIDIA, one for them all. */
#include "solve.h"
#include "splines.h"

#define GROUP_KERNEL KERNEL_OF(THREADS)
#define SPREAD_KERNEL KERNEL_OF(SPREAD_THREADS)
#define GROUP ((int)get_group_id(0))

SPREAD_KERNEL void spread_charges(global const Geometry *restrict geometry, int slots,
    global const float4 *restrict placed, float charge_scale, global Charge *restrict charges)
{
#if KERNELS_CPU
    if (GROUP) /* the first is idle, as in pairs.h */
        spread(GROUP - 1, TEAMS - 1, geometry, slots, placed, charge_scale, charges);
#else
    local SpreadMemory memory;
    spread(GROUP, SPREAD_THREADS, &memory, geometry, slots, placed, charge_scale, charges);
#endif
}

GROUP_KERNEL void forward_rows(global const Tables *restrict tables, global const Charge *restrict charges,
    global Complex *restrict spectrum)
{
    local RowMemory memory;
    rows_forward(GROUP, &memory, tables, charges, spectrum);
}

GROUP_KERNEL void convolve(global const Geometry *restrict geometry, global const Tables *restrict tables,
    float decay, float unscale, global Complex *restrict spectrum, global float *restrict partials)
{
    local LineMemory memory;
    convolve_lines(GROUP, &memory, geometry, tables, decay, unscale, spectrum, partials);
}

GROUP_KERNEL void inverse_rows(global const Tables *restrict tables, global const Complex *restrict spectrum,
    global float *restrict potential, global Charge *restrict charges)
{
    local RowMemory memory;
    rows_inverse(GROUP, &memory, tables, spectrum, potential, charges);
}

#if !WHOLE_PLANES
GROUP_KERNEL void forward_columns(global const Tables *restrict tables, global Complex *restrict spectrum)
{
    local Complex tile[POINTS_Y * LINES];
    along_y(GROUP, tile, tables, spectrum, false);
}

GROUP_KERNEL void inverse_columns(global const Tables *restrict tables, global Complex *restrict spectrum)
{
    local Complex tile[POINTS_Y * LINES];
    along_y(GROUP, tile, tables, spectrum, true);
}
#endif

TEAM_KERNEL void gather_forces(global const Geometry *restrict geometry, int slots,
    global const float4 *restrict placed, global const int *restrict atom_at, global const float *restrict potential,
    global float4 *restrict mesh_forces)
{
    FOR_ITEMS(slot, slots)
        gather(slot, geometry, placed, atom_at, potential, mesh_forces);
}

#if KERNELS_PTX && WHOLE_PLANES
/* Both counts are zero between launches. */
typedef struct {
    int drawn, unused[31], done;
} Tickets;

/* All five stages in one launch, because on a small system a launch takes the host longer than a stage takes
 * the GPU. OpenCL promises nothing of how work-groups see each other's writes, so this is for PTX alone.
 *
 * Work-groups draw the parts of all stages in order, and wait until the stages before theirs are done. Whoever
 * they wait for holds an earlier ticket and so is running: it cannot deadlock. Of those that spread, only the
 * last `stayers` go on, which leaves the rest of the GPU to the pair kernel. */
GROUP_KERNEL void whole_mesh(global const Geometry *restrict geometry, global const Tables *restrict tables,
    int slots, global const float4 *restrict placed, global const int *restrict atom_at, float charge_scale,
    float decay, float unscale, int stayers, global Charge *charges, global Complex *spectrum,
    global float *potential, global float *partials, global float4 *mesh_forces, global Tickets *tickets)
{
    local union {
        SpreadMemory spreading;
        RowMemory rows;
        LineMemory lines;
    } memory;
    local int drawn;
    int forward = (slots + 31) / 32, lines = forward + POINTS_X;
    int inverse = lines + LINE_PARTS, gathering = inverse + POINTS_X;
    int end = gathering + (slots + THREADS - 1) / THREADS;
    for (;;) {
        if (get_local_id(0) == 0) {
            int next = drawn = atomic_inc(&tickets->drawn);
            if (next >= forward && next < end)
                await_count(&tickets->done, next < lines ? forward : next < inverse ? lines
                                          : next < gathering ? inverse : gathering);
            if (next == end + stayers - 1)
                tickets->drawn = tickets->done = 0;
        }
        group_sync();
        int ticket = drawn, slot = (ticket - gathering) * THREADS + get_local_id(0);
        if (ticket < forward)
            spread(ticket, THREADS, &memory.spreading, geometry, slots, placed, charge_scale, charges);
        else if (ticket < lines)
            rows_forward(ticket - forward, &memory.rows, tables, charges, spectrum);
        else if (ticket < inverse)
            convolve_lines(ticket - lines, &memory.lines, geometry, tables, decay, unscale, spectrum, partials);
        else if (ticket < gathering)
            rows_inverse(ticket - inverse, &memory.rows, tables, spectrum, potential, charges);
        else if (ticket >= end)
            return;
        else if (slot < slots)
            gather(slot, geometry, placed, atom_at, potential, mesh_forces);
        group_sync();
        if (get_local_id(0) == 0 && ticket < gathering)
            raise_count(&tickets->done);
        if (ticket + stayers < forward)
            return;
    }
}
#endif
