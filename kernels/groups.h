/* Groups: atoms that constraints or virtual sites tie together, so that one work-item can move them.
 *
 * Link c joins member 0 to member c + 1, which makes a star, such as a methyl group. In a triangle, such as
 * water, link 2 joins members 1 and 2 instead. A lone atom is a group with no links. One solver serves all:
 * a link that is not there has no direction, and 1 on the diagonal. */
#include "geometry.h"

#define LINKS (MEMBERS - 1)
#define FOR_MEMBERS(a) UNROLL for (int a = 0; a < MEMBERS; a++)
#define FOR_LINKS(c) UNROLL for (int c = 0; c < LINKS; c++)
#define FOR_SITES(s, group) UNROLL for (int s = 0; s < SITES; s++) if (group.sites[s] >= 0)

/* dynamics/groups.py fills these in. A member or site that is not there has the index -1. */
typedef struct __attribute__((aligned(16))) {
    int atoms[5], sites[2], shape;
} Group;

typedef struct {
    float4 site_weights[2]; /* on the arms to members 1 and 2, and on their cross product */
    float coupling[4][4];   /* how a unit push along one link moves the ends of another */
    float lengths_squared[4];
    float masses[5], inverse_masses[5];
    float inverse_total;
    int triangle;
} Shape;

/* Return the difference of the values at a link's ends. */
INLINE float3 across(const Shape *shape, const float3 *values, int c)
{
    return c == 2 && shape->triangle ? values[2] - values[1] : values[c + 1] - values[0];
}

/* Return in `bonds` the links' vectors, from the members' positions. */
INLINE void find_bonds(const Shape *shape, const float3 *arms, float3 *bonds)
{
    FOR_LINKS(c)
        bonds[c] = shape->lengths_squared[c] > 0 ? across(shape, arms, c) : 0;
}

/* Push the ends of each link apart by its multiplier times its vector, over their masses. */
INLINE void push_along(const Shape *shape, const float3 *bonds, const float *multipliers,
    float3 *values)
{
    FOR_LINKS(c) {
        float3 push = multipliers[c] * bonds[c];
        if (c == 2 && shape->triangle)
            values[2] += shape->inverse_masses[2] * push, values[1] -= shape->inverse_masses[1] * push;
        else
            values[c + 1] += shape->inverse_masses[c + 1] * push, values[0] -= shape->inverse_masses[0] * push;
    }
}

/* Replace `wanted`, a change for each link along `facing`, by the multipliers that make it. */
INLINE void solve_links(const Shape *shape, const float3 *facing, const float3 *bonds,
    float *wanted)
{
    float matrix[LINKS][LINKS];
    FOR_LINKS(c)
        FOR_LINKS(d)
            matrix[c][d] = shape->coupling[c][d] * dot3(facing[c], bonds[d]) +
                           (c == d && shape->lengths_squared[c] == 0);
    FOR_LINKS(c) {
        float inverse = 1 / matrix[c][c];
        wanted[c] *= inverse;
        FOR_LINKS(d)
            if (d > c)
                matrix[c][d] *= inverse;
        FOR_LINKS(row)
            if (row != c) {
                wanted[row] -= matrix[row][c] * wanted[c];
                FOR_LINKS(d)
                    if (d > c)
                        matrix[row][d] -= matrix[row][c] * matrix[c][d];
            }
    }
}

/* Take out of the velocities whatever would change a link's length. */
INLINE void project(const Shape *shape, const float3 *bonds, float3 *velocities)
{
    float multipliers[LINKS];
    FOR_LINKS(c)
        multipliers[c] = -dot3(bonds[c], across(shape, velocities, c));
    solve_links(shape, bonds, bonds, multipliers);
    push_along(shape, bonds, multipliers, velocities);
}

/* Find, by Newton's method, the pushes that give the links their lengths after the moves, and say whether
 * it converged. All is in terms of small differences, so float32 holds a length to 1e-7. */
INLINE bool constrain(const Shape *shape, const float3 *bonds, const float3 *moves,
    float *multipliers)
{
    FOR_LINKS(c)
        multipliers[c] = 0;
    _Pragma("unroll 1") for (int iteration = 0; iteration < 20; iteration++) {
        float3 facing[LINKS];
        float steps[LINKS];
        bool close = true;
        FOR_LINKS(c) {
            float3 change = across(shape, moves, c);
            FOR_LINKS(d)
                change += shape->coupling[c][d] * multipliers[d] * bonds[d];
            float length_squared = shape->lengths_squared[c];
            float missing = length_squared - dot3(bonds[c], bonds[c]) - dot3(2 * bonds[c] + change, change);
            steps[c] = length_squared > 0 ? 0.5f * missing : 0;
            facing[c] = bonds[c] + change;
            close &= fabs(steps[c]) <= 2e-5f * length_squared; /* the last step squares this */
        }
        solve_links(shape, facing, bonds, steps);
        FOR_LINKS(c)
            multipliers[c] += steps[c];
        if (close)
            return true;
    }
    return false;
}

/* Return a site's position, counted from member 0 as the arms are. */
INLINE float3 site_arm(float4 weights, const float3 *arms)
{
    return weights.x * arms[1] + weights.y * arms[2] + weights.z * cross3(arms[1], arms[2]);
}

INLINE void pass_site_force(float4 weights, const float3 *arms, float3 force, float3 *forces)
{
    float3 on_first = weights.x * force + weights.z * cross3(arms[2], force);
    float3 on_second = weights.y * force + weights.z * cross3(force, arms[1]);
    forces[0] += force - on_first - on_second, forces[1] += on_first, forces[2] += on_second;
}

INLINE float3 mass_weighted_mean(const Shape *shape, const float3 *values)
{
    float3 sum = 0;
    FOR_MEMBERS(a)
        sum += shape->masses[a] * values[a];
    return sum * shape->inverse_total;
}
