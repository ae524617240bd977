/* What the probes share. A *probe* is a trial position of an atom, or a point at which the field is wanted. It sees the
 * sorted atoms and the mesh's potential as the last evaluation has left them. */
#define WANTED_SUMS 2 /* so that the pair potentials give energies */
#include "conversions.h"
#include "forces/cluster.h"
#include "forces/exclusions.h"
#include "neighbours/columns.h"
#include "pme/splines.h"

/* A probe's work is dealt out in turn to the lanes of its teams, so that a few probes still fill a GPU. */
typedef struct {
    int next, lanes; /* this lane's first item of the next loop; how many lanes there are, a power of 2 */
} Deal;

INLINE Deal deal_of(int team, int team_bits)
{
    return (Deal){(team & ((1 << team_bits) - 1)) * LANES + LANE, LANES << team_bits};
}

INLINE int first_dealt(Deal *deal, int count)
{
    int first = deal->next;
    deal->next = (first - count) & (deal->lanes - 1);
    return first;
}

#define FOR_DEALT(item, deal, count) ROLLED for (int item = first_dealt(deal, count); item < (count); item += (deal)->lanes)

/* A probe, and the sorted atoms around it. */
typedef struct {
    float3 x; /* in the frame of xq */
    ClusterBounds bounds;
    float radius; /* within which the last search saw all that are now within the cutoff */
    Cells grid;
    global const int *cell_starts;
    global const float4 *xq;
} Surroundings;

INLINE Surroundings surroundings_of(long3 exact, Cells grid, global const int *cell_starts, global const float4 *xq,
    float list_radius)
{
    global const Geometry *geometry = grid.geometry;
    float3 sorted = in_brick(geometry, exact), brick = brick_of(geometry), held = clamp(sorted + brick / 2, (float3)0, brick);
    /* A list allows for two atoms that have moved, and a probe needs one. The factor covers the box's strain. */
    float radius = list_radius - 0.9f * allowed_move(geometry, list_radius);
    return (Surroundings){place(geometry, exact, (float4)(sorted, 0)).x, {held, held}, radius, grid, cell_starts, xq};
}

#define SLICES (KERNELS_CPU ? 1 : 8) /* so many lanes share a column, and read neighbouring slots */

/* Run `statement` for the dealt share of the atoms within the cutoff, with their `slot`, their `charge`, and the vector
 * `d` from them to the probe. */
#define FOR_NEIGHBOURS(around, deal, statement) \
    FOR_IMAGES((around).grid.geometry, (around).bounds, (around).radius, { \
        int4 columns = columns_near(&(around).grid, &(around).bounds, shift, (around).radius); \
        float3 seen = (around).x - (around).grid.geometry->shifts[code].xyz; \
        seen -= (around).grid.geometry->remainders[code].xyz; \
        FOR_DEALT(item, deal, columns.z * columns.w * SLICES) { \
            int2 column = columns.xy + (int2)(item / SLICES / columns.w, item / SLICES % columns.w); \
            int2 range = slots_near(&(around).grid, (around).cell_starts, &(around).bounds, column, shift, \
                (around).radius * (around).radius); \
            ROLLED for (int slot = range.x + item % SLICES; slot < range.y; slot += SLICES) { \
                float charge = (around).xq[slot].w; \
                float3 d = seen - (around).xq[slot].xyz; \
                if (dot3(d, d) < CUTOFF_SQUARED) \
                    statement; \
            } \
        } \
    })

/* Neighbours wait here until there is a `real` of them. Their x, y and z are the vector to the probe. */
typedef struct {
    Neighbours j;
    real weight; /* 0 where there is none */
    int count;
} Batch;

/* Add a neighbour, and say whether the batch is now full. */
INLINE bool fills(Batch *batch, float3 d, float charge, float2 lj, float weight)
{
    int n = batch->count++;
    ELEMENT(batch->j.x, n) = d.x, ELEMENT(batch->j.y, n) = d.y, ELEMENT(batch->j.z, n) = d.z;
    ELEMENT(batch->j.lj_first, n) = lj.x, ELEMENT(batch->j.lj_second, n) = lj.y;
    ELEMENT(batch->j.charge, n) = charge, ELEMENT(batch->weight, n) = weight;
    return REAL_WIDTH == 1 || batch->count == REAL_WIDTH;
}

INLINE real squared_distances(const Batch *batch)
{
    return batch->j.x * batch->j.x + batch->j.y * batch->j.y + batch->j.z * batch->j.z;
}

/* Return one plane's part of the potential at a point, in w, and of its gradient per grid spacing. */
INLINE float4 from_plane(GridShape grid, const Splines *splines, int x, global const float *potential)
{
    float3 sums = 0; /* the value, and the slopes along y and z */
    UNROLL for (int y = 0; y < ORDER; y++) {
        global const float *row = potential + splines->first.z +
            row_at(grid, WRAPPED(splines->first.x + x, grid.x), WRAPPED(splines->first.y + y, grid.y));
        float2 along = 0;
        UNROLL for (int z = 0; z < ORDER; z++)
            along += (float2)(splines->weights[z].z, splines->slopes[z].z) * row[z];
        sums += (float3)(splines->weights[y].y, splines->slopes[y].y, splines->weights[y].y) * along.xxy;
    }
    return (float4)(splines->slopes[x].x * sums.x, splines->weights[x].x * sums.yzx);
}
