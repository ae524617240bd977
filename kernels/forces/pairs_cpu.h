/* The pair loop on a CPU. Sixteen j-atoms are gathered into vectors by loads and transposes, and then go
 * through the 8 i-atoms in turn. */
#include "forces/cluster.h"

/* A CPU prunes in private memory. */
typedef struct {
    ClusterAtoms atoms;
    Scratch scratch;
} PairMemory;

#define BLOCK 16 /* clusters in a row that one thread takes, since neighbours share most of their j-atoms */

/* Sixteen entries' atoms, as x, y, z and charge. */
typedef struct {
    float16 columns[4];
    uint offsets[16]; /* where each lies in an array of float2, in bytes */
} Gathered;

#define AT(array, type, n) (*(global type *)((global char *)(array) + sizeof(type) / 8 * (size_t)j->offsets[n]))

/* Nearly always the entries share one shift, which can then be added after the transpose. */
INLINE void gather(const ForceData *data, const Cluster *i, int16 entries, Gathered *j)
{
    /* Force the offsets through memory. Otherwise the compiler extracts each from the vector, in three operations. */
    *(unaligned_int16 *)j->offsets = (entries & (1 << SLOT_BITS) - 1) * 8;
    __asm__("" : "+m"(j->offsets));
#define EACH_FOUR(n, of) (float16)(of(n), of(n + 4), of(n + 8), of(n + 12))
#define XQ(n) AT(data->j.xq, const float4, n)
#define SHIFTED(n) shifted(data, i, XQ(n), entries[n])
    int16 alike = entries >> SLOT_BITS == entries.s0 >> SLOT_BITS;
    bool one_shift = bits_of(alike.lo & alike.hi) == 255;
    if (one_shift)
        UNROLL for (int n = 0; n < 4; n++)
            j->columns[n] = EACH_FOUR(n, XQ);
    else
        UNROLL for (int n = 0; n < 4; n++)
            j->columns[n] = EACH_FOUR(n, SHIFTED);
    transpose_blocks(j->columns);
    if (one_shift)
        UNROLL for (int axis = 0; axis < 3; axis++) {
            j->columns[axis] += data->geometry->shifts[entries.s0 >> SLOT_BITS][axis];
            if (CENTRED)
                j->columns[axis] = j->columns[axis] - i->centre[axis] +
                                   data->geometry->remainders[entries.s0 >> SLOT_BITS][axis];
        }
}

/* Append the skin's entries that are now within the cutoff to `due`, and return its new length. */
INLINE int prune(const ForceData *data, const Cluster *i, global const uint *skin, int count, size_t ahead,
    uint *due, int length)
{
    for (int start = 0; start < count; start += 16) {
        int16 listed = (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) < count - start;
        int16 entries = listed ? *(global const unaligned_int16 *)(skin + start) : (int16)skin[start];
        prefetch_line(skin + start + ahead);
        Gathered j;
        gather(data, i, entries, &j);
        int16 near = listed & is_near(i, j.columns[0], j.columns[1], j.columns[2]);
        uint low = bits_of(near.lo), high = bits_of(near.hi);
        length += compress4(due + length, low & 15, as_uint4(entries.lo.lo));
        length += compress4(due + length, low >> 4, as_uint4(entries.lo.hi));
        length += compress4(due + length, high & 15, as_uint4(entries.hi.lo));
        length += compress4(due + length, high >> 4, as_uint4(entries.hi.hi));
    }
    return length;
}

INLINE void interact_entries(const ForceData *data, Cluster *i, int lj_atoms, int16 entries, bool masked, int16 masks)
{
    Gathered gathered, *j = &gathered;
    gather(data, i, entries, j);
#define LJ(n) AT(data->j.lj, const float2, n)
    float16 low = (float16)(LJ(0), LJ(1), LJ(4), LJ(5), LJ(8), LJ(9), LJ(12), LJ(13));
    float16 high = (float16)(LJ(2), LJ(3), LJ(6), LJ(7), LJ(10), LJ(11), LJ(14), LJ(15));
    Neighbours others = {j->columns[0], j->columns[1], j->columns[2], j->columns[3], FIRSTS(low, high),
                         SECONDS(low, high), masks, 0, 0, 0, 0};
    UNROLL for (int n = 0; n < 16; n++)
        others.group[n] = group_at(data, j->offsets[n] / 8);
    pass_over_solute(&others);

    for (int a = 0; a < lj_atoms; a++)
        interact(data, i, a, &others, true, masked);
    for (int a = lj_atoms; a < 8; a++)
        interact(data, i, a, &others, false, masked);
    if (WITH_SUMS)
        add_neighbours_virial(i, &others);

    float16 rows[4] = {others.force_x, others.force_y, others.force_z, 0};
    transpose_blocks(rows);
    global float4 *forces = data->j.forces;
    __asm__("" : "+m"(j->offsets));
    UNROLL for (int n = 0; n < 4; n++) {
        AT(forces, float4, n) += rows[n].lo.lo, AT(forces, float4, n + 4) += rows[n].lo.hi;
        AT(forces, float4, n + 8) += rows[n].hi.lo, AT(forces, float4, n + 12) += rows[n].hi.hi;
    }
}

INLINE void cluster_forces(const ForceData *data, const PairList *list, int cluster, Row row, float *sums,
    local ClusterAtoms *atoms)
{
    global const uint *skin = list->entries + row_start(cluster, list->capacity);
    global const uint *direct = skin + core_start(list->capacity) - row.masked;
    /* Rows are too short for the processor to learn to fetch ahead, so each row prefetches the next. */
    size_t ahead = row_start((cluster + 1) % BLOCK ? 1 : (CPU_THREADS - 1) * BLOCK + 1, list->capacity);
    Cluster i;
    load_cluster(data, &i, atoms, cluster, row);

    /* What is left of the direct entries after whole vectors, then the skin's survivors, then padding. */
    uint due[SKIN_CAPACITY + 32];
    int due_start = (row.masked + row.core) & ~15, length = row.masked + row.core - due_start;
    for (int k = 0; k < length; k++)
        due[k] = direct[due_start + k];
    length = prune(data, &i, skin, row.skin, ahead, due, length);
    *(unaligned_int16 *)(due + length) = PADDING;

    for (int start = 0; start < due_start + length; start += 16) {
        int16 entries = start < due_start ? *(global const unaligned_int16 *)(direct + start)
                                            : *(unaligned_int16 *)(due + start - due_start);
        prefetch_line(direct + start + ahead);
        if (start < row.masked) {
            int masks[16];
            for (int n = 0; n < 16; n++)
                masks[n] = mask_at(list->masks, cluster, list->capacity, row, start + n);
            interact_entries(data, &i, row.with_lj, entries, true, *(unaligned_int16 *)masks);
        } else
            interact_entries(data, &i, row.with_lj, entries, false, 0);
    }

    for (int a = 0; a < 8; a++)
        add_force(data->i.forces, data->i.slots, i_slot(cluster, row, a),
            (float3)(sum16(i.force_x[a]), sum16(i.force_y[a]), sum16(i.force_z[a])), data->sums);
    if (WITH_SUMS) {
        add_cluster_virial(&i);
        for (int n = 0; n < 8; n++)
            sums[n] += sum16(i.sums[n]);
    }
}

INLINE void block_forces(const ForceData *data, const PairList *list, int first, int end, local ClusterAtoms *atoms)
{
    float sums[8] = {0};
    for (int cluster = first; cluster < end; cluster++) {
        Row row = list->rows[cluster];
        if (row.masked + row.core + row.skin)
            cluster_forces(data, list, cluster, row, sums, atoms);
    }
    if (WITH_SUMS)
        for (int n = 0; n < 8; n++)
            add_sum(data->sums, n, sums[n]);
}
