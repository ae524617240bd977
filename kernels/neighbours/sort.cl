/* Sort atoms into slots: by column of the cell grid, and along z within a column. Each column is padded with
 * fillers to whole clusters of 8. Four kernels make a counting sort whose outcome does not depend on the order
 * in which the atoms were counted. The counts are left at zero for the next sort. */
#include "neighbours/pair_list.h"

$Arrival
$AtomParameters

/* Return a position in the grid's frame, wrapped into the brick. */
INLINE float3 in_brick(global const Geometry *geometry, long3 exact)
{
    float3 brick = brick_of(geometry), x = apply(geometry->to_grid, place(geometry, exact, 0).x);
    if (geometry->periodic) {
        x -= rint(x.z / brick.z) * geometry->lattice[2].xyz;
        x -= rint(x.y / brick.y) * geometry->lattice[1].xyz;
        x -= rint(x.x / brick.x) * geometry->lattice[0].xyz;
    }
    return x;
}

/* Count each atom into its cell. With `repeat`, x_at_search is taken as it is, to repeat an earlier sort.
 * tickets = (cell, place in the order of arrival). */
TEAM_KERNEL void count_atoms(global const Geometry *geometry, int atoms, int repeat, global const long *exact,
    global float4 *x_at_search, global int2 *tickets, global int *cell_counts, global int *column_counts)
{
    float3 brick = brick_of(geometry), per_nm = geometry->cells_per_nm.xyz;
    int4 cells = geometry->cells;
    FOR_ITEMS(atom, atoms) {
        if (!repeat)
            x_at_search[atom] = (float4)(in_brick(geometry, load_exact(exact, atom)), 0);
        float3 x = x_at_search[atom].xyz + brick / 2;
        int column = cell_at(x.x, per_nm.x, cells.x) * cells.y + cell_at(x.y, per_nm.y, cells.y);
        int cell = column * (cells.z + 1) + cell_at(x.z, per_nm.z, cells.z);
        tickets[atom] = (int2)(cell, atomic_inc(cell_counts + cell));
        atomic_inc(column_counts + column);
    }
}

INLINE int whole_clusters(int atoms) { return (atoms + 7) & ~7; }

/* Find the first slot of every cell, and write the fillers. A team takes one column. A column's extra, last
 * cell is empty and marks the end of its atoms. */
TEAM_KERNEL void scan_cells(global const Geometry *geometry, int slots, global const int *column_counts,
    global int *cell_counts, global int *cell_starts, global int *atom_at, global float4 *xq, global float2 *lj,
    global float *sorted_x)
{
    local Scratch scratch;
    int4 cells = geometry->cells;
    int before = 0, per_lane = cells.z / LANES + 1, mine = 0;
    for (int column = LANE; column < TEAM; column += LANES)
        before += whole_clusters(column_counts[column]);
    int column_start = team_prefix(&scratch, before).y;

    int first = TEAM * (cells.z + 1) + LANE * per_lane, end = min(first + per_lane, (TEAM + 1) * (cells.z + 1));
    for (int cell = first; cell < end; cell++)
        mine += cell_counts[cell];
    int2 sums = team_prefix(&scratch, mine);
    for (int cell = first, start = column_start + sums.x; cell < end; cell++) {
        cell_starts[cell] = start;
        start += cell_counts[cell];
        cell_counts[cell] = 0;
    }

    int fillers_end = TEAM == cells.x * cells.y - 1 ? slots : column_start + whole_clusters(sums.y);
    for (int slot = column_start + sums.y + LANE; slot < fillers_end; slot += LANES) {
        atom_at[slot] = -1;
        xq[slot] = (float4)(FAR_AWAY, FAR_AWAY, FAR_AWAY, 0);
        lj[slot] = 0;
        sorted_x[slot] = sorted_x[slots + slot] = sorted_x[2 * slots + slot] = FAR_AWAY;
    }
}

/* PairList each cell's atoms in their order of arrival. */
TEAM_KERNEL void fill_cells(global const Geometry *geometry, int atoms, global const float4 *x_at_search,
    global const int2 *tickets, global const int *cell_starts, global Arrival *arrivals, global int *column_counts)
{
    FOR_ITEMS(atom, atoms)
        arrivals[cell_starts[tickets[atom].x] + tickets[atom].y] = (Arrival){x_at_search[atom].z, atom};
    for (int column = get_global_id(0); column < geometry->cells.x * geometry->cells.y; column += get_global_size(0))
        column_counts[column] = 0;
}

/* Give each atom the slot of its rank in its cell, by z and then by index, and copy its data there. */
TEAM_KERNEL void rank_atoms(global const Geometry *geometry, int atoms, int slots, global const long *exact,
    global const float4 *x_at_search, global const int2 *tickets, global const int *cell_starts,
    global const Arrival *arrivals, global const AtomParameters *parameters, global int *slot_of, global int *atom_at,
    global float4 *xq, global float2 *lj, global float *sorted_x, global Overflow *overflow)
{
    FOR_ITEMS(atom, atoms) {
        float4 x = x_at_search[atom];
        int2 ticket = tickets[atom];
        int first = cell_starts[ticket.x], end = cell_starts[ticket.x + 1], slot = first;
        if (end - first > FULLEST_CELL) { /* ranking N atoms takes N² tests; the host will refuse the result */
            atomic_max(&overflow->cell, end - first);
            slot += ticket.y;
        } else
            for (int other = first; other < end; other++) {
                float z = arrivals[other].z;
                slot += (z < x.z) | ((z == x.z) & (arrivals[other].atom < atom));
            }
        slot_of[atom] = slot;
        atom_at[slot] = atom;
        xq[slot] = (float4)(place(geometry, load_exact(exact, atom), x).x, parameters[atom].charge);
        lj[slot] = parameters[atom].lj;
        sorted_x[slot] = x.x;
        sorted_x[slots + slot] = x.y;
        sorted_x[2 * slots + slot] = x.z;
    }
}
