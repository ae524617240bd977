/* The B-splines of Essmann et al. (J. Chem. Phys. 103, 8577, 1995), by which atoms reach the PME grids. */
#include "pme/grid.h"

/* An atom's weights on ORDER points along each axis, from `first` on, and their slopes per grid spacing. */
typedef struct {
    struct {
        pack_int x, y, z;
    } first;
    pack3 weights[ORDER], slopes[ORDER];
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

/* Return a position in grid spacings along each axis. */
INLINE pack3 on_grid(global const Geometry *geometry, GridShape grid, pack3 position)
{
    return applied(geometry->pme_reciprocal, position) * triple(grid.x, grid.y, grid.z);
}

/* For a position on the grid. Whoever needs one axis only gives its coordinate as x, and the rest is never computed. */
INLINE Splines splines_at(GridShape grid, pack3 at)
{
    pack3 below = triple(floor_of(x_of(at)), floor_of(y_of(at)), floor_of(z_of(at))), t = at - below;
    Splines splines;
    splines.first.x = modulo(x_of(below), grid.x), splines.first.y = modulo(y_of(below), grid.y);
    splines.first.z = modulo(z_of(below), grid.z);
    pack3 *w = splines.weights;
    UNROLL for (int k = 0; k < ORDER; k++)
        w[k] = k ? 0.f : 1.f;
    /* de Boor's recursion, in place. The slopes are differences of the weights one order down. */
    UNROLL for (int order = 2; order <= ORDER; order++)
        UNROLL for (int k = ORDER - 1; k >= 0; k--)
            if (k < order) {
                pack3 before = k ? w[k - 1] : 0, share = t + (float)(order - 1 - k);
                splines.slopes[k] = before - w[k];
                w[k] = (k == order - 1 ? share * before
                        : k == 0       ? ((float)order - share) * w[k]
                                       : share * before + ((float)order - share) * w[k]) * (1.f / (order - 1));
            }
    return splines;
}

#define INVERSE_ROOT_6 0.40824829f /* C6_ROOT is of 6 C6 */

/* Return an atom's force from the gradient, per grid spacing, of one layer's potential. */
INLINE pack3 force_from(global const Geometry *geometry, GridShape grid, int layer, pack source, pack3 gradient)
{
    pack strength = IS_DISPERSION(layer) ? INVERSE_ROOT_6 * source : source;
    pack3 pull = gradient * triple(grid.x, grid.y, grid.z) * thrice(-strength);
    global const float4 *axes = geometry->pme_reciprocal;
    return thrice(x_of(pull)) * for_all(axes[0].xyz) + thrice(y_of(pull)) * for_all(axes[1].xyz) +
           thrice(z_of(pull)) * for_all(axes[2].xyz);
}
