/* The stages of a step. Each changes one update group in registers. A launch loads the group, runs any
 * sequence of stages, and stores it, so stages may be launched together or one by one. */
#include "dynamics/group.h"

/* v += dt f/m, less what would change a constraint. This uses the forces up. */
INLINE void kick(Group *group, const Step *step)
{
    FOR_MEMBERS(a) {
        if (is_clash(group->forces[a]))
            group->blown_up = a;
        group->velocities[a] += step->dt * group->type->inverse_masses[a] * group->forces[a];
    }
    project_velocities(group->type, group->bonds, group->velocities);
    group->forces_are_used = true;
}

/* Move the members by `moves`, and by the corrections that keep the constraints, which enter the velocities too. */
INLINE void move_constrained(Group *group, const float3 *moves, float inverse_dt)
{
    FOR_MEMBERS(a)
        if (!(norm1(moves[a]) < LONGEST_MOVE) && group->blown_up < 0)
            group->blown_up = a;
    float multipliers[CONSTRAINTS];
    if (!solve_positions(group->type, group->bonds, moves, multipliers) && group->blown_up < 0)
        group->blown_up = 0;
    float3 corrections[MEMBERS];
    FOR_MEMBERS(a)
        corrections[a] = 0;
    push_along(group->type, group->bonds, multipliers, corrections);
    FOR_MEMBERS(a) {
        group->moves[a] += moves[a] + corrections[a];
        group->arms[a] += (moves[a] + corrections[a]) - (moves[0] + corrections[0]);
        group->velocities[a] += corrections[a] * inverse_dt;
    }
    find_bonds(group->type, group->arms, group->bonds);
}

/* x += dt (v + u)/2, and v = u. */
INLINE void drift_to(Group *group, const Step *step, const float3 *u)
{
    float3 moves[MEMBERS];
    FOR_MEMBERS(a)
        moves[a] = 0.5f * step->dt * (group->velocities[a] + u[a]), group->velocities[a] = u[a];
    move_constrained(group, moves, 1 / step->dt);
}

/* After `kick`, this completes a leapfrog step. */
INLINE void drift(Group *group, const Step *step) { drift_to(group, step, group->velocities); }

/* After `kick`, this completes a step of the Langevin middle scheme (Zhang et al., J. Phys. Chem. A 123, 6056, 2019).
 * Half-way through the drift, v becomes damping v + noise ξ/√m. */
INLINE void langevin_drift(Group *group, const Step *step)
{
    float3 u[MEMBERS];
    FOR_MEMBERS(a)
        u[a] = step->replica->damping * group->velocities[a] +
               step->replica->noise * sqrt(group->type->inverse_masses[a]) * group->shared->noise[a].xyz;
    project_velocities(group->type, group->bonds, u);
    drift_to(group, step, u);
}

/* The same with the v-rescale thermostat, which has measured the kinetic energy that `kick` leaves. */
INLINE void rescaled_drift(Group *group, const Step *step)
{
    float3 u[MEMBERS];
    FOR_MEMBERS(a)
        u[a] = group->velocities[a] + rescaling_of(step, group->velocities[a]);
    drift_to(group, step, u);
}

/* Move the group with its centre of mass, as the barostat has just changed the box. */
INLINE void scale_with_box(Group *group, const Step *step)
{
    float3 centre = group->leader + mass_weighted_mean(group->type, group->arms);
    group->shift = apply(step->replica->scaling, centre);
}

/* Bring starting positions and velocities onto the constraints. */
INLINE void impose_constraints(Group *group, const Step *step)
{
    float3 no_moves[MEMBERS];
    FOR_MEMBERS(a)
        no_moves[a] = 0;
    project_velocities(group->type, group->bonds, group->velocities);
    move_constrained(group, no_moves, 0);
}

/* For the minimiser: v = dt f/m, less what would change a constraint. A clash gives a force that is in range. */
INLINE void take_forces(Group *group, const Step *step)
{
    FOR_MEMBERS(a) {
        if (is_clash(group->forces[a]))
            group->forces[a] = parting_force(group->forces[a], group->shared->noise[a].xyz);
        group->velocities[a] = 0;
    }
    kick(group, step);
}
