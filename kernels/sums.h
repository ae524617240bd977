/* Where forces, energies and the virial add up. No result depends on the order in which work-items run.
 *
 * A GPU adds forces in 64-bit fixed point (Le Grand, Götz and Walker, Comput. Phys. Commun. 184, 374, 2013), as three
 * planes of one number a slot. A CPU gives each of its threads a float4 array of its own. */
#include "teams.h"

#define FIXED_PER_UNIT 0x1p24f
/* In kJ/mol/nm. A sum holds 256 contributions of this size. Atoms cannot be arranged to give that many without
 * giving a larger one, which is caught. */
#define LARGEST_FORCE 0x1p31f

/* The first six slots hold the virial's xx, yy, zz, xy, xz and yz. The host names the others, as SUM_LJ and so on. */
#define SUM_VIRIAL 0
$Sums

INLINE long to_fixed(float value) { return (long)rint(value * FIXED_PER_UNIT); }

/* A total would wrap at 2^39. There are fewer than 2^22 contributions under LARGE, so they fill at most half of
 * that range. Larger ones are rare, and their sizes are added up to see that they fit in the other half. */
#define LARGE 0x1p16f
#define LARGEST_SUM (1l << 38)

INLINE bool has_room(global Sums *sums, float size)
{
    uint units = (uint)(size * (1 / LARGE)) + 1;
    return atomic_add(&sums->large, units) + units < 1 << 22;
}

INLINE bool fits(global Sums *sums, float size) { return size < 16 * LARGEST_FORCE && has_room(sums, size); }

INLINE void add_sum(global Sums *sums, int slot, float value)
{
    long fixed = to_fixed(value);
    if (!(fabs(value) < LARGE) && !fits(sums, fabs(value)))
        atomic_or(&sums->out_of_range, 1);
    else if (value != 0)
        add_atomically(&sums->totals[get_group_id(0) % SUM_COPIES][slot], 0, &fixed, 1);
}

/* Move the first `count` of each lane's partial sums, a multiple of 8, to the totals. */
INLINE void add_sums(global Sums *sums, local Scratch *scratch, float *partial, int count)
{
    UNROLL for (int first = 0; first < MOST_SUMS; first += 8)
        if (first < count) {
            float *eight = partial + first;
            team_sum(scratch, eight);
            FOR_SUMS(n)
                add_sum(sums, first + n, SUM(eight, n));
            UNROLL for (int n = 0; n < 8; n++)
                eight[n] = 0;
        }
}

/* Return one of the totals. Here and in the next two functions, `sums` may be null. */
INLINE long total_of(global const Sums *sums, int slot)
{
    long total = 0;
    if (sums)
        UNROLL for (int copy = 0; copy < SUM_COPIES; copy++)
            total += sums->totals[copy][slot];
    return total;
}

INLINE uint is_out_of_range(global const Sums *sums) { return sums ? sums->out_of_range : 0; }

/* Clear a total and, with the first, the flags. A kernel does this after all its loads, which then overlap. */
INLINE void clear_sum(global Sums *sums, int slot)
{
    if (sums)
        UNROLL for (int copy = 0; copy < SUM_COPIES; copy++)
            sums->totals[copy][slot] = 0;
    if (sums && slot == 0)
        sums->out_of_range = sums->large = 0;
}

/* Add the upper triangle of r ⊗ f to a virial. That is enough where the whole sum is symmetric. */
#define ADD_VIRIAL(w, rx, ry, rz, fx, fy, fz) \
    ((w)[0] += (rx) * (fx), (w)[1] += (ry) * (fy), (w)[2] += (rz) * (fz), \
     (w)[3] += (rx) * (fy), (w)[4] += (rx) * (fz), (w)[5] += (ry) * (fz))

INLINE void add_virial(float *virial, float3 r, float3 f) { ADD_VIRIAL(virial, r.x, r.y, r.z, f.x, f.y, f.z); }

#if KERNELS_CPU
typedef float4 Accumulator;

/* Each thread's accumulators are followed by its marks, in whole cache lines: a byte for each cluster, which is 1 if
 * the thread has added there. forces/threads.cl adds up only those. */
INLINE size_t mark_bytes(int slots) { return 64 * (slots / 512 + 1); }

/* Return the accumulators that a thread gives to `add_force`. */
INLINE global Accumulator *own_forces(global Accumulator *forces, int slots, size_t thread)
{
    return forces + thread * (slots + mark_bytes(slots) / sizeof(Accumulator));
}

INLINE global uchar *marks_of(global Accumulator *own, int slots) { return (global uchar *)(own + slots); }

INLINE void add_force(global Accumulator *forces, int slots, int slot, float3 force, global Sums *sums)
{
    forces[slot] += (float4)(force, 0);
    marks_of(forces, slots)[slot >> 3] = 1;
}

/* These take the threads' total. */
INLINE float3 read_force(global const Accumulator *forces, int slots, int slot) { return forces[slot].xyz; }
INLINE void clear_force(global Accumulator *forces, int slots, int slot) { forces[slot] = 0; }
#else
typedef long Accumulator;

INLINE global Accumulator *own_forces(global Accumulator *forces, int slots, size_t team) { return forces; }

/* A force out of range raises the flag and is cut down, keeping its direction where it has one. */
INLINE void add_force(global Accumulator *forces, int slots, int slot, float3 force, global Sums *sums)
{
    float size = norm1(force);
    if (size == 0)
        return;
    if (!(size < LARGEST_FORCE)) {
        atomic_or(&sums->out_of_range, 1);
        force = size < 0x1p120f ? force * QUOTIENT(LARGEST_FORCE, size) : (float3)(LARGEST_FORCE, 0, 0);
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
