/* The v-rescale thermostat (Bussi, Donadio and Parrinello, J. Chem. Phys. 126, 014101, 2007). */
#include "dynamics/clock.h"
#include "dynamics/random.h"
#include "sums.h"

$Observables

/* Return the sum of the squares of `count` normal numbers. That is twice a gamma variate, which is drawn by Marsaglia
 * and Tsang's rejection method. Over 95% of its trials succeed. */
INLINE float chi_squared(global const ReplicaState *replica, long step, int count)
{
    float d = 0.5f * count - 1.f / 3;
    for (int trial = 1; count > 0; trial++) {
        float3 xi = replica_normals(replica->seed, replica->stream, step, THERMOSTAT_DRAW - trial);
        if (count == 1)
            return xi.z * xi.z;
        float y = xi.z / sqrt(9 * d), log_uniform = -0.5f * (xi.x * xi.x + xi.y * xi.y);
        /* The method's test, with the terms that cancel taken out, since d may be in the millions. */
        if (y > -1 && log_uniform < 3 * d * (log1p(y) - y + y * y * (0.5f - y / 3)))
            return 2 * d * (1 + y) * (1 + y) * (1 + y);
    }
    return 0;
}

/* Draw the kinetic energy K that the thermostat's equation reaches in `period` ps. With r = 1 - exp(-friction period),
 *
 *     ΔK = r (kT/2 (ξ² + χ²) - K) + ξ sqrt(2 r (1 - r) K kT)
 *
 * where χ² has one degree of freedom less than K. It is a single team.
 *
 * inverse_mass: of the whole system, whose motion is then taken out of K and stopped; or 0 to leave it.
 * Writes:       the replica's speed_change and centre_velocity, for the operation `rescaled_drift`. */
TEAM_KERNEL void rescale_velocities(global const Observables *observables, long step_number, float period,
    int degrees_of_freedom, float inverse_mass, global ReplicaState *replica)
{
    if (LANE != 0)
        return;
    global const long *sums = observables->group_sums;
    float3 momentum = (float3)(sums[GROUP_MOMENTUM], sums[GROUP_MOMENTUM + 1], sums[GROUP_MOMENTUM + 2]);
    momentum *= 1 / FIXED_PER_UNIT;
    float total = sums[GROUP_KINETIC] * (1 / FIXED_PER_UNIT);
    float kinetic = total - 0.5f * inverse_mass * dot3(momentum, momentum);

    float r = -expm1(-replica->friction * period), thermal = replica->thermal;
    float xi = replica_normals(replica->seed, replica->stream, step_number, THERMOSTAT_DRAW).x;
    float drawn = 0.5f * thermal * (xi * xi + chi_squared(replica, step_number, degrees_of_freedom - 1));
    float gain = 0; /* atoms at rest have no direction in which to be sped up */
    if (kinetic > 1e-6f * (1 + total) && degrees_of_freedom > 0)
        gain = GREATER(r * (drawn / kinetic - 1) + xi * sqrt(2 * r * (1 - r) * thermal / kinetic), -1.f);
    replica->speed_change = gain / (1 + sqrt(1 + gain)); /* sqrt(1 + gain) - 1, with all its digits */
    replica->centre_velocity = (float4)(inverse_mass * momentum, 0);
}
