/* The operations of a step. Each changes an update group in registers. A launch loads the group, runs any
 * sequence of operations, and stores it, so operations may be launched together or one by one. */
#include "dynamics/group.h"

/* v += dt f/m, less what would change a constraint. This uses the forces up. */
INLINE void kick(Group *group, const Step *step)
{
    FOR_MEMBERS(a) {
        group->blown_up = is_clash(group->forces[a]) ? a : group->blown_up;
        group->velocities[a] += step->dt * group->type->inverse_masses[a] * group->forces[a];
    }
    project_velocities(group->type, group->bonds, group->velocities);
    group->forces_are_used = true;
}

INLINE void blow_up_unless(Group *group, pack_int is_sound, int member)
{
    group->blown_up = is_sound | (group->blown_up >= 0) ? group->blown_up : member;
}

/* Move the members by `moves`, and by the corrections that keep the constraints, which enter the velocities too. */
INLINE void move_constrained(Group *group, const pack3 *moves, float inverse_dt)
{
    FOR_MEMBERS(a)
        blow_up_unless(group, norms1(moves[a]) < LONGEST_MOVE, a);
    pack multipliers[CONSTRAINTS];
    blow_up_unless(group, solve_positions(group->type, group->bonds, moves, multipliers), 0);
    pack3 corrections[MEMBERS];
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
INLINE void drift_to(Group *group, const Step *step, const pack3 *u)
{
    pack3 moves[MEMBERS];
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
    pack3 u[MEMBERS];
    FOR_MEMBERS(a)
        u[a] = step->replica->damping * group->velocities[a] +
               step->replica->noise * sqrt(group->type->inverse_masses[a]) * noise_on(group, a);
    project_velocities(group->type, group->bonds, u);
    drift_to(group, step, u);
}

/* The same with the v-rescale thermostat, which has measured the kinetic energy that `kick` leaves. */
INLINE void rescaled_drift(Group *group, const Step *step)
{
    pack3 u[MEMBERS];
    FOR_MEMBERS(a)
        u[a] = group->velocities[a] + rescaling_of(step, group->velocities[a]);
    drift_to(group, step, u);
}

/* Move the group with its centre of mass, as the barostat has just changed the box. */
INLINE void scale_with_box(Group *group, const Step *step)
{
    pack3 centre = group->leader + mass_weighted_mean(group->type, group->arms);
    group->shift = applied(step->replica->scaling, centre);
}

/* Bring starting positions and velocities onto the constraints. */
INLINE void impose_constraints(Group *group, const Step *step)
{
    pack3 no_moves[MEMBERS];
    FOR_MEMBERS(a)
        no_moves[a] = 0;
    project_velocities(group->type, group->bonds, group->velocities);
    move_constrained(group, no_moves, 0);
}

/* For the minimiser: v = dt f/m, less what would change a constraint. A clash gives a force that is in range. */
INLINE void take_forces(Group *group, const Step *step)
{
    FOR_MEMBERS(a) {
        pack3 force = group->forces[a];
        group->forces[a] = either(is_clash(force), parting_force(force, noise_on(group, a)), force);
        group->velocities[a] = 0;
    }
    kick(group, step);
}
