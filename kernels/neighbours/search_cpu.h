/* The inner loop of search.cl on a CPU: eight candidates at a time, a vector element each. */

INLINE void put_core(const Search *search, int n, uint entry)
{
    if (n < search->capacity.core)
        search->entries[core_start(search->capacity) + n] = entry;
}

/* Write the entries of the set bits to `to`, and return how many. All eight places of `to` are overwritten. */
INLINE int compress(global uint *to, uint bits, uint first_entry)
{
    *(global unaligned_uint4 *)to = first_entry + SET_BITS[bits & 15];
    *(global unaligned_uint4 *)(to + popcount(bits & 15)) = first_entry + 4 + SET_BITS[bits >> 4];
    return popcount(bits);
}

/* Add those of the slots first .. end - 1 that, under a shift, are near an i-atom. */
INLINE void scan_slots(Search *search, int first, int end, int code, float3 shift)
{
    global const float *j_x = search->j_sorted_x, *j_y = j_x + search->j_slots, *j_z = j_y + search->j_slots;
    for (int start = first < end ? first & ~7 : end; start < end; start += 8) {
        float8 x = load8(j_x + start) + shift.x, y = load8(j_y + start) + shift.y;
        float8 z = load8(j_z + start) + shift.z, nearest = INFINITY;
        UNROLL for (int a = 0; a < 8; a++) {
            local const float *i = (local const float *)(search->memory->atoms + a);
            float8 dx = i[0] - x, dy = i[1] - y, dz = i[2] - z, squared = dx * dx + dy * dy + dz * dz;
            nearest = LESSER(nearest, squared);
        }
        /* Whole clusters are tested: an atom outside the range is too far away, or a filler. */
        uint near = bits_of(nearest < search->radius_squared), entry = code << SLOT_BITS | start;
        uint masked = near & search->memory->may_be_excluded[start >> 5 & (FILTER_WORDS - 1)] >> (start & 31);
        uint skin = near & ~masked & bits_of(nearest > search->core_squared);
        if (search->row.skin + 8 <= SKIN_CAPACITY)
            search->row.skin += compress(search->entries + search->row.skin, skin, entry);
        else
            skin = 0;
        uint core = near & ~masked & ~skin;
        int core_end = core_start(search->capacity) + search->row.core;
        if (search->row.core + 8 <= search->capacity.core)
            search->row.core += compress(search->entries + core_end, core, entry);
        else
            for (; core; core &= core - 1)
                put_core(search, search->row.core++, entry + __builtin_ctz(core));
        for (; masked; masked &= masked - 1)
            put_masked(search, search->row.masked++, entry + __builtin_ctz(masked));
    }
}
