/* Bonded terms. engine/bonded.py packs them; docs/dynamics.md has the equations. All atoms are in the i zone. */

/* What a term does: its energy, and the forces on its atoms but the second, which takes the balance. */
typedef struct {
    float energy;
    float3 first, third, fourth;
} Action;

/* parameters = (r₀, k) */
INLINE Action stretch(float3 arm, float4 parameters)
{
    float length = sqrt(dot3(arm, arm)), excess = length - parameters.x;
    return (Action){0.5f * parameters.y * excess * excess, -parameters.y * excess / GREATER(length, 1e-12f) * arm};
}

/* parameters = (θ₀, k). The angle comes from its sine and its cosine, so it is exact near 180° too. */
INLINE Action bend(float3 u, float3 v, float4 parameters)
{
    float3 normal = cross3(u, v);
    float area = sqrt(dot3(normal, normal)), excess = atan2(area, dot3(u, v)) - parameters.x;
    normal *= -parameters.y * excess / GREATER(area, 1e-12f);
    return (Action){0.5f * parameters.y * excess * excess, cross3(u, normal) / dot3(u, u),
                    cross3(normal, v) / dot3(v, v)};
}

/* A dihedral angle, and in `gradient` its derivatives. */
typedef struct {
    float cosine, sine;
    Action gradient;
} Dihedral;

/* The arguments are the vectors from the second atom to the first and third, and from the third to the fourth. */
INLINE Dihedral dihedral(float3 back, float3 axis, float3 ahead)
{
    float3 m = cross3(axis, back), n = cross3(axis, ahead);
    float m_squared = GREATER(dot3(m, m), 1e-18f), n_squared = GREATER(dot3(n, n), 1e-18f);
    float length = sqrt(dot3(axis, axis)), norm = inverse_root(m_squared * n_squared);
    float3 first = -length / m_squared * m, fourth = length / n_squared * n;
    float3 shared = (dot3(back, axis) * first + dot3(ahead, axis) * fourth) / dot3(axis, axis);
    return (Dihedral){dot3(m, n) * norm, -length * dot3(back, n) * norm, {0, first, -fourth - shared, fourth}};
}

INLINE Action twist(Dihedral angle, float energy, float slope)
{
    return (Action){energy, -slope * angle.gradient.first, -slope * angle.gradient.third,
                    -slope * angle.gradient.fourth};
}

/* parameters = (n, a, b, c) for c + a cos nφ + b sin nφ. */
INLINE Action periodic_torsion(Dihedral angle, float4 parameters)
{
    float2 turn = (float2)(1, 0);
    for (int n = 0; n < (int)parameters.x; n++)
        turn = (float2)(turn.x * angle.cosine - turn.y * angle.sine, turn.x * angle.sine + turn.y * angle.cosine);
    return twist(angle, parameters.w + parameters.y * turn.x + parameters.z * turn.y,
        parameters.x * (parameters.z * turn.x - parameters.y * turn.y));
}

/* parameters = (cos φ₀, sin φ₀, k) */
INLINE Action harmonic_improper(Dihedral angle, float4 parameters)
{
    float excess = atan2(angle.sine * parameters.x - angle.cosine * parameters.y,
                         angle.cosine * parameters.x + angle.sine * parameters.y);
    return twist(angle, parameters.z * excess * excess, 2 * parameters.z * excess);
}

/* Four cubic B-splines, on the knots from `first` on, and their slopes per radian. */
typedef struct {
    int first;
    float4 weights, slopes;
} Knots;

INLINE Knots knots_at(Dihedral angle, int size)
{
    float per_radian = size / (2 * M_PI_F), at = atan2(angle.sine, angle.cosine) * per_radian;
    float t = at - floor(at), s = 1 - t;
    return (Knots){clamp((int)floor(at), -size, size) - 1 + 2 * size,
        (float4)(s * s * s, 4 - t * t * (6 - 3 * t), 4 - s * s * (6 - 3 * s), t * t * t) * (1.f / 6),
        (float4)(-s * s, t * (3 * t - 4), s * (4 - 3 * s), t * t) * (0.5f * per_radian)};
}

/* A CMAP term is packed twice, once for each of its dihedrals, as the map or its transpose, so that it needs
 * no more than four forces. Each gives half the energy. */
INLINE Action cmap_half(Dihedral own, Dihedral other, global const float *map, int size)
{
    Knots along = knots_at(own, size), across = knots_at(other, size);
    float weights[4] = {across.weights.x, across.weights.y, across.weights.z, across.weights.w};
    float4 line = 0;
    UNROLL for (int n = 0; n < 4; n++) {
        global const float *row = map + (across.first + n) % size * size;
        line += weights[n] * (float4)(row[along.first % size], row[(along.first + 1) % size],
                                      row[(along.first + 2) % size], row[(along.first + 3) % size]);
    }
    return twist(own, 0.5f * dot(line, along.weights), dot(line, along.slopes));
}

INLINE void push(const Scene *scene, int atom, float3 force)
{
    add_force(scene->i.forces, scene->i.slots, scene->i.slot_of[atom], force, scene->tally);
}

INLINE float3 arm(const Scene *scene, int from, int to)
{
    return separation(scene->geometry, load_exact(scene->i.exact, to), load_exact(scene->i.exact, from));
}

/* A term of fewer than four atoms repeats its last. For CMAP, parameters = (a fifth atom, where the map starts,
 * its size); the other dihedral is made of the last four. */
INLINE void bonded_term(const Scene *scene, int kind, int4 atoms, float4 parameters, float *sums)
{
    float3 back = arm(scene, atoms.y, atoms.x), axis = arm(scene, atoms.y, atoms.z);
    float3 ahead = arm(scene, atoms.z, atoms.w);
    Action action;
    if (kind < ANGLE)
        action = stretch(back, parameters);
    else if (kind == ANGLE)
        action = bend(back, axis, parameters);
    else {
        Dihedral angle = dihedral(back, axis, ahead);
        if (kind == TORSION)
            action = periodic_torsion(angle, parameters);
        else if (kind == IMPROPER)
            action = harmonic_improper(angle, parameters);
        else {
            int4 where = convert_int4(parameters);
            action = cmap_half(angle, dihedral(-axis, ahead, arm(scene, atoms.w, where.x)), scene->maps + where.y,
                where.z);
        }
    }
    push(scene, atoms.x, action.first);
    push(scene, atoms.y, -action.first - action.third - action.fourth);
    push(scene, atoms.z, action.third);
    push(scene, atoms.w, action.fourth);

    UNROLL for (int other = BOND; other <= CMAP; other++)
        sums[SUM_BONDED + other - BOND] += kind == other ? action.energy : 0;
    float3 middle = action.third + action.fourth;
    ADD_VIRIAL(sums + SUM_VIRIAL, back.x, back.y, back.z, action.first.x, action.first.y, action.first.z);
    ADD_VIRIAL(sums + SUM_VIRIAL, axis.x, axis.y, axis.z, middle.x, middle.y, middle.z);
    ADD_VIRIAL(sums + SUM_VIRIAL, ahead.x, ahead.y, ahead.z, action.fourth.x, action.fourth.y, action.fourth.z);
}
