/* One i-atom against a `real` of j-atoms: the part of the pair loop that every device shares. The including
 * file defines `real`, its integer twin `whole`, INVERSE_ROOT, look_up and add_each_between. */

/* For energies and the virial, positions are counted from one of the cluster's atoms. Little then cancels in the
 * virial, and a shift can have more digits, which would otherwise err alike for every pair across a face. It is
 * the atom nearest the origin, so that a stray one costs the others no digits. */
#define CENTRED (WITH_SUMS || BY_ATOM || BY_GROUP)

/* A cluster's atoms, and what this lane has summed for them. */
typedef struct {
    float4 centre, placed[8];
    float2 lj[8];
    int groups[8];
    real force_x[8], force_y[8], force_z[8];
    real sums[8]; /* SUM_LJ, SUM_COULOMB and the virial */
} Cluster;

typedef struct {
    real x, y, z, charge, lj_first, lj_second;
    whole mask, group;
    real force_x, force_y, force_z;
} Neighbours;

INLINE void load_cluster(const Scene *scene, Cluster *i, int cluster, Row row)
{
    float3 centre = CENTRED ? FAR_AWAY : 0;
    UNROLL for (int a = 0; a < 8; a++) {
        int slot = i_slot(cluster, row, a);
        i->placed[a] = scene->i.placed[slot];
        if (CENTRED && size_of(i->placed[a].xyz) < size_of(centre))
            centre = i->placed[a].xyz;
        i->lj[a] = scene->i.lj[slot], i->groups[a] = group_at(scene, slot);
        i->force_x[a] = i->force_y[a] = i->force_z[a] = i->sums[a] = 0;
    }
    i->centre = (float4)(centre, 0);
    UNROLL for (int a = 0; a < 8; a++)
        i->placed[a] -= i->centre;
}

/* Return an entry's atom, with its charge in w, where the cluster sees it. */
INLINE float4 shifted(const Scene *scene, const Cluster *i, float4 placed, uint entry)
{
    float4 moved = placed + scene->geometry->shifts[entry >> SLOT_BITS];
    if (CENTRED)
        moved = moved - i->centre + scene->geometry->remainders[entry >> SLOT_BITS];
    return KERNELS_CPU ? moved : (float4)(moved.xyz, placed.w);
}

/* The cluster's atoms, in the form in which pruning tests them. About a point in the cluster,
 * |i - j|² = (|i|² - 2 i · j) + |j|² keeps its digits, and takes three operations for each i. */
typedef struct {
    float3 centre;
    float4 atoms[8];
} Probe;

#define PRUNE_SLACK 2e-6f /* more than rounding can add to a sum of squares */

INLINE Probe probe_of(const Cluster *i, float3 first_atom)
{
    Probe probe = {first_atom - i->centre.xyz};
    UNROLL for (int a = 0; a < 8; a++) {
        float3 x = i->placed[a].xyz - probe.centre;
        probe.atoms[a] = (float4)(-2 * x, dot3(x, x) * (1 - PRUNE_SLACK));
    }
    return probe;
}

/* Say whether a position is within the cutoff of an i-atom, generously, so that the pair loop need not round alike. */
INLINE whole is_near(const Probe *probe, real x, real y, real z)
{
    x -= probe->centre.x, y -= probe->centre.y, z -= probe->centre.z;
    real nearest = INFINITY;
    UNROLL for (int a = 0; a < 8; a++) {
        float4 atom = probe->atoms[a];
        real partial = atom.w + atom.x * x + atom.y * y + atom.z * z;
        nearest = a ? LESSER(nearest, partial) : partial;
    }
    return nearest + (x * x + y * y + z * z) * (1 - PRUNE_SLACK) < CUTOFF_SQUARED * 1.00001f;
}

INLINE Interaction dispersion(const Scene *scene, float2 i, const Neighbours *j, real r_squared, real inverse_r)
{
#if LJ_TABLE
    return lennard_jones(look_up(scene->table + TYPE_IN(as_int(i.x)) * LJ_TYPES, j->lj_first), r_squared, inverse_r);
#else
    if (PLAIN_LORENTZ_BERTHELOT)
        return (Interaction){lorentz_berthelot_scale(i, j->lj_first, j->lj_second, inverse_r), 0};
    return lennard_jones(mix_by_rule(i, j->lj_first, j->lj_second), r_squared, inverse_r);
#endif
}

/* The two analyses send their numbers the way that forces go. BY_ATOM has (potential, energy). BY_GROUP has an
 * atom's (Coulomb, LJ) energy with the bulk, which is most pairs; only the rest go to the matrix one by one. */
INLINE void interact(const Scene *scene, Cluster *i, int a, Neighbours *j, bool with_lj, bool masked)
{
    real dx = i->placed[a].x - j->x, dy = i->placed[a].y - j->y, dz = i->placed[a].z - j->z;
    real r_squared = dx * dx + dy * dy + dz * dz, inverse_r = INVERSE_ROOT(r_squared);
    whole counts = r_squared < CUTOFF_SQUARED;
    if (masked)
        counts &= (j->mask & 1 << a) != 0;
#define COUNTED(value) (counts ? (value) : (real)0)
    real charges = i->placed[a].w * j->charge;
    Interaction unit = coulomb(r_squared, inverse_r), lj = {0, 0};
    if (with_lj)
        lj = dispersion(scene, i->lj[a], j, r_squared, inverse_r);
#if BY_GROUP
    real electric = COUNTED(charges * unit.energy), other = COUNTED(lj.energy);
    whole in_bulk = j->group == scene->labels.bulk;
    i->force_x[a] += in_bulk ? electric : (real)0, i->force_y[a] += in_bulk ? other : (real)0;
    if (i->groups[a] == scene->labels.bulk)
        j->force_x += in_bulk ? (real)0 : electric, j->force_y += in_bulk ? (real)0 : other;
    else
        add_each_between(&scene->labels, counts & !in_bulk, i->groups[a], j->group, electric, other);
#elif BY_ATOM
    real potential = COUNTED(unit.energy), share = COUNTED(0.5f * (charges * unit.energy + lj.energy));
    i->force_x[a] += j->charge * potential, i->force_y[a] += share;
    j->force_x += i->placed[a].w * potential, j->force_y += share;
#else
    if (WITH_SUMS)
        i->sums[SUM_COULOMB] += COUNTED(charges * unit.energy);
    if (WITH_SUMS && with_lj)
        i->sums[SUM_LJ] += COUNTED(lj.energy);
    real scale = COUNTED(with_lj ? charges * unit.scale + lj.scale : charges * unit.scale);
    i->force_x[a] += scale * dx, i->force_y[a] += scale * dy, i->force_z[a] += scale * dz;
    j->force_x -= scale * dx, j->force_y -= scale * dy, j->force_z -= scale * dz;
#endif
}

/* The virial is summed atom by atom, not pair by pair. */
INLINE void add_neighbours_virial(Cluster *i, const Neighbours *j)
{
    ADD_VIRIAL(i->sums + SUM_VIRIAL, j->x, j->y, j->z, j->force_x, j->force_y, j->force_z);
}

INLINE void add_cluster_virial(Cluster *i)
{
    UNROLL for (int a = 0; a < 8; a++) {
        float4 r = i->placed[a];
        ADD_VIRIAL(i->sums + SUM_VIRIAL, r.x, r.y, r.z, i->force_x[a], i->force_y[a], i->force_z[a]);
    }
}
