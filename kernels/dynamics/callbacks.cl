/* Sending some atoms' positions to the host's functions, and adding the forces that they return. */
#include "dynamics/clock.h"
#include "host_flags.h"
#include "sums.h"

/* Write the request: whether this evaluation will be thrown away, the box's rows, and the atoms' exact positions.
 *
 * Work:    one lane for each coordinate, since `request` may lie in the host's memory, where only whole lines travel fast.
 * Assumes: the last step has ended, and any search that this one needs. */
TEAM_KERNEL void write_request(global const Geometry *geometry, global const Clock *clock,
    global const Overflow *overflow, int count, global const int *chosen, global const long *exact,
    global long *request)
{
    if (TEAM == 0 && LANE == 0) {
        request[REQUEST_DISCARDED] = halts_at(clock, 0, overflow) | halts_at(clock, 1, overflow);
        for (int row = 0; row < 3; row++)
            store_exact(request + REQUEST_BOX, row, geometry->given_box[row].xyz);
    }
    FOR_ITEMS(n, 3 * count)
        request[REQUEST_POSITIONS + n] = exact[3 * chosen[n / 3] + n % 3];
}

/* Tell the host that a request in its own memory is whole. It is a single team. */
TEAM_KERNEL void flag_request(global long *request)
{
    if (LANE == 0)
        tell_host(request + REQUEST_FLAG, 1);
}

/* Add the reply: the virial and the energy in fixed point, if sums are wanted, and three floats for each atom.
 *
 * Work:    the lanes take the atoms in turns. An atom may be listed twice, so a CPU must run a single team. */
TEAM_KERNEL void add_reply(int count, global const int *chosen, global const long *reply, int with_sums,
    int energy_slot, int slots, global const int *slot_of, global Accumulator *forces, global Sums *sums)
{
    global const float *given = (global const float *)(reply + REPLY_FORCES);
    for (int n = TEAM * LANES + LANE; n < count; n += TEAMS * LANES) {
        float3 force = (float3)(given[3 * n], given[3 * n + 1], given[3 * n + 2]);
        add_force(forces, slots, slot_of[chosen[n]], force, sums);
        if (KERNELS_CPU && with_sums && !(norm1(force) < LARGEST_FORCE)) /* on a GPU, add_force marks it */
            sums->out_of_range = 1;
    }
    if (TEAM == 0 && LANE == 0 && with_sums)
        for (int n = 0; n <= REPLY_ENERGY; n++) {
            long value = reply[n];
            add_atomically(&sums->totals[0][n == REPLY_ENERGY ? energy_slot : SUM_VIRIAL + n], 0, &value, 1);
        }
}
