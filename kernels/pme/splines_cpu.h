/* Spreading and gathering on a CPU. A cluster's splines are found as a pack, and each atom then takes the grid with a
 * vector along z. */
#include "pme/splines.h"

#define Z(k) (k < ORDER ? values[k % ORDER][2][n] : 0)
#if ORDER > 4
typedef float8 Column;
#define COLUMN (float8)(Z(0), Z(1), Z(2), Z(3), Z(4), Z(5), Z(6), Z(7))
#else
typedef float4 Column;
#define COLUMN (float4)(Z(0), Z(1), Z(2), Z(3))
#endif
typedef Column __attribute__((aligned(4))) unaligned_column;

#define FOR_ORDER(k) UNROLL for (int k = 0; k < ORDER; k++)
#define FOR_BITS(n, word) for (uint left = (word), n; left && (n = __builtin_ctz(left), true); left &= left - 1)
#define FOR_CLUSTERS(first, slots) for (int first = FIRST_ITEM; first < min(FIRST_ITEM + TEAM_ITEMS, slots); first += 8)

/* A cluster's splines in memory, where each atom's can be read. */
typedef struct {
    float weights[ORDER][4][PACK], slopes[ORDER][4][PACK]; /* by point and axis */
    int planes[ORDER][PACK]; /* where each point's plane starts in a layer, or less than 0 if that is not wanted */
    int rows[ORDER][PACK];   /* and where, in a plane, its first point along z lies */
} __attribute__((aligned(128))) Stencils;

INLINE Column column_of(const float (*values)[4][PACK], int n) { return COLUMN; }

/* Return a cluster's positions on the grid, with fillers at its origin, and what its atoms put on a layer. */
INLINE pack3 cluster_on_grid(global const Geometry *geometry, GridShape grid, MeshAtoms atoms, int first, int layer,
    pack *sources)
{
    float4 eight[PACK];
    UNROLL for (int n = 0; n < PACK; n++)
        eight[n] = source_at(atoms, first + n, layer);
    pack3 x = packed(eight, sources);
    return on_grid(geometry, grid, either(x_of(x) == FAR_AWAY, 0, x));
}

/* The weights along x are multiplied by `scales`. Return which atoms reach the wanted planes, of those held. */
INLINE uint find_stencils(Stencils *stencils, GridShape grid, pack3 at, pack scales, int first_plane, int end_plane)
{
    Splines splines = splines_at(grid, at);
    pack_int reaches = 0;
    FOR_ORDER(k) {
        *(pack3 *)stencils->weights[k] = splines.weights[k] * triple(scales, 1, 1);
        *(pack3 *)stencils->slopes[k] = splines.slopes[k];
        pack_int plane = WRAPPED(splines.first.x + k, grid.x) - grid.first_plane;
        pack_int is_wanted = (plane >= first_plane) & (plane < end_plane);
        *(pack_int *)stencils->planes[k] = is_wanted ? plane * (grid.y * grid.row) : -1;
        *(pack_int *)stencils->rows[k] = WRAPPED(splines.first.y + k, grid.y) * grid.row + splines.first.z;
        reaches |= is_wanted;
    }
    return bits_of(reaches);
}

/* The planes that the device holds are cut into slabs, and each thread spreads on one. */
INLINE int slab_start(GridShape grid, int slab, int slabs) { return (slab * grid.planes + slabs - 1) / slabs; }

/* Set a cluster's bit in the word of each slab that it may reach. */
INLINE void bin_cluster(global const Geometry *geometry, GridShape grid, MeshAtoms atoms, int first, int slabs,
    global uint *words)
{
    pack sources, along = x_of(cluster_on_grid(geometry, grid, atoms, first, 0, &sources));
    float leader = along.s0, slack = 0.01f; /* in case this rounds unlike the splines */
    pack offsets = LJ_PME ? along - leader : sources != 0 ? along - leader : 0;
    int low = floor(leader - max8(-offsets) - slack), span = (int)floor(leader + max8(offsets) + slack) + ORDER - low;
    for (int n = 0, point = modulo(low, grid.x).s0; n < min(span, grid.x); n++, point = WRAPPED(point + 1, grid.x))
        if (holds(grid, point))
            words[(int)((held_plane(grid, point) * slabs + 0.5f) * (1.f / grid.planes))] |= 1u << first / 8 % 32;
}

INLINE void spread_atom(const Stencils *stencils, int n, global Charge *charges)
{
    Column column = column_of(stencils->weights, n), sheet[ORDER];
    size_t rows[ORDER];
    FOR_ORDER(y)
        sheet[y] = stencils->weights[y][1][n] * column, rows[y] = stencils->rows[y][n];
    FOR_ORDER(x)
        if (stencils->planes[x][n] >= 0) {
            global Charge *plane = charges + stencils->planes[x][n];
            float weight = stencils->weights[x][0][n];
            FOR_ORDER(y)
                *(global unaligned_column *)(plane + rows[y]) += weight * sheet[y];
        }
}

/* Add to one slab the charge that the clusters in its bin put there. */
INLINE void spread(int slab, int slabs, global const uint *bins, global const Geometry *geometry, GridShape grid,
    MeshAtoms atoms, int layer, float scale, global Charge *charges)
{
    int first_plane = slab_start(grid, slab, slabs), end_plane = slab_start(grid, slab + 1, slabs);
    for (int team = 0; team * TEAM_ITEMS < atoms.slots; team++)
        FOR_BITS(cluster, bins[team * slabs + slab]) {
            pack sources;
            pack3 at = cluster_on_grid(geometry, grid, atoms, team * TEAM_ITEMS + 8 * cluster, layer, &sources);
            Stencils stencils;
            uint reaching = find_stencils(&stencils, grid, at, scale * sources, first_plane, end_plane);
            FOR_BITS(n, reaching & bits_of(sources != 0))
                spread_atom(&stencils, n, charges + layer_start(grid, layer));
        }
}

/* Return the gradient of the potential at an atom, per grid spacing, and in w the potential. */
INLINE float4 gather_atom(const Stencils *stencils, int n, global const float *potential)
{
    size_t rows[ORDER];
    FOR_ORDER(y)
        rows[y] = stencils->rows[y][n];
    Column along_x = 0, along_y = 0, level = 0;
    FOR_ORDER(x)
        if (!PART_OF_GRID || stencils->planes[x][n] >= 0) {
            global const float *plane = potential + stencils->planes[x][n];
            Column value = 0, slope = 0;
            FOR_ORDER(y) {
                Column row = *(global const unaligned_column *)(plane + rows[y]);
                value += stencils->weights[y][1][n] * row, slope += stencils->slopes[y][1][n] * row;
            }
            along_x += stencils->slopes[x][0][n] * value;
            along_y += stencils->weights[x][0][n] * slope;
            level += stencils->weights[x][0][n] * value;
        }
    Column weights = column_of(stencils->weights, n);
    Column sums[4] = {along_x * weights, along_y * weights, level * column_of(stencils->slopes, n), level * weights};
#if ORDER > 4
#define FOLDED(n) (sums[n].lo + sums[n].hi)
    return four_sums(FOLDED(0), FOLDED(1), FOLDED(2), FOLDED(3));
#else
    return four_sums(sums[0], sums[1], sums[2], sums[3]);
#endif
}

/* Return the forces on a cluster's atoms, and their potentials on each layer. */
INLINE pack3 gather_cluster(global const Geometry *geometry, GridShape grid, MeshAtoms atoms, int first,
    global const float *potential, pack *potentials)
{
    pack3 force = 0;
    for (int layer = 0; layer < LAYERS; layer++) {
        pack sources;
        Stencils stencils;
        pack3 at = cluster_on_grid(geometry, grid, atoms, first, layer, &sources);
        uint reaching = find_stencils(&stencils, grid, at, 1, 0, grid.planes);
        float4 eight[PACK] = {0};
        FOR_BITS(n, potentials ? reaching : reaching & bits_of(sources != 0))
            eight[n] = gather_atom(&stencils, n, potential + layer_start(grid, layer));
        force += force_from(geometry, grid, layer, sources, packed(eight, potentials ? potentials + layer : 0));
    }
    return force;
}
