/* Constraints and virtual sites within an update group: the few atoms that they tie together, and that move
 * as one. The equations are those of SHAKE (Ryckaert, Ciccotti and Berendsen, J. Comput. Phys. 23, 327, 1977), solved
 * for all of a group's constraints at once, as in M-SHAKE (Kräutler et al., J. Comput. Chem. 22, 501, 2001).
 *
 * Constraint c joins member 0 to member c + 1, which makes a star, such as a methyl group. In a triangle, such as
 * water, constraint 2 joins members 1 and 2 instead. One solver serves all of these, lone atoms included: a constraint
 * that is not there has a zero vector, and 1 on the matrix's diagonal. Arms are positions counted from member 0. */
#include "box.h"
#include "packs.h"

#define CONSTRAINTS (MEMBERS - 1)
#define FOR_MEMBERS(a) UNROLL for (int a = 0; a < MEMBERS; a++)
#define FOR_CONSTRAINTS(c) UNROLL for (int c = 0; c < CONSTRAINTS; c++)
#define FOR_SITES(s) UNROLL for (int s = 0; s < SITES; s++)

$UpdateGroup
$GroupType

/* Return the difference of the values at a constraint's ends. */
INLINE pack3 across(global const GroupType *type, const pack3 *values, int c)
{
    return c == 2 && type->triangle ? values[2] - values[1] : values[c + 1] - values[0];
}

/* Return in `bonds` the constraints' vectors, from the members' positions. */
INLINE void find_bonds(global const GroupType *type, const pack3 *arms, pack3 *bonds)
{
    FOR_CONSTRAINTS(c)
        bonds[c] = type->lengths_squared[c] > 0 ? across(type, arms, c) : 0;
}

/* Push the ends of each constraint apart by its multiplier times its vector, over their masses. */
INLINE void push_along(global const GroupType *type, const pack3 *bonds, const pack *multipliers, pack3 *values)
{
    FOR_CONSTRAINTS(c) {
        pack3 push = thrice(multipliers[c]) * bonds[c];
        if (c == 2 && type->triangle)
            values[2] += type->inverse_masses[2] * push, values[1] -= type->inverse_masses[1] * push;
        else
            values[c + 1] += type->inverse_masses[c + 1] * push, values[0] -= type->inverse_masses[0] * push;
    }
}

/* Replace `wanted`, the changes of the constraints along `gradients`, by the multipliers that bring them about. */
INLINE void solve_multipliers(global const GroupType *type, const pack3 *gradients, const pack3 *bonds, pack *wanted)
{
    pack matrix[CONSTRAINTS][CONSTRAINTS];
    FOR_CONSTRAINTS(c)
        FOR_CONSTRAINTS(d)
            matrix[c][d] = type->coupling[c][d] * dots(gradients[c], bonds[d]) +
                           (c == d && type->lengths_squared[c] == 0 ? 1.f : 0.f);
    FOR_CONSTRAINTS(c) {
        pack inverse = 1 / matrix[c][c];
        wanted[c] *= inverse;
        FOR_CONSTRAINTS(d)
            if (d > c)
                matrix[c][d] *= inverse;
        FOR_CONSTRAINTS(row)
            if (row != c) {
                wanted[row] -= matrix[row][c] * wanted[c];
                FOR_CONSTRAINTS(d)
                    if (d > c)
                        matrix[row][d] -= matrix[row][c] * matrix[c][d];
            }
    }
}

/* Take out of the velocities whatever would change a length, as RATTLE does (Andersen, 1983). */
INLINE void project_velocities(global const GroupType *type, const pack3 *bonds, pack3 *velocities)
{
    pack multipliers[CONSTRAINTS];
    FOR_CONSTRAINTS(c)
        multipliers[c] = -dots(bonds[c], across(type, velocities, c));
    solve_multipliers(type, bonds, bonds, multipliers);
    push_along(type, bonds, multipliers, velocities);
}

/* Find, by Newton's method, the multipliers that restore the lengths after the moves, and say whether it
 * converged. It works on small differences only, so float32 holds a length to 1e-7. */
INLINE pack_int solve_positions(global const GroupType *type, const pack3 *bonds, const pack3 *moves, pack *multipliers)
{
    FOR_CONSTRAINTS(c)
        multipliers[c] = 0;
    pack_int close;
    ROLLED for (int iteration = 0; iteration < 20; iteration++) {
        pack3 gradients[CONSTRAINTS];
        pack steps[CONSTRAINTS];
        close = -1;
        FOR_CONSTRAINTS(c) {
            pack3 change = across(type, moves, c);
            FOR_CONSTRAINTS(d)
                change += thrice(type->coupling[c][d] * multipliers[d]) * bonds[d];
            float length_squared = type->lengths_squared[c];
            pack missing = length_squared - dots(bonds[c], bonds[c]) - dots(2 * bonds[c] + change, change);
            steps[c] = length_squared > 0 ? 0.5f * missing : 0;
            gradients[c] = bonds[c] + change;
            close &= size_of(steps[c]) <= 2e-5f * length_squared; /* the step below squares this error */
        }
        solve_multipliers(type, gradients, bonds, steps);
        FOR_CONSTRAINTS(c)
            multipliers[c] += steps[c];
        if (all_of(close))
            break;
    }
    return close;
}

/* Return a site's position, counted from member 0 as the arms are. */
INLINE pack3 site_arm(float4 weights, const pack3 *arms)
{
    return weights.x * arms[1] + weights.y * arms[2] + weights.z * crosses(arms[1], arms[2]);
}

INLINE void pass_site_force(float4 weights, const pack3 *arms, pack3 force, pack3 *forces)
{
    pack3 on_first = weights.x * force + weights.z * crosses(arms[2], force);
    pack3 on_second = weights.y * force + weights.z * crosses(force, arms[1]);
    forces[0] += force - on_first - on_second, forces[1] += on_first, forces[2] += on_second;
}

INLINE pack3 mass_weighted_mean(global const GroupType *type, const pack3 *values)
{
    pack3 sum = 0;
    FOR_MEMBERS(a)
        sum += type->masses[a] * values[a];
    return sum * type->inverse_total;
}
