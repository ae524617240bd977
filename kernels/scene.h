/* What the kernels that evaluate a pair list can see. */

/* One side of the list. */
typedef struct {
    global const long *exact;
    global const int *slot_of;
    global const float4 *placed;
    global const float2 *lj;
    global Accumulator *forces;
    int slots;
} Side;

/* Groups of atoms, for BY_GROUP. */
typedef struct {
    global const int *atom_at, *of_atom; /* of_atom[-1] is for fillers */
    global long *matrix;                 /* [count][count][Coulomb, LJ], upper triangle, in fixed point */
    int count, bulk;                     /* the bulk is the largest group */
} Labels;

typedef struct {
    global const Geometry *geometry;
    Side i, j;
    global const Table *table;
    global Tally *tally;
    global const float *maps; /* CMAP's */
    Labels labels;
} Scene;

INLINE int group_at(const Scene *scene, int slot)
{
    return BY_GROUP ? scene->labels.of_atom[scene->labels.atom_at[slot]] : 0;
}

INLINE void add_between(const Labels *labels, int first, int second, float coulomb, float lj)
{
    long fixed[2] = {to_fixed(coulomb), to_fixed(lj)};
    global long *entry = labels->matrix + 2 * ((size_t)min(first, second) * labels->count + max(first, second));
    if (coulomb != 0 || lj != 0)
        add_atomically(entry, 1, fixed, 2);
}
