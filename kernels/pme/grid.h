/* The PME grids of charge and of potential. Both are [x][y][row]: each row runs on past z points, where it continues
 * at its start, so that splines need not wrap along z. With PART_OF_GRID, a device holds only some of the planes. */
#include "box.h"
#include "packs.h"

$GridShape

/* A GPU spreads with atomics, and so in fixed point, to repeat bit for bit. */
#if KERNELS_CPU
typedef float Charge;
#else
typedef int Charge;
#endif

/* Each buffer has LAYERS grids, one after the other: for the charges, for the roots of the atoms' C6 (LJ-PME), or for
 * both in that order. A float2 holds a number for the charges, and one for the roots. */
#define IS_DISPERSION(layer) (LJ_PME && (layer) == LAYERS - 1)
#define FOR_LAYER(pair, layer) (IS_DISPERSION(layer) ? (pair).y : (pair).x)

/* Return the layer of a part of some stage, which has `parts` for each. */
INLINE int layer_of(int part, int parts) { return LAYERS > 1 && part >= parts; }
INLINE size_t layer_start(GridShape grid, int layer) { return (size_t)layer * grid.planes * grid.y * grid.row; }

#define WRAPPED(point, points) ((point) < (points) ? (point) : (point) - (points))
/* Say whether the device holds a plane, and return its number among those held, or else 0. */
INLINE bool holds(GridShape grid, int x) { return !PART_OF_GRID || (uint)(x - grid.first_plane) < grid.planes; }
INLINE int held_plane(GridShape grid, int x) { return !PART_OF_GRID ? x : holds(grid, x) ? x - grid.first_plane : 0; }

INLINE int row_at(GridShape grid, int x, int y) { return (x * grid.y + y) * grid.row; }

/* Return a whole number, at most a few grids away, modulo the points. An integer division would be slower. */
INLINE pack_int modulo(pack point, int points)
{
    return CONVERTED(pack_int, point - (float)points * floor_of((point + 0.5f) * (1.f / points)));
}
