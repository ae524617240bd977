/* From charges to potential on one PME grid (Darden, York and Pedersen, J. Chem. Phys. 98, 10089, 1993): a kernel for
 * each pass and, on NVIDIA, one for all of PME. The grid's size is compiled in: with the radices as
 * arguments, PME takes a GPU a quarter longer. */
#include "pme/solve.h"

GROUP_KERNEL void forward_rows(global const FftTables *restrict tables, global const Charge *restrict charges,
    global Complex *restrict spectrum)
{
    local RowMemory memory;
    rows_forward(TEAM, &memory, tables, charges, spectrum);
}

/* Transform along x, apply the influence function, and transform back.
 *
 * Work:    one work-group for each LINES lines along x, in each layer.
 * Writes:  the spectrum, in place. Unless `sums` is null, it adds the energy and the virial to them.
 *
 * The three are one kernel so that the lines stay in local memory between them. */
GROUP_KERNEL void convolve(global const Geometry *restrict geometry, global const FftTables *restrict tables,
    float2 decays, float2 unscales, global Complex *restrict spectrum, global Sums *sums, int energy_slot, float share)
{
    local LineMemory memory;
    convolve_lines(TEAM, &memory, geometry, tables, decays, unscales, spectrum, sums, energy_slot, share);
}

GROUP_KERNEL void inverse_rows(global const FftTables *restrict tables, global const Complex *restrict spectrum,
    global float *restrict potential, global Charge *restrict charges)
{
    local RowMemory memory;
    rows_inverse(TEAM, &memory, tables, spectrum, potential, charges);
}

#if !WHOLE_PLANES
GROUP_KERNEL void forward_columns(global const FftTables *restrict tables, global Complex *restrict spectrum)
{
    local Complex tile[POINTS_Y * LINES];
    along_y(TEAM, tile, tables, spectrum, false);
}

GROUP_KERNEL void inverse_columns(global const FftTables *restrict tables, global Complex *restrict spectrum)
{
    local Complex tile[POINTS_Y * LINES];
    along_y(TEAM, tile, tables, spectrum, true);
}
#endif

#if KERNELS_PTX && WHOLE_PLANES
#include "pme/splines.h"
$Tickets

/* Spread, solve and gather in one launch, because on a small system a launch takes the host longer than a stage
 * takes the GPU. OpenCL promises nothing of how work-groups see each other's writes, so this is for PTX alone.
 *
 * Work:    at least one work-group for each 32 slots and layer, and at least `stayers`.
 * Writes:  mesh_forces, and `sums` as `convolve` does.
 * Assumes: both counts in `tickets` are zero, as it leaves them.
 *
 * Work-groups draw numbered tickets for the parts of all stages, and wait until the stages before theirs are done.
 * Whoever they wait for holds an earlier ticket and so is running: it cannot deadlock. Of those that spread, only
 * the last `stayers` go on to later stages, which leaves the rest of the GPU to the pair kernel. */
GROUP_KERNEL void whole_pme(global const Geometry *restrict geometry, global const FftTables *restrict tables,
    int slots, global const float4 *restrict xq, global const float2 *restrict lj, global const int *restrict atom_at,
    float2 scales, float2 decays, float2 unscales, int stayers, global Charge *charges, global Complex *spectrum,
    global float *potential, global Sums *sums, int energy_slot, global float4 *mesh_forces, global Tickets *tickets)
{
    local union {
        SpreadMemory spreading;
        RowMemory rows;
        LineMemory lines;
    } memory;
    local int drawn;
    GridShape grid = {POINTS_X, POINTS_Y, POINTS_Z, ROW};
    MeshAtoms atoms = {xq, lj, slots};
    /* The first ticket of each stage. */
    int forward = LAYERS * ((slots + 31) / 32), lines = forward + LAYERS * POINTS_X;
    int inverse = lines + LAYERS * LINE_PARTS, gathering = inverse + LAYERS * POINTS_X;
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
            spread(ticket, &memory.spreading, geometry, grid, atoms, scales, charges);
        else if (ticket < lines)
            rows_forward(ticket - forward, &memory.rows, tables, charges, spectrum);
        else if (ticket < inverse)
            convolve_lines(ticket - lines, &memory.lines, geometry, tables, decays, unscales, spectrum, sums,
                           energy_slot, 1);
        else if (ticket < gathering)
            rows_inverse(ticket - inverse, &memory.rows, tables, spectrum, potential, charges);
        else if (ticket >= end)
            return;
        else if (slot < slots)
            gather(slot, geometry, grid, atoms, atom_at, potential, mesh_forces);
        group_sync();
        if (get_local_id(0) == 0 && ticket < gathering)
            raise_count(&tickets->done);
        if (ticket + stayers < forward)
            return;
    }
}
#endif
