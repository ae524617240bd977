/* L-BFGS, in the compact form of Byrd, Nocedal and Schnabel (Math. Program. 63, 129, 1994), which needs one pass over
 * the atoms for all its dot products and one for the move. Every decision is taken here, so the host never waits.
 *
 * The *base* is the last point that was accepted, and the atoms are at a *trial* point. A *pair* is the move s from the
 * one to the other, and the fall y of the force over it. No energy is read: it jumps where pairs of atoms cross the
 * cutoff, and rounding hides its last changes. The mean force along s says whether it fell.
 *
 * The three kernels run in this order, between the operations `take_forces` and `drift`. With both they share
 * the buffer `velocities`, which first holds the forces, less what constraints hold, and then the moves to make. */
#include "dynamics/clock.h"

#define STEEP_FORCE 2e4f /* kJ/mol/nm; beyond it atoms overlap, and the curvature changes too fast to be learnt */
#define MOST_REJECTIONS 20 /* in a row; after these, what is left of the force is rounding or a kink */
#define FOR_PAIRS(n) UNROLL for (int n = 0; n < PAIRS; n++)

/* The sums over atoms, with f the force at the trial point, and y the newest pair's. The first four are PAIRS long. */
enum { F_DOT_S = 0, F_DOT_Y = PAIRS, Y_DOT_S = 2 * PAIRS, Y_DOT_Y = 3 * PAIRS, F_DOT_F = 4 * PAIRS, STEEP_ATOMS };

$Descent

typedef struct {
    float values[DOTS];
} Dots;

/* Store the trial point's pair, and add up its products with all the others.
 *
 * Work:    each team takes a fixed run of atoms, so the sums do not depend on timing.
 * Writes:  row `newest` of moves and falls; DOTS numbers for each team to partial_dots. */
TEAM_KERNEL void measure_trial(int atoms, long step_number, global const Clock *clock, global const Overflow *overflow,
    global const Descent *descent, global const uchar *is_free, global const long *exact, global const long *base,
    global const float4 *velocities, global const float4 *base_forces, global float4 *moves, global float4 *falls,
    global float *partial_dots)
{
    LOCAL(Scratch, scratch);
    float dots[DOTS] = {0};
    int run = (atoms + TEAMS - 1) / TEAMS;
    int end = halts_at(clock, step_number, overflow) ? 0 : min((TEAM + 1) * run, atoms);
    for (int atom = TEAM * run + LANE; atom < end; atom += LANES) {
        if (!is_free[atom])
            continue;
        float3 force = velocities[atom].xyz, fall = base_forces[atom].xyz - force;
        size_t newest = (size_t)descent->newest * atoms + atom;
        moves[newest] = (float4)(in_nm(load_exact(exact, atom) - load_exact(base, atom)), 0);
        falls[newest] = (float4)(fall, 0);
        FOR_PAIRS(n) {
            float3 s = moves[(size_t)n * atoms + atom].xyz, y = falls[(size_t)n * atoms + atom].xyz;
            dots[F_DOT_S + n] += dot3(force, s), dots[F_DOT_Y + n] += dot3(force, y);
            dots[Y_DOT_S + n] += dot3(fall, s), dots[Y_DOT_Y + n] += dot3(fall, y);
        }
        dots[F_DOT_F] += dot3(force, force);
        dots[STEEP_ATOMS] += dot3(force, force) > STEEP_FORCE * STEEP_FORCE;
    }
    UNROLL for (int first = 0; first < DOTS; first += 8) {
        float *eight = dots + first;
        team_sum(scratch, eight);
        FOR_SUMS(n)
            partial_dots[TEAM * DOTS + first + n] = SUM(eight, n);
    }
}

/* Return the row of the n-th oldest of `count` pairs, the last of which is just before `newest`. */
INLINE int row_of(global const Descent *descent, int n, int count)
{
    return (descent->newest + PAIRS - count + n) % PAIRS;
}

/* Plan the move H f, for the inverse Hessian H that the last `count` pairs give. With R the upper triangle of SᵀY, D
 * its diagonal, and u = R⁻¹ Sᵀf, that is  scale (f - Y u) + S R⁻ᵀ (D u + scale Yᵀ(Y u - f)). */
INLINE void plan_quasi_newton(global Descent *descent, local const float *dots, int count)
{
    float u[PAIRS], v[PAIRS];
    int last = row_of(descent, count - 1, count);
    float scale = descent->s_dot_y[last][last] / descent->y_dot_y[last][last];
    for (int n = count - 1; n >= 0; n--) {
        int row = row_of(descent, n, count);
        float sum = dots[F_DOT_S + row];
        for (int later = n + 1; later < count; later++)
            sum -= descent->s_dot_y[row][row_of(descent, later, count)] * u[later];
        u[n] = sum / descent->s_dot_y[row][row];
    }
    for (int n = 0; n < count; n++) {
        int row = row_of(descent, n, count);
        float sum = -dots[F_DOT_Y + row];
        for (int other = 0; other < count; other++)
            sum += descent->y_dot_y[row][row_of(descent, other, count)] * u[other];
        sum *= scale;
        for (int earlier = 0; earlier < n; earlier++)
            sum -= descent->s_dot_y[row_of(descent, earlier, count)][row] * v[earlier];
        v[n] = u[n] + sum / descent->s_dot_y[row][row];
        descent->of_moves[row] = v[n], descent->of_falls[row] = -scale * u[n];
    }
    descent->of_force = scale;
}

/* Make the trial point the base, learn from its pair, and plan the move from there. */
INLINE void accept(global Descent *descent, local const float *dots, bool fell, bool is_first)
{
    int trial = descent->newest, count = descent->pairs;
    bool curves_up = dots[Y_DOT_S + trial] > 1e-3f * fabs(dots[F_DOT_S + trial]) && dots[Y_DOT_Y + trial] > 0;
    if (descent->is_steep) /* a rise means that something is too stiff for the compliance, and oscillates */
        descent->compliance = fell ? LESSER(1.2f * descent->compliance, FIRST_COMPLIANCE) : descent->compliance / 2;
    descent->is_steep = dots[STEEP_ATOMS] > 0;
    descent->force_squared = dots[F_DOT_F], descent->rejections = 0;
    descent->of_force = descent->compliance;
    if (descent->is_steep || is_first) {
        descent->pairs = 0;
        return;
    }
    if (curves_up) {
        FOR_PAIRS(n) {
            descent->s_dot_y[n][trial] = dots[Y_DOT_S + n];
            descent->y_dot_y[n][trial] = descent->y_dot_y[trial][n] = dots[Y_DOT_Y + n];
        }
        descent->newest = (trial + 1) % PAIRS, count++;
        descent->pairs = min(count, PAIRS - 1); /* the next trial overwrites the oldest */
    } else /* there is no minimum ahead yet, so go on further */
        descent->of_moves[trial] = 2;
    if (count > 0)
        plan_quasi_newton(descent, dots, count);
}

/* Plan a move back towards the base. `before` and `after` are the forces along the rejected move, at its ends. */
INLINE void reject(global Descent *descent, float before, float after)
{
    int rejections = ++descent->rejections;
    if (before > 0 && rejections != 3) { /* to where the force would vanish if it were linear */
        descent->of_moves[descent->newest] = GREATER(before / (before - after), 0.1f) - 1;
    } else { /* the pairs mislead, so start again along the force */
        descent->of_moves[descent->newest] = -1, descent->pairs = 0;
        descent->of_force = descent->compliance / (1 << rejections);
    }
}

/* Accept or reject the trial point, and plan the next. It is a single team.
 *
 * enough: the sum of the squared forces at which to stop. */
TEAM_KERNEL void judge_trial(long step_number, global const Clock *clock, global const Overflow *overflow,
    int dot_teams, global const float *partial_dots, float enough, global Descent *descent)
{
    LOCAL(Dots, totals);
    local float *dots = totals->values;
    for (int n = LANE; n < DOTS; n += LANES) {
        float sum = 0;
        for (int team = 0; team < dot_teams; team++)
            sum += partial_dots[team * DOTS + n];
        dots[n] = sum;
    }
    team_sync();
    if (LANE != 0 || halts_at(clock, step_number, overflow))
        return;
    if (descent->is_done) { /* the base stays while other replicas go on */
        descent->is_accepted = false;
        return;
    }
    FOR_PAIRS(n)
        descent->of_moves[n] = descent->of_falls[n] = 0;
    descent->of_force = 0;
    float after = dots[F_DOT_S + descent->newest], before = after + dots[Y_DOT_S + descent->newest];
    bool fell = before + after > 0, is_first = descent->force_squared == INFINITY;
    descent->is_accepted = fell || is_first || descent->is_steep;
    if (descent->is_accepted)
        accept(descent, dots, fell, is_first);
    else
        reject(descent, before, after);
    descent->is_done = descent->force_squared <= enough || descent->rejections == MOST_REJECTIONS;
}

/* Keep an accepted point as the base, and put the planned move in `velocities`.
 *
 * Each atom's move is limited by itself, so that one clash does not hold up all the others.
 *
 * Work:    one lane for each atom. */
TEAM_KERNEL void plan_moves(int atoms, long step_number, global const Clock *clock, global const Overflow *overflow,
    global const Descent *descent, float longest_move, global const long *exact, global const float4 *moves,
    global const float4 *falls, global long *base, global float4 *base_forces, global float4 *velocities)
{
    float longest = descent->is_steep ? longest_move / 4 : longest_move;
    int count = halts_at(clock, step_number, overflow) ? 0 : atoms;
    FOR_ITEMS(atom, count) {
        if (descent->is_accepted)
            store_exact(base, atom, load_exact(exact, atom)), base_forces[atom] = velocities[atom];
        float3 move = descent->of_force * base_forces[atom].xyz;
        FOR_PAIRS(n)
            move += descent->of_moves[n] * moves[(size_t)n * atoms + atom].xyz +
                    descent->of_falls[n] * falls[(size_t)n * atoms + atom].xyz;
        move *= longest * inverse_root(GREATER(dot3(move, move), longest * longest));
        velocities[atom] = descent->is_done ? (float4)0 : (float4)(move, 0);
    }
}
