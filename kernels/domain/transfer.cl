/* Positions in, forces out. */
#include "domain/near_box.h"
#include "domain/status.h"
#include "domain/widening.h"
#include "mailbox.h"
#include "neighbours/pair_list.h"
#include "sums.h"

$Report

/* Make the geometry that of a box near the planned one. It is a single team. */
TEAM_KERNEL void load_box(BoxBits box, global const Geometry *planned, global Geometry *geometry)
{
    follow_box(box, planned, geometry);
}

/* Have a team wait for its piece of a mailbox's turn, and say whether that came. Only a fused launch may begin before
 * its input is whole. It takes a new box as the mailbox's note, in place of a launch of `load_box`. */
INLINE bool await_turn(global Mailbox *mailbox, global long *relayed, long turn, int team, int atoms,
    global const Geometry *planned, global Geometry *geometry)
{
#if FUSED
    if (team == 0) {
        long start = nanoseconds();
        int all_pieces = (atoms - 1) / PIECE_ATOMS + 1, news = next_news(mailbox, turn, start, all_pieces);
        if (has_note(news)) {
            BoxBits box;
            UNROLL for (int n = 0; n < 9; n++)
                box.numbers[n] = ((HOST_WRITTEN long *)mailbox->note)[n];
            follow_box(box, planned, geometry);
            team_sync();
            publish();
        }
        relay(mailbox, relayed, turn, start, all_pieces, news);
    }
    return await_pieces(relayed, turn, team * TEAM_ITEMS / PIECE_ATOMS + 1);
#else
    if (team == 0 && LANE == 0)
        *relayed = mailbox->request;
    return true;
#endif
}

typedef struct {
    long exact[3 * TEAM_ITEMS];
    Scratch scratch;
} LoadMemory;

/* Take in the caller's positions, and measure how far they are from those of the last search.
 *
 * Work:    one lane for each atom.
 * Reads:   given (N × 3, float64 if `doubles`, else float32). With a mailbox, a team first waits for its piece.
 * Writes:  exact, xq and status, but nothing for a virtual site that the device is to place. With a mailbox, the
 *          geometry of a new box. */
TEAM_KERNEL void load_positions(global Geometry *geometry, global const uint *given, int doubles, int atoms,
    global const float4 *x_at_search, global const int *slot_of, global const AtomParameters *parameters,
    global Mailbox *mailbox, global long *relayed, long step_number, global const Geometry *planned,
    global long *exact, global float4 *xq, global LoadStatus *status)
{
    LOCAL(LoadMemory, memory);
    if (mailbox && !await_turn(mailbox, relayed, step_number, TEAM, atoms, planned, geometry))
        atoms = 0;
    /* `given` may lie in the host's memory, so the lanes read it in order, and all before they use any. */
    long read[3 * TEAM_ITEMS / LANES] = {0};
#define FOR_COORDINATES(k, n) \
    _Pragma("unroll 3") for (int k = 0; k < 3 * TEAM_ITEMS / LANES; k++) \
        for (int n = 3 * FIRST_ITEM + k * LANES + LANE; n < 3 * atoms; n = INT_MAX)
    FOR_COORDINATES(k, n)
        read[k] = doubles ? ((HOST_WRITTEN long *)given)[n] : ((HOST_WRITTEN uint *)given)[n];
    FOR_COORDINATES(k, n)
        memory->exact[n - 3 * FIRST_ITEM] = doubles ? exact_from_double(read[k]) : exact_from_float(as_float((uint)read[k]));
    team_sync();
    float moved = 0;
    FOR_ITEMS(atom, atoms) {
        local const long *x = memory->exact + 3 * (atom - FIRST_ITEM);
        long3 position = (long3)(x[0], x[1], x[2]);
        if (!(WITH_SITES && parameters[atom].is_site))
            moved = GREATER(moved, take_position(geometry, atom, position, is_usable(position), x_at_search[atom], slot_of,
                parameters, exact, xq, status));
    }
    report_move(&memory->scratch, status, moved);
}

/* The output may lie in the host's memory, where only whole lines travel fast. So a team's forces leave in order. */
typedef struct {
    float forces[3 * TEAM_ITEMS];
    Scratch scratch;
} CollectMemory;

/* Put the forces in the caller's order, and clear the accumulators for the next evaluation.
 *
 * Work:    one lane for each atom.
 * Reads:   nonlocal_forces and mesh_forces, either of which may be null. WITH_SITES, the last four arguments.
 * Writes:  N × 3 forces: as float64 to one of the `lent` arrays, if the host has chosen one through a mailbox, and
 *          otherwise as float32 to `output` from word `first` on. The moments, for shift forces, are the sums of s ⊗ f:
 *          s is the fractional position wrapped into the caller's box, and f the real-space force. */
TEAM_KERNEL void collect_forces(global const Geometry *geometry, int atoms, int slots, int with_moments,
    global const int *slot_of, global const float4 *xq, global Accumulator *forces, global Accumulator *nonlocal_forces,
    global const float4 *mesh_forces, global const long *relayed, global Sums *moments, global float *output, int first,
    global ulong *lent, int lent_spacing, global const AtomParameters *parameters, global const int *first_roles,
    global const int *roles, global const float4 *shares)
{
    LOCAL(CollectMemory, memory);
    int loan = relayed ? host_choice(relayed) : 0;
    float own_moments[16] = {0};
    FOR_ITEMS(atom, atoms) {
        int slot = slot_of[atom];
        float3 force = read_force(forces, slots, slot);
        if (nonlocal_forces)
            force += read_force(nonlocal_forces, slots, slot);
        if (with_moments) {
            float3 s = apply(geometry->given_reciprocal, xq[slot].xyz);
            float wrapped[3] = {s.x - floor(s.x), s.y - floor(s.y), s.z - floor(s.z)};
            UNROLL for (int axis = 0; axis < 3; axis++) {
                own_moments[3 * axis] += wrapped[axis] * force.x;
                own_moments[3 * axis + 1] += wrapped[axis] * force.y;
                own_moments[3 * axis + 2] += wrapped[axis] * force.z;
            }
        }
        if (mesh_forces)
            force += mesh_forces[atom].xyz;
        if (WITH_SITES)
            force = parameters[atom].is_site ? 0 : force + from_sites(atom, first_roles, roles, shares);
        local float *own = memory->forces + 3 * (atom - FIRST_ITEM);
        own[0] = force.x, own[1] = force.y, own[2] = force.z;
        if (!(norm1(force) < LARGEST_FORCE))
            atomic_or(&moments->out_of_range, 1);
        clear_force(forces, slots, slot); /* done last, since a GPU is slow to store where a load is unfinished */
        if (nonlocal_forces)
            clear_force(nonlocal_forces, slots, slot);
    }
    team_sync();
    for (int n = LANE; n < 3 * min(TEAM_ITEMS, atoms - FIRST_ITEM); n += LANES) {
        if (loan)
            lent[(loan - 1) * lent_spacing + 3 * FIRST_ITEM + n] = widened(as_uint(memory->forces[n]));
        else
            output[first + 3 * FIRST_ITEM + n] = memory->forces[n];
    }
    add_sums(moments, &memory->scratch, own_moments, 16);
}

/* Report on an evaluation, and clear all sums for the next one. With a mailbox, tell the host that all is in place.
 *
 * Work:    one team.
 * Reads:   mesh_sums and home_status, either of which may be null. `radius` is the list's. */
TEAM_KERNEL void write_report(global const Geometry *geometry, float radius, int sum_count, global LoadStatus *status,
    global const LoadStatus *home_status, global const Overflow *overflow, global Sums *sums, global Sums *mesh_sums,
    global Sums *moments, global Report *report, global Mailbox *mailbox, long step_number)
{
    if (LANE == 0) {
        LoadStatus own = *status, home = home_status ? *home_status : own;
        uint out_of_range = is_out_of_range(sums) | is_out_of_range(mesh_sums) | is_out_of_range(moments);
        Overflow overflowed = *overflow;
        report->allowed_move = allowed_move(geometry, radius), report->overflow = overflowed;
        report->moved_squared = GREATER(own.moved_squared, home.moved_squared);
        report->faulty = own.unusable | home.unusable | out_of_range;
    }
    int slots = sum_count ? max(sum_count, MOMENT_SLOTS) : 0;
    ROLLED for (int slot = LANE; slot < slots; slot += LANES) {
        long3 totals = (long3)(total_of(sums, slot), total_of(mesh_sums, slot), total_of(moments, slot));
        report->totals[0][slot] = totals.x, report->totals[1][slot] = totals.y, report->totals[2][slot] = totals.z;
    }
    TEAM_BARRIER(CLK_GLOBAL_MEM_FENCE);
    if (mailbox && LANE == 0)
        answer(mailbox, step_number);
    ROLLED for (int slot = LANE; slot < max(slots, 1); slot += LANES)
        clear_sum(sums, slot), clear_sum(mesh_sums, slot), clear_sum(moments, slot);
    if (LANE == 0)
        *status = (LoadStatus){0};
}
