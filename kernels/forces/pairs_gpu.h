/* The pair loop on a GPU. Each lane holds one j-atom and takes it through all 8 i-atoms, which stay in registers, so
 * the loop needs no exchange between lanes. */
#include "forces/cluster.h"

#define PRUNE_BATCH 4 /* entries that a lane loads before it tests any, to wait for memory once */

/* Local memory for pruning. */
typedef struct {
    uint ballots[SKIN_CAPACITY / LANES];
    uint survivors[SKIN_CAPACITY];
} PruneMemory;

/* Copy the skin's entries that are now within the cutoff to local memory, and return how many.
 * Without lock-step the votes of all rounds are collected first, which takes three barriers in all. */
INLINE int prune(const ForceData *data, const Cluster *i, global const uint *skin, int count, local PruneMemory *pruned,
    local Scratch *scratch)
{
    PruneCluster cluster = prune_cluster_of(i, data->i.xq[8 * TEAM].xyz);
    int kept = 0;
#if !KERNELS_PTX
    if (LANE < SKIN_CAPACITY / LANES)
        pruned->ballots[LANE] = 0;
    team_sync();
#endif
    for (int start = 0; start < count; start += PRUNE_BATCH * LANES) {
        uint entries[PRUNE_BATCH];
        float4 j[PRUNE_BATCH];
        UNROLL for (int n = 0; n < PRUNE_BATCH; n++) {
            int k = start + n * LANES + LANE;
            entries[n] = k < count ? skin[k] : PADDING;
        }
        UNROLL for (int n = 0; n < PRUNE_BATCH; n++)
            j[n] = shifted(data, i, data->j.xq[slot_in(entries[n])], entries[n]);
        UNROLL for (int n = 0; n < PRUNE_BATCH; n++)
            if (start + n * LANES < count) {
                bool near = is_near(&cluster, j[n].x, j[n].y, j[n].z);
#if KERNELS_PTX
                uint inside = team_ballot(scratch, near);
                if (near)
                    pruned->survivors[kept + votes_before(inside)] = entries[n];
                kept += popcount(inside);
#else
                if (near)
                    atomic_or(pruned->ballots + start / LANES + n, 1u << LANE);
#endif
            }
    }
#if !KERNELS_PTX
    team_sync();
    for (int start = 0; start < count; start += LANES) {
        uint inside = pruned->ballots[start / LANES];
        if (inside >> LANE & 1)
            pruned->survivors[kept + votes_before(inside)] = skin[start + LANE];
        kept += popcount(inside);
    }
#endif
    team_sync();
    return kept;
}

/* The entries to evaluate: the masked and core ones, then the survivors. */
typedef struct {
    global const uint *direct;
    local const uint *survivors;
    int direct_count, count;
} Entries;

INLINE uint entry_at(const Entries *due, int k)
{
    uint entry = PADDING;
    if (k < due->direct_count)
        entry = due->direct[k];
    if ((k >= due->direct_count) & (k < due->count))
        entry = due->survivors[k - due->direct_count];
    return entry;
}

/* Evaluate the entries from `start` on, a team's width at a time, while they begin before `end`. Only the first
 * `lj_atoms` i-atoms get Lennard-Jones terms. Returns where it stopped. */
INLINE int interact_entries(const ForceData *data, const PairList *list, Row row, Cluster *i,
    const Entries *due, int start, int end, bool masked, int lj_atoms)
{
    /* Entries are loaded two rounds ahead, and their atoms one. */
    uint next = entry_at(due, start + LANE), after = entry_at(due, start + LANES + LANE);
    float4 coming = data->j.xq[slot_in(next)];
    float2 coming_lj = data->j.lj[slot_in(next)];
    _Pragma("unroll 1") for (; start < end; start += LANES) {
        uint entry = next;
        float4 xq = shifted(data, i, coming, entry);
        Neighbours j = {xq.x, xq.y, xq.z, xq.w, coming_lj.x, coming_lj.y,
                        masked ? mask_at(list->masks, TEAM, list->capacity, row, start + LANE) : 255,
                        group_at(data, slot_in(entry)), 0, 0, 0};
        pass_over_solute(&j);
        next = after, after = entry_at(due, start + 2 * LANES + LANE);
        coming = data->j.xq[slot_in(next)], coming_lj = data->j.lj[slot_in(next)];
        UNROLL for (int a = 0; a < 8; a++)
            interact(data, i, a, &j, a < lj_atoms, masked);
        if (WITH_SUMS)
            add_neighbours_virial(i, &j);
        add_force(data->j.forces, data->j.slots, slot_in(entry), (float3)(j.force_x, j.force_y, j.force_z),
            data->sums);
    }
    return start;
}

INLINE void cluster_forces(const ForceData *data, const PairList *list, local PruneMemory *pruned,
    local Scratch *scratch)
{
    Row row = list->rows[TEAM];
    global const uint *entries = list->entries + row_start(TEAM, list->capacity);
    Cluster i;
    load_cluster(data, &i, TEAM, row);
    Entries due = {entries + core_start(list->capacity) - row.masked, pruned->survivors, row.masked + row.core};
    due.count = due.direct_count + prune(data, &i, entries, row.skin, pruned, scratch);

    int start = interact_entries(data, list, row, &i, &due, 0, row.masked, true, 8);
    if (row.with_lj <= 4) /* nearly every cluster of water */
        interact_entries(data, list, row, &i, &due, start, due.count, false, 4);
    else
        interact_entries(data, list, row, &i, &due, start, due.count, false, 8);

    if (WITH_SUMS) {
        add_cluster_virial(&i);
        add_sums(data->sums, scratch, i.sums, 8);
    }
    team_sum(scratch, i.force_x), team_sum(scratch, i.force_y), team_sum(scratch, i.force_z);
    FOR_SUMS(a)
        add_force(data->i.forces, data->i.slots, i_slot(TEAM, row, a),
            (float3)(i.force_x[0], i.force_y[0], i.force_z[0]), data->sums);
}
