/* Loading and storing update groups on a CPU, in packs of up to eight of one type. The host sorts them by type. */

typedef struct {
    Scratch scratch;
} GroupMemory;

/* The elements of a pack past `count` repeat its last group, and are not stored. */
typedef struct {
    global const UpdateGroup *members, *end; /* the pack's first group, and the one after the team's last */
    int count;
    bool is_taken[PLACES];
    int atoms[PLACES][PACK], slots[PLACES][PACK];
} Occupants;

#define FOR_GROUPS(occupants, total) \
    Occupants occupants; \
    for (occupants.members = groups + FIRST_ITEM, occupants.end = groups + min(FIRST_ITEM + TEAM_ITEMS, total); \
         occupants.members < occupants.end; occupants.members += occupants.count)
#define FOR_PACK(n) ROLLED for (int n = 0; n < PACK; n++)
#define FOR_STORED(n) ROLLED for (int n = 0; n < occupants->count; n++)
#define FOR_TAKEN(place) ROLLED for (int place = 0; place < PLACES; place++) if (occupants->is_taken[place])

/* A pack3 in memory, where single numbers can be read and written. */
typedef union {
    pack3 whole;
    float each[4][PACK];
} Loose;

INLINE pack3 noise_on(const Group *group, int member) { return group->noise[member]; }
INLINE pack_int is_counted(const Occupants *occupants) { return (int8)(EIGHT_FROM(0)) < occupants->count; }

INLINE pack3 gathered(global const float4 *array, const int *indices)
{
    float4 eight[PACK];
    UNROLL for (int n = 0; n < PACK; n++)
        eight[n] = array[indices[n]];
    return packed(eight, 0);
}

/* Return the positions of some atoms, counted from those of others or, without any, from the origin. */
INLINE pack3 positions_of(global const long *exact, const int *atoms, const int *from)
{
    Loose x;
    FOR_PACK(n)
        UNROLL for (int axis = 0; axis < 3; axis++)
            x.each[axis][n] = exact[3 * (size_t)atoms[n] + axis] - (from ? exact[3 * (size_t)from[n] + axis] : 0);
    return x.whole * (1 / EXACT_PER_NM);
}

/* Without a `step`, the noise is left out. */
INLINE void load_group(Group *group, Occupants *occupants, const Atoms *atoms, global const GroupType *types,
    const Step *step)
{
    global const UpdateGroup *members = occupants->members;
    int count = 1;
    while (count < PACK && members + count < occupants->end && members[count].type == members->type)
        count++;
    occupants->count = count, group->type = types + members->type;
    UNROLL for (int place = 0; place < PLACES; place++)
        occupants->is_taken[place] = atom_in(members, place) >= 0;
    FOR_TAKEN(place)
        FOR_PACK(n) {
            int atom = occupants->atoms[place][n] = atom_in(members + min(n, count - 1), place);
            occupants->slots[place][n] = atoms->slot_of[atom];
        }

    pack3 forces[PLACES];
    group->leader = positions_of(atoms->exact, occupants->atoms[0], 0);
    ROLLED for (int place = 0; place < PLACES; place++) {
        const int *own = occupants->atoms[place];
        bool is_taken = occupants->is_taken[place];
        forces[place] = is_taken ? gathered(atoms->forces, occupants->slots[place]) : 0;
        if (is_taken && atoms->mesh_forces)
            forces[place] += gathered(atoms->mesh_forces, own);
        if (place < MEMBERS) {
            group->arms[place] = is_taken && place ? positions_of(atoms->exact, own, occupants->atoms[0]) : 0;
            group->velocities[place] = is_taken ? gathered(atoms->velocities, own) : 0;
            if (step)
                group->noise[place] = is_taken ? noise_of(step, *(const unaligned_int8 *)own) : 0;
        }
    }
    complete_group(group, forces);
}

/* A pack's slots lie all over memory, so fetch the next one's during the operations. */
INLINE void prepare_to_store(Occupants *occupants, const Atoms *atoms, const Outlets *out)
{
    global const UpdateGroup *next = occupants->members + occupants->count;
    ROLLED for (int n = 0; n < PACK && next + n < occupants->end; n++)
        FOR_MEMBERS(a)
            if (next[n].atoms[a] >= 0) {
                int slot = atoms->slot_of[next[n].atoms[a]];
                prefetch_line(out->xq + slot), prefetch_line(atoms->forces + slot);
            }
}

/* Move the atoms in one place, as `place` in box.h would, and return the squares of their distances from x_at_search.
 * A site starts from member 0, which has been moved already. */
INLINE pack move_place(const Group *group, const Occupants *occupants, const Outlets *out, int place, pack3 *placed)
{
    global const Geometry *geometry = out->geometry;
    const int *atoms = occupants->atoms[place], *starts = occupants->atoms[place < MEMBERS ? place : 0];
    pack3 arm = place < MEMBERS ? group->arms[place]
                                : site_arm(group->type->site_weights[place - MEMBERS], group->arms);
    pack3 near = applied(geometry->from_grid, gathered(out->x_at_search, atoms));
    pack3 roughly = group->leader + group->shift + group->moves[0] + arm - for_all(in_nm(geometry->origin.xyz));
    pack3 boxes = applied(geometry->reciprocal, roughly - near) + 0.5f;
    pack_int images[3] = {CONVERTED(pack_int, floor_of(x_of(boxes))), CONVERTED(pack_int, floor_of(y_of(boxes))),
                          CONVERTED(pack_int, floor_of(z_of(boxes)))};
    Loose move = {(place < MEMBERS ? group->moves[place] : arm) * EXACT_PER_NM}, x = {near * EXACT_PER_NM};
    Loose shift = {group->shift * EXACT_PER_NM};
    bool is_shifted = place < MEMBERS && !all_of(norms1(group->shift) == 0);
    FOR_STORED(n)
        if (((const int *)&group->blown_up)[n] < 0) {
            long in_box[3] = {((int *)images)[n], ((int *)images)[PACK + n], ((int *)images)[2 * PACK + n]};
            UNROLL for (int axis = 0; axis < 3; axis++) {
                long exact = out->exact[3 * (size_t)starts[n] + axis] + (long)move.each[axis][n];
                exact += is_shifted ? (long)shift.each[axis][n] : 0;
                out->exact[3 * (size_t)atoms[n] + axis] = exact;
                UNROLL for (int vector = 0; vector < 3; vector++)
                    exact -= in_box[vector] * ((global const long *)(geometry->box + vector))[axis];
                x.each[axis][n] = exact - ((global const long *)&geometry->origin)[axis];
            }
        }
    *placed = x.whole * (1 / EXACT_PER_NM);
    return dots(*placed - near, *placed - near);
}

INLINE void store_group(const Group *group, const Occupants *occupants, const Outlets *out)
{
    pack moved = 0, escaped = 0;
    FOR_TAKEN(place) {
        pack3 placed;
        pack squared = move_place(group, occupants, out, place, &placed);
        moved = GREATER(moved, squared), escaped = GREATER(escaped, dots(placed, placed));
        float4 positions[PACK], velocities[PACK];
        unpack(placed, positions);
        unpack(either(group->blown_up < 0, group->velocities[min(place, MEMBERS - 1)], 0), velocities);
        FOR_STORED(n) {
            int atom = occupants->atoms[place][n], blown_up = ((const int *)&group->blown_up)[n];
            global float *xq = (global float *)(out->xq + occupants->slots[place][n]);
            if (blown_up < 0)
                *(global float2 *)xq = positions[n].xy, xq[2] = positions[n].z;
            else if (blown_up == place)
                report_blow_up(out->clock, out->replica, out->step_number, atom);
            if (place < MEMBERS)
                out->velocities[atom] = velocities[n];
        }
    }
    check_distances(out->geometry, out->clock, out->replica, out->step_number, out->allowed_move,
        (float2)(max8(moved), max8(escaped)));
}

INLINE void clear_group_forces(const Occupants *occupants, global Accumulator *forces, int slots)
{
    FOR_TAKEN(place)
        UNROLL for (int n = 0; n < PACK; n++)
            clear_force(forces, slots, occupants->slots[place][n]);
}
