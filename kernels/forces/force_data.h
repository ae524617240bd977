/* What the functions within the pair kernel work on. */
#include "forces/physics.h"
#include "neighbours/pair_list.h"
#include "sums.h"

/* The i-atoms or the j-atoms of a pair list; see engine/atoms.py. */
typedef struct {
    global const long *exact;
    global const int *slot_of;
    global const float4 *xq;
    global const float2 *lj;
    global Accumulator *forces;
    int slots;
} AtomData;

/* The groups between which BY_GROUP sums energies. */
typedef struct {
    global const int *atom_at, *of_atom; /* of_atom[-1] is for fillers */
    global long *matrix;                 /* [count][count][Coulomb, LJ], upper triangle, in fixed point */
    int count, largest;
    long *added; /* the sizes of all that this lane has added to the matrix, in kJ/mol, up to LARGEST_SUM */
} EnergyGroups;

typedef struct {
    global const Geometry *geometry;
    AtomData i, j;
    global const Table *table;
    global Sums *sums;
    global const float *named_parameters; /* indexed by PARAMETER_ and the name in capitals */
    EnergyGroups groups;
    int wanted_sums;
} ForceData;

/* What the pair kernel adds up beside the forces: a member of `WantedSums` in engine/forces/term.py. A fused launch may hold
 * that kernel twice, so there it is a field, which becomes a constant once the functions have been inlined. */
#if FUSED
#define WANTED_SUMS data->wanted_sums
#elif !defined(WANTED_SUMS)
#define WANTED_SUMS 0
#endif
#define WITH_SUMS (WANTED_SUMS > 0)
#define WITH_ENERGIES (WANTED_SUMS > 1)

INLINE int group_at(const ForceData *data, int slot)
{
    return BY_GROUP ? data->groups.of_atom[data->groups.atom_at[slot]] : 0;
}

INLINE void add_between(const EnergyGroups *groups, int first, int second, float coulomb, float lj)
{
    long fixed[2] = {to_fixed(coulomb), to_fixed(lj)};
    global long *entry = groups->matrix + 2 * ((size_t)min(first, second) * groups->count + max(first, second));
    if (coulomb != 0 || lj != 0) {
        float size = fabs(coulomb) + fabs(lj);
        *groups->added = min(*groups->added + (size < LARGEST_SUM ? (long)size : LARGEST_SUM), LARGEST_SUM);
        add_atomically(entry, 1, fixed, 2);
    }
}

/* Count what this lane has added to the matrix against the limit of a sum, so that no entry can wrap unseen. */
INLINE void check_added(const EnergyGroups *groups, global Sums *sums)
{
    if (BY_GROUP && *groups->added >= LARGE && !has_room(sums, *groups->added))
        atomic_or(&sums->out_of_range, 1);
}

/* The same, for each of the j-atoms that is wanted. */
INLINE void add_each_between(const EnergyGroups *groups, integer wanted, int first, integer second, real coulomb,
    real lj)
{
#if KERNELS_CPU
    for (uint bits = bits_of(wanted.lo) | bits_of(wanted.hi) << 8; bits; bits &= bits - 1) {
        int n = __builtin_ctz(bits);
        add_between(groups, first, second[n], coulomb[n], lj[n]);
    }
#else
    if (wanted)
        add_between(groups, first, second, coulomb, lj);
#endif
}
