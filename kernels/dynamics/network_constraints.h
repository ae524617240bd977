/* The constraints of a bundle, solved together by conjugate gradients.
 *
 * Each problem is to add impulses along the bonds b, over the masses, to a vector at each atom, until the vectors'
 * difference d across each constraint meets
 *
 *     b · d + curvature d²/2 = target
 *
 * The matrix is that of LINCS, but its series needs more terms the stiffer the coupling, and never converges for some
 * triangles. Conjugate gradients adapt. The residuals are computed afresh in each iteration, which takes care of the
 * curvature too, and the next stride is the best in the plane of a Jacobi step and the last stride. */
#include "dynamics/bundle.h"

#define LENGTH_TOLERANCE 2e-7f /* relative; about the rounding of a length in float32 */
#define FULL_ACCURACY 1e-6f    /* of a projection */
#define MOST_ITERATIONS 2000   /* all of a protein's bonds take 14, and a chain with all its angles fixed 300 */

INLINE float3 across_constraint(const Bundle *bundle, global const float4 *vectors, int c)
{
    int2 ends = bundle->constraints[c].ends;
    return vectors[ends.y].xyz - vectors[ends.x].xyz;
}

/* Measure the bonds. A network may span the box, so they are nearest images. Each w, the target, is zero. */
INLINE void find_bonds(Bundle *bundle)
{
    bundle_sync();
    FOR_CONSTRAINTS(c) {
        int2 ends = bundle->constraints[c].ends;
        long3 from = load_exact(bundle->exact, bundle->members[ends.x].atom);
        long3 to = load_exact(bundle->exact, bundle->members[ends.y].atom);
        bundle->bonds[c] = (float4)(separation(bundle->geometry, to, from), 0);
    }
}

/* Find the Jacobi step. Return in the sums r · z, r · p, z · A z and z · A p for the residuals r, that step z and the
 * last stride p, and the largest residual over its squared length. `worst_atom` is at this work-item's largest. */
INLINE Tally try_jacobi_step(Bundle *bundle, global const float4 *vectors, float curvature, int *worst_atom)
{
    Tally own = {(float4)0, bundle->blown_up < 0 ? 0 : INFINITY};
    bundle_sync();
    FOR_CONSTRAINTS(c) {
        NetworkConstraint constraint = bundle->constraints[c];
        float4 bond = bundle->bonds[c];
        float3 difference = across_constraint(bundle, vectors, c);
        float residual = bond.w - dot3(bond.xyz + 0.5f * curvature * difference, difference);
        float step = residual * constraint.inverse_diagonal, error = fabs(residual) * constraint.per_length_squared;
        bundle->impulses[c] = (float4)(step * bond.xyz, step);
        own.sums.x += residual * step, own.sums.y += residual * bundle->multipliers[c].y;
        if (!(error <= own.most))
            own.most = error < INFINITY ? error : INFINITY, *worst_atom = constraint.ends.y;
    }
    bundle_sync();
    FOR_ATOMS(a) {
        float3 impulse = 0;
        for (int n = bundle->members[a].first_end; n < bundle->members[a + 1].first_end; n++) {
            int end = bundle->ends[n];
            impulse += (end & 1 ? 1.f : -1.f) * bundle->impulses[end >> 1].xyz;
        }
        float inverse_mass = bundle->members[a].inverse_mass;
        bundle->trials[a] = (float4)(inverse_mass * impulse, 0);
        own.sums.z += inverse_mass * dot3(impulse, impulse), own.sums.w += dot3(impulse, bundle->strides[a].xyz);
    }
    return own;
}

/* Correct the vectors until no residual is over the tolerance times its squared length. Each multiplier's x is then
 * its whole impulse over the bond. If that fails, an atom of the constraint that began worst has blown up. */
INLINE void solve(Bundle *bundle, global float4 *vectors, float curvature, float tolerance)
{
    FOR_ATOMS(a)
        bundle->strides[a] = 0;
    FOR_CONSTRAINTS(c)
        bundle->multipliers[c] = 0;
    int suspect = -1;
    float last_norm = 0; /* p · A p */
    bool converged;
    _Pragma("unroll 1") for (int iteration = 0;; iteration++) {
        int worst_atom = -1;
        Tally own = try_jacobi_step(bundle, vectors, curvature, &worst_atom), all = bundle_tally(bundle, own);
        if (iteration == 0 && own.most == all.most)
            suspect = worst_atom;
        /* Where convergence is slow, rounding is magnified too. At the limit, lengths still hold to 1e-5. */
        converged = all.most <= tolerance * (1 + 0.02f * iteration) && all.most < INFINITY;
        if (converged || all.most == INFINITY || iteration == MOST_ITERATIONS)
            break;

        /* z + beta p is conjugate to p. Where z is nearly along p, rounding would swamp it, and p is dropped. */
        float per_norm = last_norm > 0 ? 1 / last_norm : 0;
        if (all.sums.w * per_norm * all.sums.w > 0.9999f * all.sums.z)
            per_norm = 0;
        float beta = -all.sums.w * per_norm, norm = all.sums.z + beta * all.sums.w, along_last = all.sums.y * per_norm;
        float of_trial = (all.sums.x + beta * all.sums.y) / norm, of_last = of_trial * beta + along_last;
        last_norm = of_trial * of_trial * norm + along_last * all.sums.y;
        FOR_ATOMS(a) {
            float4 stride = of_trial * bundle->trials[a] + of_last * bundle->strides[a];
            bundle->strides[a] = stride, vectors[a] += stride;
        }
        FOR_CONSTRAINTS(c) {
            float stride = of_trial * bundle->impulses[c].w + of_last * bundle->multipliers[c].y;
            bundle->multipliers[c] = (float4)(bundle->multipliers[c].x + stride, stride, 0, 0);
        }
    }
    if (!converged && !bundle->failed && bundle->blown_up < 0 && suspect >= 0)
        bundle->blown_up = bundle->members[suspect].atom;
    bundle->failed |= !converged;
}

/* Solve without curvature, to an accuracy relative to the largest of the vectors and targets. With no targets, this
 * takes out of velocities whatever would change a length. */
INLINE void project(Bundle *bundle, global float4 *vectors, float accuracy)
{
    Tally own = {(float4)0, 0};
    bundle_sync();
    FOR_CONSTRAINTS(c) {
        NetworkConstraint constraint = bundle->constraints[c];
        float size = norm1(vectors[constraint.ends.x].xyz) + norm1(vectors[constraint.ends.y].xyz);
        size = size * norm1(bundle->bonds[c].xyz) + fabs(bundle->bonds[c].w);
        own.most = GREATER(own.most, size * constraint.per_length_squared);
    }
    solve(bundle, vectors, 0, accuracy * bundle_tally(bundle, own).most);
}

/* Correct the moves so that they give the constraints their lengths. */
INLINE void constrain_moves(Bundle *bundle)
{
    FOR_CONSTRAINTS(c) {
        float3 bond = bundle->bonds[c].xyz;
        bundle->bonds[c] = (float4)(bond, 0.5f * (bundle->constraints[c].length_squared - dot3(bond, bond)));
    }
    solve(bundle, bundle->moves, 1, LENGTH_TOLERANCE);
}
