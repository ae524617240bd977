/* The pair loop on a CPU. Sixteen j-atoms are gathered into vectors by loads and transposes, and then meet
 * the 8 i-atoms in turn. */

typedef int Sieve; /* a CPU prunes in private memory */

#define RUN 16 /* clusters in a row that one part takes: neighbours share most of their j-atoms */

INLINE Coefficients look_up(global const Table *row, float16 j_types)
{
    int16 t = TYPE_IN(as_int16(j_types));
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

/* Sixteen entries' atoms, as x, y, z and charge. */
typedef struct {
    float16 columns[4];
    uint places[16]; /* where each lies in an array of float2, in bytes */
} Gathered;

#define AT(array, type, n) (*(global type *)((global char *)(array) + sizeof(type) / 8 * (size_t)j->places[n]))

/* Nearly always the entries share one shift, which can then be added after the transpose. */
INLINE void gather(const Scene *scene, const Cluster *i, int16 entries, Gathered *j)
{
    /* Through memory: otherwise the compiler takes the vector apart again, at three operations an element. */
    *(unaligned_int16 *)j->places = (entries & (1 << SLOT_BITS) - 1) * 8;
    __asm__("" : "+m"(j->places));
#define EACH_FOUR(n, of) (float16)(of(n), of(n + 4), of(n + 8), of(n + 12))
#define PLACED(n) AT(scene->j.placed, const float4, n)
#define SHIFTED(n) shifted(scene, i, PLACED(n), entries[n])
    int16 alike = entries >> SLOT_BITS == entries.s0 >> SLOT_BITS;
    bool one_shift = bits_of(alike.lo & alike.hi) == 255;
    if (one_shift)
        UNROLL for (int n = 0; n < 4; n++)
            j->columns[n] = EACH_FOUR(n, PLACED);
    else
        UNROLL for (int n = 0; n < 4; n++)
            j->columns[n] = EACH_FOUR(n, SHIFTED);
    transpose_blocks(j->columns);
    if (one_shift)
        UNROLL for (int axis = 0; axis < 3; axis++) {
            j->columns[axis] += scene->geometry->shifts[entries.s0 >> SLOT_BITS][axis];
            if (CENTRED)
                j->columns[axis] = j->columns[axis] - i->centre[axis] +
                                   scene->geometry->remainders[entries.s0 >> SLOT_BITS][axis];
        }
}

/* Append the skin's entries that are now within the cutoff to the queue, and return its new length. */
INLINE int prune(const Scene *scene, const Cluster *i, Probe probe, global const uint *skin, int count, size_t ahead,
    uint *queue, int length)
{
    for (int start = 0; start < count; start += 16) {
        int16 listed = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) < count - start;
        int16 entries = listed ? *(global const unaligned_int16 *)(skin + start) : (int16)skin[start];
        fetch_soon(skin + start + ahead);
        Gathered j;
        gather(scene, i, entries, &j);
        int16 near = listed & is_near(&probe, j.columns[0], j.columns[1], j.columns[2]);
        uint low = bits_of(near.lo), high = bits_of(near.hi);
        length += keep(queue + length, low & 15, as_uint4(entries.lo.lo));
        length += keep(queue + length, low >> 4, as_uint4(entries.lo.hi));
        length += keep(queue + length, high & 15, as_uint4(entries.hi.lo));
        length += keep(queue + length, high >> 4, as_uint4(entries.hi.hi));
    }
    return length;
}

INLINE void meet(const Scene *scene, Cluster *i, int lj_atoms, int16 entries, bool masked, int16 masks)
{
    Gathered gathered, *j = &gathered;
    gather(scene, i, entries, j);
#define LJ(n) AT(scene->j.lj, const float2, n)
    float16 low = (float16)(LJ(0), LJ(1), LJ(4), LJ(5), LJ(8), LJ(9), LJ(12), LJ(13));
    float16 high = (float16)(LJ(2), LJ(3), LJ(6), LJ(7), LJ(10), LJ(11), LJ(14), LJ(15));
    Neighbours others = {j->columns[0], j->columns[1], j->columns[2], j->columns[3], FIRSTS(low, high),
                         SECONDS(low, high), masks, 0, 0, 0, 0};
    UNROLL for (int n = 0; n < 16; n++)
        others.group[n] = group_at(scene, j->places[n] / 8);

    for (int a = 0; a < lj_atoms; a++)
        interact(scene, i, a, &others, true, masked);
    for (int a = lj_atoms; a < 8; a++)
        interact(scene, i, a, &others, false, masked);
    if (WITH_SUMS)
        add_neighbours_virial(i, &others);

    float16 rows[4] = {others.force_x, others.force_y, others.force_z, 0};
    transpose_blocks(rows);
    global float4 *forces = scene->j.forces + (size_t)TEAM * scene->j.slots;
    __asm__("" : "+m"(j->places));
    UNROLL for (int n = 0; n < 4; n++) {
        AT(forces, float4, n) += rows[n].lo.lo, AT(forces, float4, n + 4) += rows[n].lo.hi;
        AT(forces, float4, n + 8) += rows[n].hi.lo, AT(forces, float4, n + 12) += rows[n].hi.hi;
    }
}

INLINE float sum16(float16 values) { return sum8(values.lo + values.hi); }

INLINE void cluster_forces(const Scene *scene, const List *list, int cluster, Row row,
    float *sums)
{
    global const uint *skin = list->entries + row_start(cluster, list->room);
    global const uint *direct = skin + core_start(list->room) - row.masked;
    /* Rows are too short for the processor to learn to fetch ahead, so each fetches the next. */
    size_t ahead = row_start((cluster + 1) % RUN ? 1 : (PARTS - 1) * RUN + 1, list->room);
    Cluster i;
    load_cluster(scene, &i, cluster, row);

    /* What is left of the direct entries after whole vectors, then the skin's survivors, then padding. */
    uint queue[SKIN_ROOM + 32];
    int queue_start = (row.masked + row.core) & ~15, length = row.masked + row.core - queue_start;
    for (int k = 0; k < length; k++)
        queue[k] = direct[queue_start + k];
    length = prune(scene, &i, probe_of(&i, scene->i.placed[8 * cluster].xyz), skin, row.skin, ahead, queue, length);
    *(unaligned_int16 *)(queue + length) = PADDING;

    for (int start = 0; start < queue_start + length; start += 16) {
        int16 entries = start < queue_start ? *(global const unaligned_int16 *)(direct + start)
                                            : *(unaligned_int16 *)(queue + start - queue_start);
        fetch_soon(direct + start + ahead);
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
