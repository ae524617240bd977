/* Spreading and gathering on a CPU, with a vector along z. */
#include "pme/splines.h"
#include "vectors.h"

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
        Splines splines = splines_at(grid, on_grid(geometry, grid, atom.xyz));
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
INLINE float3 gradient_at(GridShape grid, const Splines *splines, global const float *potential, int lane)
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
