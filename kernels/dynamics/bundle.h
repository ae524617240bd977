/* A bundle: the networks of constraints and virtual sites that one work-group of WIDTH work-items moves.
 *
 * The work-items take the bundle's atoms, constraints and sites in turns, always the same ones, and pass their values
 * to each other through global memory, so a network may have any size. That memory must not be `restrict`, which
 * would let a compiler move loads past a barrier. Every work-item must reach each function that takes a bundle. */
#include "dynamics/atoms.h"
#include "sites.h"

$BundleStart
$NetworkAtom
$NetworkConstraint

#define BUNDLE_KERNEL KERNEL_OF(WIDTH)
#define FOR_BUNDLE(n, kind) for (int n = bundle->first.kind + LANE; n < bundle->end.kind; n += WIDTH)
#define FOR_ATOMS(a) FOR_BUNDLE(a, atom)
#define FOR_CONSTRAINTS(c) FOR_BUNDLE(c, constraint)

/* Four sums and a maximum. */
typedef struct {
    float4 sums;
    float most;
} Reduction;

/* Local memory. It has room for the values of each work-item, and then for two rounds of merging eight into one. */
typedef struct {
    float4 sums[WIDTH + WIDTH / 8 + WIDTH / 64];
    float most[WIDTH + WIDTH / 8 + WIDTH / 64];
    float vectors[3 * TURNS * WIDTH + 3]; /* see network_iterates.h */
} OnChip;

typedef struct {
    global const Geometry *geometry;
    global const NetworkAtom *members;
    global const NetworkConstraint *constraints;
    global const Site *sites;
    global const SiteParent *parents;
    global const int *ends;  /* at each atom: twice a constraint's number, and 1 more at its second end */
    global const int *roles; /* of each atom: its rows of `parents` */
    global long *exact;
    global float4 *velocities;
    Atoms atoms;
    local OnChip *on_chip;
    BundleStart first, end;
    global float4 *moves, *changes, *trials, *strides; /* for each atom */
    global float4 *bonds, *impulses, *multipliers;     /* for each constraint */
    global float4 *shares;                             /* for each parent: its part of a site's force */
    int blown_up; /* an atom that this work-item could not move, or -1 */
    bool failed;  /* the same in all work-items */
} Bundle;

/* Take this work-group's bundle, or an empty one if it is idle, and lay out the `work_arrays`. */
INLINE void open_bundle(Bundle *bundle, global const BundleStart *starts, global float4 *work_arrays, bool idle)
{
    BundleStart totals = starts[get_num_groups(0)];
    bundle->first = starts[get_group_id(0)], bundle->end = starts[get_group_id(0) + !idle];
    bundle->moves = work_arrays, bundle->changes = bundle->moves + totals.atom;
    bundle->trials = bundle->changes + totals.atom, bundle->strides = bundle->trials + totals.atom;
    bundle->bonds = bundle->strides + totals.atom, bundle->impulses = bundle->bonds + totals.constraint;
    bundle->multipliers = bundle->impulses + totals.constraint;
    bundle->shares = bundle->multipliers + totals.constraint;
    bundle->blown_up = -1, bundle->failed = false;
}

INLINE void bundle_sync(void)
{
#if WIDTH > 1
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#endif
}

INLINE Reduction merge_reductions(local const OnChip *on_chip, int first, int count, int stride)
{
    Reduction merged = {(float4)0, 0};
    for (int n = first; n < first + count * stride; n += stride)
        merged.sums += on_chip->sums[n], merged.most = GREATER(merged.most, on_chip->most[n]);
    return merged;
}

INLINE void put_reduction(local OnChip *on_chip, int n, Reduction reduction)
{
    on_chip->sums[n] = reduction.sums, on_chip->most[n] = reduction.most;
}

/* Return the reduction over all the work-items, the same bits to each. WIDTH is 1 or a multiple of 64. */
INLINE Reduction reduce_bundle(const Bundle *bundle, Reduction own)
{
#if WIDTH > 1
    local OnChip *on_chip = bundle->on_chip;
    put_reduction(on_chip, LANE, own);
    bundle_sync();
    if (LANE < WIDTH / 8)
        put_reduction(on_chip, WIDTH + LANE, merge_reductions(on_chip, LANE, 8, WIDTH / 8));
    bundle_sync();
    if (LANE < WIDTH / 64)
        put_reduction(on_chip, WIDTH + WIDTH / 8 + LANE, merge_reductions(on_chip, WIDTH + LANE, 8, WIDTH / 64));
    bundle_sync();
    return merge_reductions(on_chip, WIDTH + WIDTH / 8, WIDTH / 64, 1);
#else
    return own;
#endif
}
