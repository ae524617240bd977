/* The pair loop on a GPU. Each lane holds one j-atom and meets all 8 i-atoms, which stay in registers, so the
 * loop needs no exchange between lanes. */

INLINE Coefficients look_up(global const Table *row, float j_type)
{
    Table element = row[TYPE_IN(as_int(j_type))];
#if WITH_C4
    return (Coefficients){element.z, element.x, element.y};
#else
    return (Coefficients){0, element.x, element.y};
#endif
}

INLINE void add_each_between(const Labels *labels, int wanted, int first, int second, float coulomb, float lj)
{
    if (wanted)
        add_between(labels, first, second, coulomb, lj);
}

#include "cluster.h"

#define PRUNE_BATCH 4 /* entries that a lane loads before it tests any, to wait for memory once */

/* Local memory for pruning. */
typedef struct {
    uint ballots[SKIN_ROOM / LANES];
    uint survivors[SKIN_ROOM];
} Sieve;

/* Copy the skin's entries that are now within the cutoff to the sieve, and return how many.
 * Without lock-step the votes of all rounds are collected first, which takes three barriers in all. */
INLINE int prune(const Scene *scene, const Cluster *i, global const uint *skin, int count, local Sieve *sieve,
    local Scratch *scratch)
{
    Probe probe = probe_of(i, scene->i.placed[8 * TEAM].xyz);
    int kept = 0;
#if !KERNELS_PTX
    if (LANE < SKIN_ROOM / LANES)
        sieve->ballots[LANE] = 0;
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
            j[n] = shifted(scene, i, scene->j.placed[slot_in(entries[n])], entries[n]);
        UNROLL for (int n = 0; n < PRUNE_BATCH; n++)
            if (start + n * LANES < count) {
                bool near = is_near(&probe, j[n].x, j[n].y, j[n].z);
#if KERNELS_PTX
                uint inside = team_ballot(scratch, near);
                if (near)
                    sieve->survivors[kept + votes_before(inside)] = entries[n];
                kept += popcount(inside);
#else
                if (near)
                    atomic_or(sieve->ballots + start / LANES + n, 1u << LANE);
#endif
            }
    }
#if !KERNELS_PTX
    team_sync();
    for (int start = 0; start < count; start += LANES) {
        uint inside = sieve->ballots[start / LANES];
        if (inside >> LANE & 1)
            sieve->survivors[kept + votes_before(inside)] = skin[start + LANE];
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
} Queue;

INLINE uint entry_at(const Queue *queue, int k)
{
    uint entry = PADDING;
    if (k < queue->direct_count)
        entry = queue->direct[k];
    if ((k >= queue->direct_count) & (k < queue->count))
        entry = queue->survivors[k - queue->direct_count];
    return entry;
}

/* Meet the entries from `start` on, a team's width at a time, while they begin before `end`. Only the first
 * `lj_atoms` i-atoms get Lennard-Jones terms. Returns where it stopped. */
INLINE int meet(const Scene *scene, const List *list, Row row, Cluster *i,
    const Queue *queue, int start, int end, bool masked, int lj_atoms)
{
    /* Entries are loaded two rounds ahead, and their atoms one. */
    uint next = entry_at(queue, start + LANE), after = entry_at(queue, start + LANES + LANE);
    float4 coming = scene->j.placed[slot_in(next)];
    float2 coming_lj = scene->j.lj[slot_in(next)];
    _Pragma("unroll 1") for (; start < end; start += LANES) {
        uint entry = next;
        float4 placed = shifted(scene, i, coming, entry);
        Neighbours j = {placed.x, placed.y, placed.z, placed.w, coming_lj.x, coming_lj.y,
                        masked ? mask_at(list->masks, TEAM, list->room, row, start + LANE) : 255,
                        group_at(scene, slot_in(entry)), 0, 0, 0};
        next = after, after = entry_at(queue, start + 2 * LANES + LANE);
        coming = scene->j.placed[slot_in(next)], coming_lj = scene->j.lj[slot_in(next)];
        UNROLL for (int a = 0; a < 8; a++)
            interact(scene, i, a, &j, a < lj_atoms, masked);
        if (WITH_SUMS)
            add_neighbours_virial(i, &j);
        add_force(scene->j.forces, scene->j.slots, slot_in(entry), (float3)(j.force_x, j.force_y, j.force_z),
            scene->tally);
    }
    return start;
}

INLINE void cluster_forces(const Scene *scene, const List *list, local Sieve *sieve,
    local Scratch *scratch)
{
    Row row = list->rows[TEAM];
    global const uint *entries = list->entries + row_start(TEAM, list->room);
    Cluster i;
    load_cluster(scene, &i, TEAM, row);
    Queue queue = {entries + core_start(list->room) - row.masked, sieve->survivors, row.masked + row.core};
    queue.count = queue.direct_count + prune(scene, &i, entries, row.skin, sieve, scratch);

    int start = meet(scene, list, row, &i, &queue, 0, row.masked, true, 8);
    if (atoms_with_lj(row) <= 4) /* nearly every cluster of water */
        meet(scene, list, row, &i, &queue, start, queue.count, false, 4);
    else
        meet(scene, list, row, &i, &queue, start, queue.count, false, 8);

    if (WITH_SUMS) {
        add_cluster_virial(&i);
        add_sums(scene->tally, scratch, i.sums, 8);
    }
    team_sum(scratch, i.force_x), team_sum(scratch, i.force_y), team_sum(scratch, i.force_z);
    FOR_SUMS(a)
        add_force(scene->i.forces, scene->i.slots, i_slot(TEAM, row, a),
            (float3)(i.force_x[0], i.force_y[0], i.force_z[0]), scene->tally);
}
