/* The pair loop on a CPU. Sixteen j-atoms are gathered into vectors by loads and transposes, and then meet
 * the 8 i-atoms in turn. */

typedef int Sieve; /* a CPU prunes in private memory */

#define RUN 8 /* clusters in a row that one part takes: neighbours share most of their j-atoms */

INLINE Coefficients look_up(global const Table *row, float16 j_types)
{
    int16 t = as_int16(j_types);
#if WITH_C4
    float16 columns[4] = {(float16)(row[t.s0], row[t.s4], row[t.s8], row[t.sc]),
                          (float16)(row[t.s1], row[t.s5], row[t.s9], row[t.sd]),
                          (float16)(row[t.s2], row[t.s6], row[t.sa], row[t.se]),
                          (float16)(row[t.s3], row[t.s7], row[t.sb], row[t.sf])};
    transpose_blocks(columns);
    return (Coefficients){columns[2], columns[0], columns[1]};
#else
    float16 low = (float16)(row[t.s0], row[t.s1], row[t.s4], row[t.s5], row[t.s8], row[t.s9], row[t.sc], row[t.sd]);
    float16 high = (float16)(row[t.s2], row[t.s3], row[t.s6], row[t.s7], row[t.sa], row[t.sb], row[t.se], row[t.sf]);
    return (Coefficients){0, FIRSTS(low, high), SECONDS(low, high)};
#endif
}

INLINE void add_each_between(const Labels *labels, int16 wanted, int first, int16 second, float16 coulomb,
    float16 lj)
{
    for (uint bits = bits_of(wanted.lo) | bits_of(wanted.hi) << 8; bits; bits &= bits - 1) {
        int n = __builtin_ctz(bits);
        add_between(labels, first, second[n], coulomb[n], lj[n]);
    }
}

#include "cluster.h"

/* Append the skin's entries that are now within the cutoff to the queue, and return its new length. */
INLINE int prune(const Scene *scene, const Cluster *i, global const uint *skin, int count, uint *queue, int length)
{
#define ALONG(axis) (float8)(i->placed[0].axis, i->placed[1].axis, i->placed[2].axis, i->placed[3].axis, \
                             i->placed[4].axis, i->placed[5].axis, i->placed[6].axis, i->placed[7].axis)
    float8 x = ALONG(x), y = ALONG(y), z = ALONG(z);
    for (int k = 0; k < count; k++) {
        float4 j = neighbour(scene, i, skin[k]);
        float8 dx = x - j.x, dy = y - j.y, dz = z - j.z;
        queue[length] = skin[k];
        length += bits_of(dx * dx + dy * dy + dz * dz < PRUNE_SQUARED) != 0;
    }
    return length;
}

INLINE void meet(const Scene *scene, Cluster *i, int lj_atoms, const uint *entries,
    bool masked, int16 masks)
{
    float16 columns[4];
    UNROLL for (int n = 0; n < 4; n++)
        columns[n] = (float16)(neighbour(scene, i, entries[n]), neighbour(scene, i, entries[n + 4]),
                               neighbour(scene, i, entries[n + 8]), neighbour(scene, i, entries[n + 12]));
    transpose_blocks(columns);
#define LJ(n) scene->j.lj[slot_in(entries[n])]
    float16 low = (float16)(LJ(0), LJ(1), LJ(4), LJ(5), LJ(8), LJ(9), LJ(12), LJ(13));
    float16 high = (float16)(LJ(2), LJ(3), LJ(6), LJ(7), LJ(10), LJ(11), LJ(14), LJ(15));
    Neighbours j = {columns[0], columns[1], columns[2], columns[3], FIRSTS(low, high), SECONDS(low, high), masks,
                    0, 0, 0, 0};
    UNROLL for (int n = 0; n < 16; n++)
        j.group[n] = group_at(scene, slot_in(entries[n]));

    for (int a = 0; a < lj_atoms; a++)
        interact(scene, i, a, &j, true, masked);
    for (int a = lj_atoms; a < 8; a++)
        interact(scene, i, a, &j, false, masked);
    if (WITH_SUMS)
        add_neighbours_virial(i, &j);

    float16 rows[4] = {j.force_x, j.force_y, j.force_z, 0};
    transpose_blocks(rows);
    global float4 *forces = scene->j.forces + (size_t)TEAM * scene->j.slots;
    UNROLL for (int n = 0; n < 4; n++) {
        forces[slot_in(entries[n])] += rows[n].lo.lo;
        forces[slot_in(entries[n + 4])] += rows[n].lo.hi;
        forces[slot_in(entries[n + 8])] += rows[n].hi.lo;
        forces[slot_in(entries[n + 12])] += rows[n].hi.hi;
    }
}

INLINE float sum16(float16 values) { return sum8(values.lo + values.hi); }

INLINE void cluster_forces(const Scene *scene, const List *list, int cluster, Row row,
    float *sums)
{
    global const uint *skin = list->entries + row_start(cluster, list->room);
    global const uint *direct = skin + core_start(list->room) - row.masked;
    Cluster i;
    load_cluster(scene, &i, cluster, row);

    /* What is left of the direct entries after whole vectors, then the skin's survivors, then padding. */
    uint queue[SKIN_ROOM + 32];
    int queue_start = (row.masked + row.core) & ~15, length = row.masked + row.core - queue_start;
    for (int k = 0; k < length; k++)
        queue[k] = direct[queue_start + k];
    length = prune(scene, &i, skin, row.skin, queue, length);
    *(unaligned_int16 *)(queue + length) = PADDING;

    for (int start = 0; start < queue_start + length; start += 16) {
        uint entries[16];
        *(unaligned_int16 *)entries = start < queue_start ? *(global const unaligned_int16 *)(direct + start)
                                                          : *(unaligned_int16 *)(queue + start - queue_start);
        if (start < row.masked) {
            int masks[16];
            for (int n = 0; n < 16; n++)
                masks[n] = mask_at(list->masks, cluster, list->room, row, start + n);
            meet(scene, &i, atoms_with_lj(row), entries, true, *(unaligned_int16 *)masks);
        } else
            meet(scene, &i, atoms_with_lj(row), entries, false, 0);
    }

    for (int a = 0; a < 8; a++)
        add_force(scene->i.forces, scene->i.slots, i_slot(cluster, row, a),
            (float3)(sum16(i.force_x[a]), sum16(i.force_y[a]), sum16(i.force_z[a])), scene->tally);
    if (WITH_SUMS) {
        add_cluster_virial(&i);
        for (int n = 0; n < 8; n++)
            sums[n] += sum16(i.sums[n]);
    }
}

INLINE void run_of_clusters(const Scene *scene, const List *list, int first, int end)
{
    float sums[8] = {0};
    for (int cluster = first; cluster < end; cluster++) {
        Row row = list->rows[cluster];
        if (row.masked + row.core + row.skin)
            cluster_forces(scene, list, cluster, row, sums);
    }
    if (WITH_SUMS)
        for (int n = 0; n < 8; n++)
            add_sum(scene->tally, n, sums[n]);
}
