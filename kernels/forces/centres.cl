/* The partial sums of large groups' centres; see engine/forces/centres.py. */
#include "forces/expression.h"

typedef struct {
    long sums[3][LANES];
} CentreMemory;

/* Add up the members of large groups in parts, which `point_at` then adds up.
 *
 * Work:    one team for each part.
 * Writes:  partials. */
TEAM_KERNEL void sum_centres(global const long *restrict exact, global const CentreMember *restrict members,
    global const CentreSpan *restrict parts, global long4 *restrict partials)
{
    LOCAL(CentreMemory, memory);
    long3 own = sum_of_members(exact, members, parts[TEAM], LANE, LANES);
    memory->sums[0][LANE] = own.x, memory->sums[1][LANE] = own.y, memory->sums[2][LANE] = own.z;
    team_sync();
    for (int axis = LANE; axis < 3; axis += LANES) {
        long sum = 0;
        for (int lane = 0; lane < LANES; lane++)
            sum += memory->sums[axis][lane];
        ((global long *)(partials + TEAM))[axis] = sum;
    }
}
