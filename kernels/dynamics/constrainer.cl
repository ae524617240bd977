/* Constraints for a caller's own integrator: its step goes through `integrate` as a drift of unit time. The kernels'
 * atoms are the constrained ones, and `rows` says which of the caller's they are. */
#include "conversions.h"
#include "dynamics/clock.h"

/* Put each atom at its old position, in the image nearest its group's leader, with its move as its velocity.
 *
 * Work:    one lane for each atom.
 * Reads:   old_positions and new_positions, in float64. */
TEAM_KERNEL void start_moves(global const Geometry *geometry, int atoms, global const int *rows,
    global const int *leaders, global const long *old_positions, global const long *new_positions, global long *exact,
    global float4 *velocities, global float4 *moves, global ReplicaState *replica)
{
    FOR_ITEMS(atom, atoms) {
        long3 before = given_position(old_positions, rows[atom]), after = given_position(new_positions, rows[atom]);
        long3 leader = given_position(old_positions, rows[leaders[atom]]);
        if (!is_usable(before) || !is_usable(after) || !is_usable(leader)) {
            atomic_max(&replica->blown_up, atom);
            before = after = leader = 0;
        }
        store_exact(exact, atom, leader + in_exact(separation(geometry, before, leader)));
        velocities[atom] = moves[atom] = (float4)(separation(geometry, after, before), 0);
    }
}

/* Write what the constraints have added to each move. After the caller's last row comes an atom that could not be moved,
 * or -1.
 *
 * Work:    one lane for each atom. */
TEAM_KERNEL void end_moves(int atoms, global const int *rows, global const float4 *velocities,
    global const float4 *moves, int row_count, global ReplicaState *replica, global float *corrections)
{
    FOR_ITEMS(atom, atoms) {
        float4 correction = velocities[atom] - moves[atom];
        global float *row = corrections + 3 * rows[atom];
        row[0] = correction.x, row[1] = correction.y, row[2] = correction.z;
    }
    if (TEAM == 0 && LANE == 0)
        corrections[3 * row_count] = replica->blown_up, replica->blown_up = -1;
}
