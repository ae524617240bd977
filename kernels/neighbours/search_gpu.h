/* The inner loop of search.cl on a GPU: a lane for each candidate. */

/* A slot that a lane is to test, unless it is past its chunk's last. */
typedef struct {
    int slot, last;
    float3 x;
} Candidate;

INLINE Candidate candidate_in(const Search *search, int chunk)
{
    int2 range = search->memory->chunks[chunk];
    int slot = range.x + (LANE & 7);
    return (Candidate){slot, range.y, sorted_at(search->j_sorted_x, 0, min(slot, range.y))};
}

/* Add those of the lanes' candidates that are near an i-atom, once they are moved by `offset`. */
INLINE void test_candidates(Search *search, Candidate j, int code, float3 offset)
{
    float3 x = j.x + offset;
    reload_memory();
    float nearest = nearest_squared(search->memory->atoms, x.x, x.y, x.z);
    bool near = (j.slot <= j.last) & (nearest < search->radius_squared);
    bool masked = near & (search->memory->may_be_excluded[j.slot >> 5 & (FILTER_WORDS - 1)] >> (j.slot & 31) & 1);
    bool is_outer = (nearest > search->core_squared) & (search->row.skin <= SKIN_CAPACITY - LANES);
    local Scratch *scratch = &search->memory->scratch;
    Ballot plain = team_ballot(scratch, near & !masked), outer = team_ballot(scratch, is_outer);
    Ballot all_masked = team_ballot(scratch, masked);
    uint entry = (code << SLOT_BITS) + j.slot, start = core_start(search->capacity);
    uint next_skin = search->row.skin, next_core = start + search->row.core;
    uint n = (is_outer ? next_skin : next_core) + votes_before(plain & (is_outer ? outer : ~outer));
    if (near & !masked & (n < start + search->capacity.core))
        search->entries[n] = entry;
    search->row.skin += popcount(plain & outer), search->row.core += popcount(plain & ~outer);
    if (all_masked) {
        if (masked)
            put_masked(search, search->row.masked + votes_before(all_masked), entry);
        search->row.masked += popcount(all_masked);
    }
}

/* Test every lane's slots first .. end - 1. They are cut into chunks and pooled, so that short ranges fill the team. */
INLINE void scan_slots(Search *search, int first, int end, int code, float3 shift)
{
    local int2 *chunks = search->memory->chunks;
    ROLLED for (; team_ballot(&search->memory->scratch, first < end); first += 8 * CHUNKS_A_LANE) {
        int own = min(max(end - first + 7, 0) >> 3, CHUNKS_A_LANE);
        int2 pooled = team_prefix(&search->memory->scratch, own);
        ROLLED for (int k = 0; k < own; k++)
            chunks[pooled.x + k] = (int2)(first + 8 * k, end - 1);
        if (LANE < LANES / 4) /* empty ones, to fill the last round and to be loaded after it */
            chunks[pooled.y + LANE] = (int2)(1, 0);
        team_sync();
        Candidate coming = candidate_in(search, LANE >> 3);
        ROLLED for (int chunk = 0; chunk < pooled.y; chunk += LANES / 8) {
            Candidate now = coming;
            coming = candidate_in(search, chunk + LANES / 8 + (LANE >> 3));
            test_candidates(search, now, code, shift - search->first);
        }
        team_sync();
    }
}
