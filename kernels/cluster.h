/* One i-atom against a `real` of j-atoms: the part of the pair loop that every device shares. The including
 * file defines `real`, its integer twin `whole`, INVERSE_ROOT and look_up. */

/* A cluster's atoms, and what this lane has summed for them. */
typedef struct {
    float4 placed[8];
    float2 lj[8];
    real force_x[8], force_y[8], force_z[8];
    real sums[8]; /* SUM_LJ, SUM_COULOMB and the virial */
} Cluster;

typedef struct {
    real x, y, z, charge, lj_first, lj_second;
    whole mask;
    real force_x, force_y, force_z;
} Neighbours;

INLINE void load_cluster(Cluster *i, int cluster, Row row, global const float4 *placed, global const float2 *lj)
{
    UNROLL for (int a = 0; a < 8; a++) {
        i->placed[a] = placed[i_slot(cluster, row, a)];
        i->lj[a] = lj[i_slot(cluster, row, a)];
        i->force_x[a] = i->force_y[a] = i->force_z[a] = i->sums[a] = 0;
    }
}

INLINE void interact(Cluster *i, int a, Neighbours *j, bool with_lj, bool masked, global const Table *table)
{
    real dx = i->placed[a].x - j->x, dy = i->placed[a].y - j->y, dz = i->placed[a].z - j->z;
    real r_squared = dx * dx + dy * dy + dz * dz, inverse_r = INVERSE_ROOT(r_squared);
    whole counts = r_squared < CUTOFF_SQUARED;
    if (masked)
        counts &= (j->mask & 1 << a) != 0;
    Interaction pair = coulomb(i->placed[a].w * j->charge, r_squared, inverse_r);
    if (with_lj && PLAIN_LORENTZ_BERTHELOT)
        pair.scale += lorentz_berthelot_scale(i->lj[a], j->lj_first, j->lj_second, inverse_r);
    else if (with_lj) {
#if LJ_TABLE /* the first parameter is the atom's type */
        Coefficients coefficients = look_up(table + as_int(i->lj[a].x) * LJ_TYPES, j->lj_first);
#else
        Coefficients coefficients = mix_by_rule(i->lj[a], j->lj_first, j->lj_second);
#endif
        Interaction lj = lennard_jones(coefficients, r_squared, inverse_r);
        pair.scale += lj.scale;
        if (WITH_SUMS)
            i->sums[SUM_LJ] += counts ? lj.energy : (real)0;
    }
    if (WITH_SUMS)
        i->sums[SUM_COULOMB] += counts ? pair.energy : (real)0;
    real scale = counts ? pair.scale : (real)0;
    i->force_x[a] += scale * dx, i->force_y[a] += scale * dy, i->force_z[a] += scale * dz;
    j->force_x -= scale * dx, j->force_y -= scale * dy, j->force_z -= scale * dz;
}

/* The virial is summed atom by atom, not pair by pair, about a point in the cluster so that little cancels. */
INLINE void add_neighbours_virial(Cluster *i, const Neighbours *j, float4 centre)
{
    ADD_VIRIAL(i->sums + SUM_VIRIAL, j->x - centre.x, j->y - centre.y, j->z - centre.z,
        j->force_x, j->force_y, j->force_z);
}

INLINE void add_cluster_virial(Cluster *i, float4 centre)
{
    UNROLL for (int a = 0; a < 8; a++) {
        float4 r = i->placed[a] - centre;
        ADD_VIRIAL(i->sums + SUM_VIRIAL, r.x, r.y, r.z, i->force_x[a], i->force_y[a], i->force_z[a]);
    }
}
