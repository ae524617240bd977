/* The periodic shifts of a frame's box. They are nine tenths of a geometry, and too slow to make on the host. */
#include "box.h"

/* Work:    one team.
 * Reads:   the geometry's exact, reduced box.
 * Writes:  its shifts and their remainders, but for the padding's. */
TEAM_KERNEL void write_shifts(global Geometry *geometry)
{
    for (int code = LANE; code < SHIFTS; code += LANES) {
        long x = code % 7 - 3, y = code / 7 % 5 - 2, z = code / 35 - 1; /* undoes shift_code */
        long3 exact = x * geometry->box[0].xyz + y * geometry->box[1].xyz + z * geometry->box[2].xyz;
        float3 shift = in_nm(exact);
        geometry->shifts[code] = (float4)(shift, 0);
        geometry->remainders[code] = (float4)(in_nm(exact - in_exact(shift)), 0);
    }
}
