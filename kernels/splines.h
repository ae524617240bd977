/* Between atoms and the PME grids: spread the charges, and gather the forces. Both go through the atoms in
 * their sorted order, so that neighbours touch the same grid points. */
#include "mesh.h"
#if KERNELS_CPU
#include "vectors.h"
#endif

#define POINTS (float3)(POINTS_X, POINTS_Y, POINTS_Z)

/* An atom's weights on ORDER points along each axis, from `first` on, and their slopes per grid spacing. */
typedef struct {
    int3 first;
    float3 weights[ORDER], slopes[ORDER];
} Splines;

/* Return the grid point at or before a coordinate, given in grid spacings and at most a few boxes away. */
INLINE int point_before(float coordinate, int points)
{
    return (uint)((int)floor(coordinate) + 1024 * points) % points;
}

INLINE Splines splines_at(global const Geometry *geometry, float3 position)
{
    float3 at = apply(geometry->mesh, position) * POINTS;
    float3 t = at - (float3)(floor(at.x), floor(at.y), floor(at.z));
    Splines splines;
    splines.first = (int3)(point_before(at.x, POINTS_X), point_before(at.y, POINTS_Y), point_before(at.z, POINTS_Z));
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

/* Each part is a slab of planes along x, and gets what any atom puts there. */
INLINE void spread(int part, int parts, global const Geometry *geometry, int slots, global const float4 *placed,
    float charge_scale, global Charge *charges)
{
    int slab = part * POINTS_X / parts, planes = (part + 1) * POINTS_X / parts - slab;
    for (int slot = 0; slot < slots; slot++) {
        float4 atom = placed[slot];
        if (atom.w == 0)
            continue;
        /* One plane of slack on each side, in case this rounds unlike the splines. */
        int from_slab = point_before(dot3(geometry->mesh[0].xyz, atom.xyz) * POINTS_X + (ORDER - slab), POINTS_X);
        if (from_slab > planes + ORDER)
            continue;
        Splines splines = splines_at(geometry, atom.xyz);
        float8 column = along_z(splines.weights) * (atom.w * charge_scale), sheet[ORDER];
        int rows[ORDER];
        UNROLL for (int y = 0; y < ORDER; y++) {
            sheet[y] = splines.weights[y].y * column;
            rows[y] = row_at(0, wrapped(splines.first.y + y, POINTS_Y)) + splines.first.z;
        }
        UNROLL for (int x = 0; x < ORDER; x++) {
            int plane = wrapped(splines.first.x + x, POINTS_X);
            if ((uint)(plane - slab) < planes)
                UNROLL for (int y = 0; y < ORDER; y++)
                    *(global unaligned_float8 *)(charges + row_at(plane, 0) + rows[y]) += splines.weights[x].x * sheet[y];
        }
    }
}

/* Return the gradient of the potential at an atom, per grid spacing. */
INLINE float3 gradient_at(const Splines *splines, global const float *potential)
{
    float8 along_x = 0, along_y = 0, level = 0;
    UNROLL for (int x = 0; x < ORDER; x++) {
        global const float *plane = potential + row_at(wrapped(splines->first.x + x, POINTS_X), 0) + splines->first.z;
        float8 value = 0, slope = 0;
        UNROLL for (int y = 0; y < ORDER; y++) {
            float8 row = load8(plane + row_at(0, wrapped(splines->first.y + y, POINTS_Y)));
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
    int tile[TILE_ROOM], low[3], high[3];
    int3 base;
} SpreadMemory;

/* Return the shortest way from one grid point to another. */
INLINE int3 points_between(int3 from, int3 to)
{
    int3 points = (int3)(POINTS_X, POINTS_Y, POINTS_Z), way = to - from;
    return way + (points & (2 * way < -points)) - (points & (2 * way > points));
}

/* Atomics on the grid are the limit, so a work-group first adds up 32 neighbouring slots in a tile of local
 * memory that spans them. A work-item takes one atom's points in one plane. Atoms that lie too far apart for a
 * tile go straight to the grid; sums of integers come out the same either way. */
INLINE void spread(int part, int threads, local SpreadMemory *memory, global const Geometry *geometry, int slots,
    global const float4 *placed, float charge_scale, global Charge *charges)
{
    local int *tile = memory->tile, *low = memory->low, *high = memory->high;
    int item = get_local_id(0), plane = item / 32, slot = 32 * part + item % 32;
    float4 atom = slot < slots ? placed[slot] : 0;
    Splines splines = splines_at(geometry, atom.x != FAR_AWAY ? atom.xyz : 0);
    if (item == 0) /* the first slot of a cluster holds an atom, unless all from there on are fillers */
        memory->base = splines.first;
    if (item < 3)
        low[item] = high[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int3 offset = points_between(memory->base, splines.first);
    if (plane < 3 && atom.w != 0) {
        int along = plane == 0 ? offset.x : plane == 1 ? offset.y : offset.z;
        atomic_min(low + plane, along), atomic_max(high + plane, along);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int3 corner = (int3)(low[0], low[1], low[2]), size = (int3)(high[0], high[1], high[2]) - corner + ORDER;
    int pitch = size.z | 1, rows = size.x * size.y;
    bool tiled = rows * pitch <= TILE_ROOM;
    for (int n = item; n < (tiled ? rows * pitch : 0); n += threads)
        tile[n] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    float weight = 0;
    UNROLL for (int x = 0; x < ORDER; x++)
        weight += splines.weights[x].x * (x == plane ? atom.w * charge_scale : 0); /* an index would leave registers */
    offset -= corner;
    if (weight != 0 && tiled) {
        local int *first = tile + ((offset.x + plane) * size.y + offset.y) * pitch + offset.z;
        UNROLL for (int y = 0; y < ORDER; y++)
            UNROLL for (int z = 0; z < ORDER; z++)
                atomic_add(first + y * pitch + z, convert_int_rte(weight * splines.weights[y].y * splines.weights[z].z));
    } else if (weight != 0)
        UNROLL for (int y = 0; y < ORDER; y++) {
            global int *first = charges + splines.first.z +
                row_at(wrapped(splines.first.x + plane, POINTS_X), wrapped(splines.first.y + y, POINTS_Y));
            UNROLL for (int z = 0; z < ORDER; z++)
                atomic_add(first + z, convert_int_rte(weight * splines.weights[y].y * splines.weights[z].z));
        }
    barrier(CLK_LOCAL_MEM_FENCE);

    /* Each work-item keeps its z and y, and goes through the planes. */
    corner += memory->base + (int3)(POINTS_X, POINTS_Y, POINTS_Z);
    for (int n = item; n < (tiled ? size.y * pitch : 0); n += threads) {
        int y = (int)((n + 0.5f) * native_recip((float)pitch)), x = (uint)corner.x % POINTS_X;
        global int *line = charges + row_at(0, (uint)(corner.y + y) % POINTS_Y) + (uint)(corner.z + n - y * pitch) % POINTS_Z;
        for (int k = 0; k < size.x; k++, x = wrapped(x + 1, POINTS_X))
            if (tile[k * size.y * pitch + n])
                atomic_add(line + row_at(x, 0), tile[k * size.y * pitch + n]);
    }
}

INLINE float3 gradient_at(const Splines *splines, global const float *potential)
{
    float3 gradient = 0;
    UNROLL for (int x = 0; x < ORDER; x++) {
        float3 sheet = 0; /* the value, and its slopes along y and z */
        UNROLL for (int y = 0; y < ORDER; y++) {
            global const float *row = potential + (splines->first.z +
                row_at(wrapped(splines->first.x + x, POINTS_X), wrapped(splines->first.y + y, POINTS_Y)));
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

/* Writes mesh_forces by atom, not by slot, so that they outlast a new sort. */
INLINE void gather(int slot, global const Geometry *geometry, global const float4 *placed, global const int *atom_at,
    global const float *potential, global float4 *mesh_forces)
{
    float4 atom = placed[slot];
    int index = atom_at[slot];
    float3 pull = 0;
    if (atom.w != 0) {
        Splines splines = splines_at(geometry, atom.xyz);
        pull = -atom.w * POINTS * gradient_at(&splines, potential);
    }
    if (index >= 0)
        mesh_forces[index] = (float4)(pull.x * geometry->mesh[0].xyz + pull.y * geometry->mesh[1].xyz +
                                      pull.z * geometry->mesh[2].xyz, 0);
}
