/* A call's box that is near the planned one. The host would take longer over its geometry than over the whole call. */
#include "conversions.h"
#include "strain.h"

$BoxBits

/* Have one team make the geometry that of a box. */
INLINE void follow_box(BoxBits box, global const Geometry *planned, global Geometry *geometry)
{
    long3 changes[3];
    Matrix strain = {0};
    FOR_AXES(edge) {
        long3 given = (long3)(exact_from_double(box.numbers[3 * edge]), exact_from_double(box.numbers[3 * edge + 1]),
                              exact_from_double(box.numbers[3 * edge + 2]));
        changes[edge] = given - planned->given_box[edge].xyz;
        float3 change = in_nm(changes[edge]), across = planned->given_reciprocal[edge].xyz;
        strain.rows[0] += change.x * across, strain.rows[1] += change.y * across, strain.rows[2] += change.z * across;
    }
    for (int code = LANE; code < SHIFTS; code += LANES)
        strain_shift(strain, code, planned, geometry);
    ROLLED for (int axis = LANE; axis < 3; axis += LANES) {
        /* An edge of the reduced box is a sum of whole given edges, and stays exactly that sum. */
        long3 reduced = planned->box[axis].xyz, given = planned->given_box[axis].xyz;
        float3 counts = apply(planned->given_reciprocal, in_nm(reduced));
        FOR_AXES(edge) {
            reduced += (long)(int)rint(dot3(counts, unit(edge))) * changes[edge];
            given += (long)(edge == axis) * changes[edge];
        }
        strain_axis(strain, axis, (long4)(reduced, 0), (long4)(given, 0), planned, geometry);
    }
}
