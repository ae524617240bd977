/* Bonded interactions; docs/dynamics.md has the equations. All their atoms are home atoms. */
#include "forces/force_data.h"

$BondedInteraction
enum { BOND, UREY_BRADLEY, ANGLE, TORSION, IMPROPER, CMAP, DIRECT = 8 };

/* An interaction's energy, and the forces on its atoms. The second atom gets minus the sum of the others'. */
typedef struct {
    float energy;
    float3 first, third, fourth;
} BondedForces;

/* parameters = (r₀, k) */
INLINE BondedForces harmonic_bond(float3 d, float4 parameters)
{
    float length = sqrt(dot3(d, d)), excess = length - parameters.x;
    return (BondedForces){0.5f * parameters.y * excess * excess, -parameters.y * excess / GREATER(length, 1e-12f) * d};
}

/* Return atan2(y, x) for y >= 0. PoCL's own takes longer than all the rest of an angle. */
INLINE float angle_of(float y, float x)
{
#if KERNELS_CPU
    /* Turn the vector by a multiple of 45° to within 22.5° of the x axis, where a short series serves. */
    float size = fabs(x), edge = 0.41421356f; /* tan 22.5° */
    bool is_low = y <= edge * size, is_high = size < edge * y;
    float t = (is_low ? y : is_high ? -size : y - size) / GREATER(is_low ? size : is_high ? y : y + size, 1e-30f);
    float u = t * t, rest = t + t * u * (-0.33332761f + u * (0.19971983f + u * (-0.13825296f + u * 0.0790474f)));
    float eighths = is_low ? 0 : is_high ? 2 : 1;
    return x < 0 ? (4 - eighths) * M_PI_4_F - rest : eighths * M_PI_4_F + rest;
#else
    return atan2(y, x);
#endif
}

/* parameters = (θ₀, k). The angle comes from its sine and its cosine, so it is exact near 180° too. */
INLINE BondedForces harmonic_angle(float3 u, float3 v, float4 parameters)
{
    float3 normal = cross3(u, v);
    float area = sqrt(dot3(normal, normal)), excess = angle_of(area, dot3(u, v)) - parameters.x;
    normal *= -parameters.y * excess / GREATER(area, 1e-12f);
    return (BondedForces){0.5f * parameters.y * excess * excess, cross3(u, normal) / dot3(u, u),
                    cross3(normal, v) / dot3(v, v)};
}

/* A dihedral angle, and its derivatives (Blondel and Karplus, J. Comput. Chem. 17, 1132, 1996). */
typedef struct {
    float cosine, sine;
    BondedForces gradient;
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

INLINE BondedForces torsion_forces(Dihedral angle, float energy, float slope)
{
    return (BondedForces){energy, -slope * angle.gradient.first, -slope * angle.gradient.third,
                    -slope * angle.gradient.fourth};
}

/* parameters = (n, a, b, c) for c + a cos nφ + b sin nφ. */
INLINE BondedForces periodic_torsion(Dihedral angle, float4 parameters)
{
    float2 turn = (float2)(1, 0);
    ROLLED for (int n = 0; n < (int)parameters.x; n++)
        turn = (float2)(turn.x * angle.cosine - turn.y * angle.sine, turn.x * angle.sine + turn.y * angle.cosine);
    return torsion_forces(angle, parameters.w + parameters.y * turn.x + parameters.z * turn.y,
        parameters.x * (parameters.z * turn.x - parameters.y * turn.y));
}

/* parameters = (cos φ₀, sin φ₀, k) */
INLINE BondedForces harmonic_improper(Dihedral angle, float4 parameters)
{
    float excess = atan2(angle.sine * parameters.x - angle.cosine * parameters.y,
                         angle.cosine * parameters.x + angle.sine * parameters.y);
    return torsion_forces(angle, parameters.z * excess * excess, 2 * parameters.z * excess);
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

/* CMAP (MacKerell, Feig and Brooks, J. Comput. Chem. 25, 1400, 2004). It is listed once for each of its two
 * dihedrals, with the map or its transpose, so that it needs only four forces. Each gives half the energy. */
INLINE BondedForces cmap_half(Dihedral own, Dihedral other, global const float *map, int size)
{
    Knots along = knots_at(own, size), across = knots_at(other, size);
    float weights[4] = {across.weights.x, across.weights.y, across.weights.z, across.weights.w};
    float4 line = 0;
    UNROLL for (int n = 0; n < 4; n++) {
        global const float *row = map + (across.first + n) % size * size;
        line += weights[n] * (float4)(row[along.first % size], row[(along.first + 1) % size],
                                      row[(along.first + 2) % size], row[(along.first + 3) % size]);
    }
    return torsion_forces(own, 0.5f * dot(line, along.weights), dot(line, along.slopes));
}

/* The vectors go from the second atom to the first and the third, from the third to the fourth and, for CMAP, from the
 * fourth to the fifth. */
INLINE BondedForces bonded_forces(BondedInteraction item, float3 back, float3 axis, float3 ahead, float3 beyond,
    global const float *cmaps)
{
    int kind = item.kind & ~DIRECT;
    if (kind == BOND || kind == UREY_BRADLEY)
        return harmonic_bond(back, item.parameters);
    if (kind == ANGLE)
        return harmonic_angle(back, axis, item.parameters);
    Dihedral angle = dihedral(back, axis, ahead);
    if (kind == TORSION)
        return periodic_torsion(angle, item.parameters);
    if (kind == IMPROPER)
        return harmonic_improper(angle, item.parameters);
    return cmap_half(angle, dihedral(-axis, ahead, beyond), cmaps + item.map_start, item.map_size);
}

INLINE void add_to_atom(const ForceData *data, int atom, float3 force)
{
    add_force(data->i.forces, data->i.slots, data->i.slot_of[atom], force, data->sums);
}

INLINE float3 vector_between(const ForceData *data, bool direct, int from, int to)
{
    long3 head = load_exact(data->i.exact, to), tail = load_exact(data->i.exact, from);
    return direct ? in_nm(head - tail) : separation(data->geometry, head, tail);
}

/* Evaluate the n-th bonded interaction. One of fewer than four atoms repeats its last. */
INLINE void bonded_interaction(const ForceData *data, int n, float *sums, global const BondedInteraction *bonded,
    global const float *cmaps)
{
    BondedInteraction item = bonded[n];
    int4 atoms = item.atoms;
    int kind = item.kind & ~DIRECT;
    bool direct = item.kind & DIRECT;
    float3 back = vector_between(data, direct, atoms.y, atoms.x);
    float3 axis = vector_between(data, direct, atoms.y, atoms.z);
    float3 ahead = vector_between(data, direct, atoms.z, atoms.w);
    float3 beyond = kind == CMAP ? vector_between(data, direct, atoms.w, item.fifth_atom) : 0;
    BondedForces result = bonded_forces(item, back, axis, ahead, beyond, cmaps);
    add_to_atom(data, atoms.x, result.first);
    add_to_atom(data, atoms.y, -result.first - result.third - result.fourth);
    add_to_atom(data, atoms.z, result.third);
    add_to_atom(data, atoms.w, result.fourth);

    UNROLL for (int each = BOND; each <= CMAP; each++) /* the slots are in the order of the kinds */
        sums[SUM_BOND + each] += kind == each ? result.energy : 0;
    add_virial(sums, back, result.first);
    add_virial(sums, axis, result.third + result.fourth);
    add_virial(sums, ahead, result.fourth);
}
