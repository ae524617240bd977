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

/* Each team owns a slab of planes along x, and adds to it what any atom puts there. */
TEAM_KERNEL void spread_charges(global const Geometry *restrict geometry, int slots,
    global const float4 *restrict placed, float charge_scale, global Charge *restrict charges)
{
    int slab = TEAM * POINTS_X / (int)get_num_groups(0), planes = (TEAM + 1) * POINTS_X / (int)get_num_groups(0) - slab;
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
/* A team takes SPREAD_ATOMS slots. First a lane finds each atom's splines; then the lanes lie over one atom's
 * points in y and z, so that their atomics fall into few cache lines. */
TEAM_KERNEL void spread_charges(global const Geometry *restrict geometry, int slots,
    global const float4 *restrict placed, float charge_scale, global Charge *restrict charges)
{
    local float weights[SPREAD_ATOMS][3 * ORDER | 1];
    local int4 corners[SPREAD_ATOMS]; /* w says whether the atom has a charge */
    int slot = TEAM * SPREAD_ATOMS + LANE;
    if (LANE < SPREAD_ATOMS) {
        float4 atom = slot < slots ? placed[slot] : 0;
        Splines splines = splines_at(geometry, atom.w != 0 ? atom.xyz : 0);
        corners[LANE] = (int4)(splines.first, atom.w != 0);
        UNROLL for (int k = 0; k < ORDER; k++) {
            weights[LANE][k] = splines.weights[k].x;
            weights[LANE][ORDER + k] = splines.weights[k].y;
            weights[LANE][2 * ORDER + k] = splines.weights[k].z * (atom.w * charge_scale);
        }
    }
    team_sync();
    for (int point = LANE; point < ORDER * ORDER; point += LANES)
        for (int atom = 0; atom < SPREAD_ATOMS; atom++) {
            int4 corner = corners[atom];
            if (!corner.w)
                continue;
            int y = point / ORDER, z = point % ORDER, row = row_at(0, wrapped(corner.y + y, POINTS_Y)) + corner.z + z;
            float weight = weights[atom][ORDER + y] * weights[atom][2 * ORDER + z];
            UNROLL for (int x = 0; x < ORDER; x++)
                atomic_add(charges + (row_at(wrapped(corner.x + x, POINTS_X), 0) + row),
                    convert_int_rte(weight * weights[atom][x]));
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
TEAM_KERNEL void gather_forces(global const Geometry *restrict geometry, int slots,
    global const float4 *restrict placed, global const int *restrict atom_at, global const float *restrict potential,
    global float4 *restrict mesh_forces)
{
    FOR_ITEMS(slot, slots) {
        float4 atom = placed[slot];
        float3 pull = 0;
        if (atom.w != 0) {
            Splines splines = splines_at(geometry, atom.xyz);
            pull = -atom.w * POINTS * gradient_at(&splines, potential);
        }
        if (atom_at[slot] >= 0)
            mesh_forces[atom_at[slot]] = (float4)(pull.x * geometry->mesh[0].xyz + pull.y * geometry->mesh[1].xyz +
                                                  pull.z * geometry->mesh[2].xyz, 0);
    }
}
