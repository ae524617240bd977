/* What the solver of network_constraints.h iterates on, in two forms with the same arithmetic.
 *
 * Where a bundle fits in a GPU's local memory, each work-item keeps its TURNS atoms and constraints in registers, and
 * an iteration touches no global memory. Otherwise TURNS is 0, and the iterates are the bundle's arrays. */
#include "dynamics/bundle.h"

/* A work-item's part of a Jacobi step z. The sums are r · z, r · p, z · A z and z · A p, for the residuals r and the
 * last stride p. The maximum is of a residual over its squared length. */
typedef struct {
    Reduction reduction;
    int worst; /* the constraint that has it */
} Trial;

INLINE float3 across_constraint(const Bundle *bundle, global const float4 *vectors, int c)
{
    int2 ends = bundle->constraints[c].ends;
    return vectors[ends.y].xyz - vectors[ends.x].xyz;
}

/* Return a constraint's part of z. */
INLINE float jacobi_step(Trial *trial, int c, float4 bond, float2 scales, float3 difference, float curvature,
    float last_stride)
{
    float residual = bond.w - dot3(bond.xyz + 0.5f * curvature * difference, difference);
    float step = residual * scales.x, error = fabs(residual) * scales.y;
    trial->reduction.sums.x += residual * step, trial->reduction.sums.y += residual * last_stride;
    if (!(error <= trial->reduction.most))
        trial->reduction.most = error < INFINITY ? error : INFINITY, trial->worst = c;
    return step;
}

INLINE float2 scales_of(const Bundle *bundle, int c)
{
    return (float2)(bundle->constraints[c].inverse_diagonal, bundle->constraints[c].per_length_squared);
}

/* Return what the impulse of z does to an atom's vector. */
INLINE float3 respond(Trial *trial, float3 impulse, float inverse_mass, float3 last_stride)
{
    trial->reduction.sums.z += inverse_mass * dot3(impulse, impulse);
    trial->reduction.sums.w += dot3(impulse, last_stride);
    return inverse_mass * impulse;
}

INLINE float sign_at(int end) { return end & 1 ? 1.f : -1.f; }

#if TURNS

#define FOR_TURNS(turn) UNROLL for (int turn = 0; turn < TURNS; turn++)
#define AT(turn) (LANE + turn * WIDTH)
#define NO_END (2 * TURNS * WIDTH) /* of the constraint after the last, whose impulse stays zero */

/* Atoms and constraints are counted from the bundle's first. Those past its last are zero, and add nothing. */
typedef struct {
    float3 vectors[TURNS], strides[TURNS], trials[TURNS];
    float inverse_masses[TURNS];
    uint2 ends_at[TURNS]; /* an atom's first four, in 16 bits each */
    uint have_more;       /* a bit for each turn's atom */
    float4 bonds[TURNS];
    float2 scales[TURNS];
    uint ends[TURNS]; /* a constraint's atoms, in 16 bits each */
    float steps[TURNS], last_steps[TURNS], multipliers[TURNS];
} Iterates;

INLINE float3 shared_vector(const Bundle *bundle, int n)
{
    local const float *at = bundle->on_chip->vectors + 3 * n;
    return (float3)(at[0], at[1], at[2]);
}

INLINE void share_vector(const Bundle *bundle, int n, float3 vector)
{
    local float *at = bundle->on_chip->vectors + 3 * n;
    at[0] = vector.x, at[1] = vector.y, at[2] = vector.z;
}

INLINE float3 impulse_at(const Bundle *bundle, int end) { return sign_at(end) * shared_vector(bundle, end >> 1); }

INLINE void start_iterates(const Bundle *bundle, Iterates *own, global const float4 *vectors)
{
    own->have_more = 0;
    FOR_TURNS(turn) {
        int a = bundle->first.atom + AT(turn), c = bundle->first.constraint + AT(turn), first = 0, count = 0;
        own->vectors[turn] = own->strides[turn] = 0, own->inverse_masses[turn] = 0;
        if (a < bundle->end.atom) {
            own->vectors[turn] = vectors[a].xyz, own->inverse_masses[turn] = bundle->members[a].inverse_mass;
            first = bundle->members[a].first_end, count = bundle->members[a + 1].first_end - first;
        }
        uint ends[4];
        UNROLL for (int n = 0; n < 4; n++)
            ends[n] = n < count ? bundle->ends[first + n] - 2 * bundle->first.constraint : NO_END;
        own->ends_at[turn] = (uint2)(ends[0] | ends[1] << 16, ends[2] | ends[3] << 16);
        own->have_more |= (count > 4) << turn;

        own->bonds[turn] = 0, own->scales[turn] = 0, own->ends[turn] = NO_END / 2 * 0x10001u;
        own->last_steps[turn] = own->multipliers[turn] = 0;
        if (c < bundle->end.constraint) {
            int2 atoms = bundle->constraints[c].ends - bundle->first.atom;
            own->bonds[turn] = bundle->bonds[c], own->scales[turn] = scales_of(bundle, c);
            own->ends[turn] = atoms.x | atoms.y << 16;
        }
    }
    if (LANE == 0)
        share_vector(bundle, NO_END / 2, 0);
}

/* The local vectors are first the atoms', and then the constraints' impulses. A reduction's barriers come
 * between calls. */
INLINE void try_jacobi_step(const Bundle *bundle, Iterates *own, float curvature, Trial *trial)
{
    FOR_TURNS(turn)
        share_vector(bundle, AT(turn), own->vectors[turn]);
    bundle_sync();
    FOR_TURNS(turn) {
        float3 difference =
            shared_vector(bundle, own->ends[turn] >> 16) - shared_vector(bundle, own->ends[turn] & 0xffff);
        own->steps[turn] = jacobi_step(trial, bundle->first.constraint + AT(turn), own->bonds[turn], own->scales[turn],
            difference, curvature, own->last_steps[turn]);
    }
    bundle_sync();
    FOR_TURNS(turn)
        share_vector(bundle, AT(turn), own->steps[turn] * own->bonds[turn].xyz);
    bundle_sync();
    FOR_TURNS(turn) {
        uint2 ends = own->ends_at[turn];
        float3 impulse = impulse_at(bundle, ends.x & 0xffff) + impulse_at(bundle, ends.x >> 16) +
                         impulse_at(bundle, ends.y & 0xffff) + impulse_at(bundle, ends.y >> 16);
        if (own->have_more >> turn & 1) {
            global const NetworkAtom *member = bundle->members + bundle->first.atom + AT(turn);
            for (int n = member[0].first_end + 4; n < member[1].first_end; n++)
                impulse += impulse_at(bundle, bundle->ends[n] - 2 * bundle->first.constraint);
        }
        own->trials[turn] = respond(trial, impulse, own->inverse_masses[turn], own->strides[turn]);
    }
}

INLINE void take_stride(const Bundle *bundle, Iterates *own, float of_trial, float of_last)
{
    FOR_TURNS(turn) {
        own->vectors[turn] += own->strides[turn] = of_trial * own->trials[turn] + of_last * own->strides[turn];
        own->multipliers[turn] += own->last_steps[turn] = of_trial * own->steps[turn] + of_last * own->last_steps[turn];
    }
}

INLINE void finish_iterates(const Bundle *bundle, const Iterates *own, global float4 *vectors)
{
    FOR_TURNS(turn) {
        if (bundle->first.atom + AT(turn) < bundle->end.atom)
            vectors[bundle->first.atom + AT(turn)] = (float4)(own->vectors[turn], 0);
        if (KEEP_MULTIPLIERS && bundle->first.constraint + AT(turn) < bundle->end.constraint)
            bundle->multipliers[bundle->first.constraint + AT(turn)].x = own->multipliers[turn];
    }
    bundle_sync();
}

#else

typedef struct {
    global float4 *vectors;
} Iterates;

INLINE void start_iterates(const Bundle *bundle, Iterates *iterates, global float4 *vectors)
{
    iterates->vectors = vectors;
    FOR_ATOMS(a)
        bundle->strides[a] = 0;
    FOR_CONSTRAINTS(c)
        bundle->multipliers[c] = 0; /* y is the last stride */
}

INLINE void try_jacobi_step(const Bundle *bundle, Iterates *iterates, float curvature, Trial *trial)
{
    bundle_sync();
    FOR_CONSTRAINTS(c) {
        float4 bond = bundle->bonds[c];
        float step = jacobi_step(trial, c, bond, scales_of(bundle, c), across_constraint(bundle, iterates->vectors, c),
            curvature, bundle->multipliers[c].y);
        bundle->impulses[c] = (float4)(step * bond.xyz, step);
    }
    bundle_sync();
    FOR_ATOMS(a) {
        float3 impulse = 0;
        for (int n = bundle->members[a].first_end; n < bundle->members[a + 1].first_end; n++)
            impulse += sign_at(bundle->ends[n]) * bundle->impulses[bundle->ends[n] >> 1].xyz;
        bundle->trials[a] =
            (float4)(respond(trial, impulse, bundle->members[a].inverse_mass, bundle->strides[a].xyz), 0);
    }
}

INLINE void take_stride(const Bundle *bundle, Iterates *iterates, float of_trial, float of_last)
{
    FOR_ATOMS(a) {
        float4 stride = of_trial * bundle->trials[a] + of_last * bundle->strides[a];
        bundle->strides[a] = stride, iterates->vectors[a] += stride;
    }
    FOR_CONSTRAINTS(c) {
        float stride = of_trial * bundle->impulses[c].w + of_last * bundle->multipliers[c].y;
        bundle->multipliers[c] = (float4)(bundle->multipliers[c].x + stride, stride, 0, 0);
    }
}

INLINE void finish_iterates(const Bundle *bundle, const Iterates *iterates, global float4 *vectors) {}

#endif
