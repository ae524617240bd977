/* Where forces, energies and warnings add up. Nothing here depends on the order in which work-items run.
 *
 * A GPU adds forces in 64-bit fixed point, as three planes of one number a slot. A CPU gives each of its
 * PARTS work-items a float4 array of its own. */
#include "vendor.h"

#define FIXED_PER_UNIT 0x1p24f
/* In kJ/mol/nm. A sum has room for 256 contributions of this size, and no arrangement of atoms gives that
 * many without one that is larger, and so is caught. */
#define LARGEST_FORCE 0x1p31f

enum { SUM_LJ, SUM_COULOMB, SUM_VIRIAL, SUM_LJ_14 = 8, SUM_COULOMB_14, SUM_BONDED, SUM_COUNT = 16 };
#define TALLY_COPIES 16 /* so that teams seldom wait for one address */

/* What became of a zone's atoms. */
typedef struct {
    uint moved;    /* the bits of the largest squared distance from an anchor */
    uint unusable; /* counted from the end, the first atom with a coordinate out of range */
    uint crowded;  /* the atoms in a cell that held too many to sort */
    uint unused;
} ZoneStatus;

/* What became of a pair list. */
typedef struct {
    uint masked, core; /* the room that a row needed, if it had too little */
    uint clash;        /* a force or an energy was out of range */
    uint bulk;         /* the magnitudes of the large contributions to the sums, in units of BULK */
} ListStatus;

typedef struct {
    ListStatus status;
    long sums[TALLY_COPIES][SUM_COUNT];
} Tally;

INLINE long to_fixed(float value) { return (long)rint(value * FIXED_PER_UNIT); }

/* A sum would wrap at 2^39. The contributions under BULK are fewer than 2^22, so they fill half of that at
 * most; the others, which are rare, are counted against the other half. */
#define BULK 0x1p16f

INLINE bool has_room(global Tally *tally, float size)
{
    if (!(size < 16 * LARGEST_FORCE))
        return false;
    uint bulk = (uint)(size * (1 / BULK)) + 1;
    return atomic_add(&tally->status.bulk, bulk) + bulk < 1 << 22;
}

INLINE void add_sum(global Tally *tally, int which, float value)
{
    long fixed = to_fixed(value);
    if (!(fabs(value) < BULK) && !has_room(tally, fabs(value)))
        atomic_or(&tally->status.clash, 1);
    else if (value != 0)
        add_atomically(&tally->sums[TEAM % TALLY_COPIES][which], 0, &fixed, 1);
}

/* Move the first 8 or 16 of the lanes' sums to the tally. */
INLINE void add_sums(global Tally *tally, local Scratch *scratch, float *sums, int count)
{
    UNROLL for (int first = 0; first < SUM_COUNT; first += 8)
        if (first < count) {
            float *eight = sums + first;
            team_sum(scratch, eight);
            FOR_SUMS(n)
                add_sum(tally, first + n, SUM(eight, n));
            UNROLL for (int n = 0; n < 8; n++)
                eight[n] = 0;
        }
}

/* Add r ⊗ f to a virial, in the order xx, yy, zz, xy, xz, yz. The whole sum is symmetric. */
#define ADD_VIRIAL(w, rx, ry, rz, fx, fy, fz) \
    ((w)[0] += (rx) * (fx), (w)[1] += (ry) * (fy), (w)[2] += (rz) * (fz), \
     (w)[3] += (rx) * (fy), (w)[4] += (rx) * (fz), (w)[5] += (ry) * (fz))

INLINE float size_of(float3 force) { return fabs(force.x) + fabs(force.y) + fabs(force.z); }

#if KERNELS_CPU
typedef float4 Accumulator;

INLINE void add_force(global Accumulator *forces, int slots, int slot, float3 force, global Tally *tally)
{
    forces[(size_t)TEAM * slots + slot] += (float4)(force, 0);
}

INLINE float3 read_force(global const Accumulator *forces, int slots, int slot)
{
    float4 sum = 0;
    for (size_t part = 0; part < PARTS; part++)
        sum += forces[part * slots + slot];
    return sum.xyz;
}

INLINE void clear_force(global Accumulator *forces, int slots, int slot)
{
    for (size_t part = 0; part < PARTS; part++)
        forces[part * slots + slot] = 0;
}
#else
typedef long Accumulator;

/* A force out of range raises the flag and is cut down, keeping its direction where it has one. */
INLINE void add_force(global Accumulator *forces, int slots, int slot, float3 force, global Tally *tally)
{
    float size = size_of(force);
    if (size == 0)
        return;
    if (!(size < LARGEST_FORCE)) {
        atomic_or(&tally->status.clash, 1);
        force = size < 0x1p120f ? force * native_divide(LARGEST_FORCE, size) : (float3)(LARGEST_FORCE, 0, 0);
    }
    long fixed[3] = {to_fixed(force.x), to_fixed(force.y), to_fixed(force.z)};
    add_atomically(forces + slot, slots, fixed, 3);
}

INLINE float3 read_force(global const Accumulator *forces, int slots, int slot)
{
    return (float3)(forces[slot], forces[slot + slots], forces[slot + 2 * slots]) * (1 / FIXED_PER_UNIT);
}

INLINE void clear_force(global Accumulator *forces, int slots, int slot)
{
    forces[slot] = forces[slot + slots] = forces[slot + 2 * slots] = 0;
}
#endif

/* Return one of a tally's sums, and clear it. */
INLINE long take_sum(global Tally *tally, int which)
{
    long sum = 0;
    UNROLL for (int copy = 0; copy < TALLY_COPIES; copy++)
        sum += tally->sums[copy][which];
    UNROLL for (int copy = 0; copy < TALLY_COPIES; copy++)
        tally->sums[copy][which] = 0;
    return sum;
}
