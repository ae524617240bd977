/* Between atoms and the PME grids: spread the charges, and gather the forces, with the B-splines of Essmann et al.
 * (J. Chem. Phys. 103, 8577, 1995). Both go through the atoms in their sorted order, so that neighbours touch the
 * same grid points. */
#include "pme/grid.h"
#if KERNELS_CPU
#include "vectors.h"
#endif

/* An atom's weights on ORDER points along each axis, from `first` on, and their slopes per grid spacing. */
typedef struct {
    int3 first;
    float3 weights[ORDER], slopes[ORDER];
} Splines;

/* The atoms by slot. `lj` is read only under LJ-PME. */
typedef struct {
    global const float4 *xq;
    global const float2 *lj;
    int slots;
} MeshAtoms;

/* Return an atom's position, with what it puts on a layer in w. */
INLINE float4 source_at(MeshAtoms atoms, int slot, int layer)
{
    float4 atom = atoms.xq[slot];
    if (IS_DISPERSION(layer))
        atom.w = C6_ROOT(atoms.lj[slot].x, atoms.lj[slot].y);
    return atom;
}

INLINE Splines splines_at(global const Geometry *geometry, GridShape grid, float3 position)
{
    float3 at = apply(geometry->pme_reciprocal, position) * (float3)(grid.x, grid.y, grid.z);
    float3 below = (float3)(floor(at.x), floor(at.y), floor(at.z)), t = at - below;
    Splines splines;
    splines.first = (int3)(modulo(below.x, grid.x), modulo(below.y, grid.y), modulo(below.z, grid.z));
    float3 *w = splines.weights;
    UNROLL for (int k = 0; k < ORDER; k++)
        w[k] = k == 0;
    /* de Boor's recursion, in place. The slopes are differences of the weights one order down. */
    UNROLL for (int order = 2; order <= ORDER; order++)
        UNROLL for (int k = ORDER - 1; k >= 0; k--)
            if (k < order) {
                float3 before = k ? w[k - 1] : 0, share = t + (float)(order - 1 - k);
                splines.slopes[k] = before - w[k];
                w[k] = (k == order - 1 ? share * before
                        : k == 0       ? ((float)order - share) * w[k]
                                       : share * before + ((float)order - share) * w[k]) * (1.f / (order - 1));
            }
    return splines;
}

#if KERNELS_CPU
/* Return the z components of ORDER values, and zeros after them. */
INLINE float8 along_z(const float3 *values)
{
#define Z(k) (k < ORDER ? values[k % ORDER].z : 0)
    return (float8)(Z(0), Z(1), Z(2), Z(3), Z(4), Z(5), Z(6), Z(7));
}

/* Each thread owns a slab of planes along x, and adds to it the charge that any atom puts there. */
INLINE void spread(int thread, int threads, global const Geometry *geometry, GridShape grid, MeshAtoms atoms, int layer,
    float2 scales, global Charge *charges)
{
    float charge_scale = FOR_LAYER(scales, layer);
    charges += layer_start(grid, layer);
    int slab = thread * grid.x / threads, planes = (thread + 1) * grid.x / threads - slab;
    for (int slot = 0; slot < atoms.slots; slot++) {
        float4 atom = source_at(atoms, slot, layer);
        if (atom.w == 0)
            continue;
        /* One plane of slack on each side, in case this rounds unlike the splines. */
        float from_slab = floor(dot3(geometry->pme_reciprocal[0].xyz, atom.xyz) * grid.x) + (ORDER - slab);
        if (modulo(from_slab, grid.x) > planes + ORDER)
            continue;
        Splines splines = splines_at(geometry, grid, atom.xyz);
        float8 column = along_z(splines.weights) * (atom.w * charge_scale), sheet[ORDER];
        int rows[ORDER];
        UNROLL for (int y = 0; y < ORDER; y++) {
            sheet[y] = splines.weights[y].y * column;
            rows[y] = row_at(grid, 0, wrapped(splines.first.y + y, grid.y)) + splines.first.z;
        }
        UNROLL for (int x = 0; x < ORDER; x++) {
            int plane = wrapped(splines.first.x + x, grid.x);
            if ((uint)(plane - slab) < planes)
                UNROLL for (int y = 0; y < ORDER; y++)
                    *(global unaligned_float8 *)(charges + row_at(grid, plane, 0) + rows[y]) +=
                        splines.weights[x].x * sheet[y];
        }
    }
}

/* Return the gradient of the potential at an atom, per grid spacing. */
INLINE float3 gradient_at(GridShape grid, const Splines *splines, global const float *potential)
{
    float8 along_x = 0, along_y = 0, level = 0;
    UNROLL for (int x = 0; x < ORDER; x++) {
        global const float *plane =
            potential + row_at(grid, wrapped(splines->first.x + x, grid.x), 0) + splines->first.z;
        float8 value = 0, slope = 0;
        UNROLL for (int y = 0; y < ORDER; y++) {
            float8 row = load8(plane + row_at(grid, 0, wrapped(splines->first.y + y, grid.y)));
            value += splines->weights[y].y * row, slope += splines->slopes[y].y * row;
        }
        along_x += splines->slopes[x].x * value;
        along_y += splines->weights[x].x * slope;
        level += splines->weights[x].x * value;
    }
    float8 weights = along_z(splines->weights);
    return (float3)(sum8(along_x * weights), sum8(along_y * weights), sum8(level * along_z(splines->slopes)));
}
#else
typedef struct {
    int tile[TILE_CAPACITY], low[3], high[3];
    int3 base;
} SpreadMemory;

/* Return the shortest way from one grid point to another. */
INLINE int3 points_between(GridShape grid, int3 from, int3 to)
{
    int3 points = (int3)(grid.x, grid.y, grid.z), way = to - from;
    return way + (points & (2 * way < -points)) - (points & (2 * way > points));
}

/* Each 32 work-items take one plane. It takes several rounds only on a device with small work-groups. */
#define FOR_PLANES(plane, count) \
    UNROLL for (int first = 0, plane = item / 32; first < count; first += THREADS / 32, plane += THREADS / 32) \
        if (plane < count)

/* Atomics on the grid are the limit, so a work-group first adds up 32 neighbouring slots in a tile of local
 * memory that spans them. A work-item takes one atom's points in one plane. Atoms that lie too far apart for a
 * tile go straight to the grid; sums of integers come out the same either way. */
INLINE void spread(int part, local SpreadMemory *memory, global const Geometry *geometry, GridShape grid,
    MeshAtoms atoms, float2 scales, global Charge *charges)
{
    int parts = (atoms.slots + 31) / 32, layer = layer_of(part, parts);
    float charge_scale = FOR_LAYER(scales, layer);
    charges += layer_start(grid, layer);
    local int *tile = memory->tile, *low = memory->low, *high = memory->high;
    int item = get_local_id(0), slot = 32 * (part - layer * parts) + item % 32;
    float4 atom = slot < atoms.slots ? source_at(atoms, slot, layer) : 0;
    Splines splines = splines_at(geometry, grid, atom.x != FAR_AWAY ? atom.xyz : 0);
    if (item == 0) /* the first slot of a cluster holds an atom, unless all from there on are fillers */
        memory->base = splines.first;
    if (item < 3)
        low[item] = high[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int3 offset = points_between(grid, memory->base, splines.first);
    FOR_PLANES(axis, 3) if (atom.w != 0) {
        int along = axis == 0 ? offset.x : axis == 1 ? offset.y : offset.z;
        atomic_min(low + axis, along), atomic_max(high + axis, along);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int3 corner = (int3)(low[0], low[1], low[2]), size = (int3)(high[0], high[1], high[2]) - corner + ORDER;
    int pitch = size.z | 1, rows = size.x * size.y;
    bool tiled = rows * pitch <= TILE_CAPACITY;
    for (int n = item; n < (tiled ? rows * pitch : 0); n += THREADS)
        tile[n] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    offset -= corner;
    FOR_PLANES(plane, ORDER) {
        float weight = 0; /* selected, not indexed, which would move the weights out of registers */
        UNROLL for (int x = 0; x < ORDER; x++)
            weight += splines.weights[x].x * (x == plane ? atom.w * charge_scale : 0);
#define CHARGE_AT(j, k) convert_int_rte(weight * splines.weights[j].y * splines.weights[k].z)
        if (weight != 0 && tiled) {
            local int *first = tile + ((offset.x + plane) * size.y + offset.y) * pitch + offset.z;
            UNROLL for (int y = 0; y < ORDER; y++)
                UNROLL for (int z = 0; z < ORDER; z++)
                    atomic_add(first + y * pitch + z, CHARGE_AT(y, z));
        } else if (weight != 0)
            UNROLL for (int y = 0; y < ORDER; y++) {
                global int *first = charges + splines.first.z +
                    row_at(grid, wrapped(splines.first.x + plane, grid.x), wrapped(splines.first.y + y, grid.y));
                UNROLL for (int z = 0; z < ORDER; z++)
                    atomic_add(first + z, CHARGE_AT(y, z));
            }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    /* Add the tile to the grid. Each work-item keeps its z and y, and goes through the planes. */
    corner += memory->base;
    for (int n = item; n < (tiled ? size.y * pitch : 0); n += THREADS) {
        int y = (int)QUOTIENT(n + 0.5f, (float)pitch), x = modulo(corner.x, grid.x);
        global int *line =
            charges + row_at(grid, 0, modulo(corner.y + y, grid.y)) + modulo(corner.z + n - y * pitch, grid.z);
        for (int k = 0; k < size.x; k++, x = wrapped(x + 1, grid.x))
            if (tile[k * size.y * pitch + n])
                atomic_add(line + row_at(grid, x, 0), tile[k * size.y * pitch + n]);
    }
}

INLINE float3 gradient_at(GridShape grid, const Splines *splines, global const float *potential)
{
    float3 gradient = 0;
    UNROLL for (int x = 0; x < ORDER; x++) {
        float3 sheet = 0; /* the value, and its slopes along y and z */
        UNROLL for (int y = 0; y < ORDER; y++) {
            global const float *row = potential + (splines->first.z +
                row_at(grid, wrapped(splines->first.x + x, grid.x), wrapped(splines->first.y + y, grid.y)));
            float value = 0, slope = 0;
            UNROLL for (int z = 0; z < ORDER; z++)
                value += splines->weights[z].z * row[z], slope += splines->slopes[z].z * row[z];
            sheet += (float3)(splines->weights[y].y, splines->slopes[y].y, splines->weights[y].y) *
                     (float3)(value, value, slope);
        }
        gradient += (float3)(splines->slopes[x].x, splines->weights[x].x, splines->weights[x].x) * sheet;
    }
    return gradient;
}
#endif

#define INVERSE_ROOT_6 0.40824829f /* C6_ROOT is of 6 C6 */

/* The forces are written by atom, not by slot, so that they stay valid if the atoms are sorted again. */
INLINE void gather(int slot, global const Geometry *geometry, GridShape grid, MeshAtoms atoms,
    global const int *atom_at, global const float *potential, global float4 *mesh_forces)
{
    int index = atom_at[slot];
    float3 pull = 0;
    for (int layer = 0; layer < LAYERS; layer++) {
        float4 atom = source_at(atoms, slot, layer);
        if (atom.w != 0) {
            Splines splines = splines_at(geometry, grid, atom.xyz);
            float source = IS_DISPERSION(layer) ? atom.w * INVERSE_ROOT_6 : atom.w;
            float3 gradient = gradient_at(grid, &splines, potential + layer_start(grid, layer));
            pull -= source * (float3)(grid.x, grid.y, grid.z) * gradient;
        }
    }
    if (index >= 0)
        mesh_forces[index] = (float4)(pull.x * geometry->pme_reciprocal[0].xyz +
                                      pull.y * geometry->pme_reciprocal[1].xyz +
                                      pull.z * geometry->pme_reciprocal[2].xyz, 0);
}
