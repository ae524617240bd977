/* One virtual site of any kind, in the form that nbocl/model/sites.py states. */
#include "box.h"

$Site
$SiteParent

/* Where the sites' parents are. */
typedef struct {
    global const Geometry *geometry;
    global const SiteParent *parents;
    global const long *exact;
} Parents;

#define FOR_PARENTS(p, site) for (int p = site->first_parent; p < site->first_parent + site->parent_count; p++)

typedef struct {
    long3 base; /* the first parent's position */
    float3 u, v, x_axis, z_axis, offset;
    float per_u, per_normal; /* inverse lengths, or 0 */
} Frame;

INLINE float inverse_length(float3 v) { return dot3(v, v) > 0 ? inverse_root(dot3(v, v)) : 0; }

INLINE float3 arm_of(const Parents *of, int p, long3 base)
{
    return separation(of->geometry, load_exact(of->exact, of->parents[p].atom), base);
}

INLINE Frame frame_of(const Parents *of, global const Site *site)
{
    Frame frame = {.base = load_exact(of->exact, of->parents[site->first_parent].atom)};
    FOR_PARENTS(p, site) {
        float3 arm = arm_of(of, p, frame.base), weights = of->parents[p].weights.xyz;
        frame.offset += weights.x * arm, frame.u += weights.y * arm, frame.v += weights.z * arm;
    }
    float3 normal = cross3(frame.u, frame.v);
    frame.per_u = inverse_length(frame.u), frame.per_normal = inverse_length(normal);
    frame.x_axis = frame.per_u * frame.u, frame.z_axis = frame.per_normal * normal;
    float4 at = site->in_frame;
    frame.offset += at.x * frame.x_axis + at.y * cross3(frame.z_axis, frame.x_axis) + at.z * frame.z_axis +
                    at.w * normal;
    return frame;
}

INLINE float3 apply_transposed(global const float4 *rows, float3 v)
{
    return v.x * rows[0].xyz + v.y * rows[1].xyz + v.z * rows[2].xyz;
}

INLINE float3 given_vector(global const Geometry *geometry, int axis) { return in_nm(geometry->given_box[axis].xyz); }

/* Return where a site's map takes a position. */
INLINE float3 mapped(global const Geometry *geometry, global const Site *site, float3 x)
{
    if (site->map == MAP_CARTESIAN)
        return apply(site->matrix, x) + site->translation.xyz;
    float3 s = apply(site->matrix, apply(geometry->given_reciprocal, x)) + site->translation.xyz;
    return s.x * given_vector(geometry, 0) + s.y * given_vector(geometry, 1) + s.z * given_vector(geometry, 2);
}

/* Return what a force at the mapped position amounts to at the original. */
INLINE float3 unmapped_force(global const Geometry *geometry, global const Site *site, float3 force)
{
    if (site->map == MAP_CARTESIAN)
        return apply_transposed(site->matrix, force);
    float3 along_box = (float3)(dot3(force, given_vector(geometry, 0)), dot3(force, given_vector(geometry, 1)),
                                dot3(force, given_vector(geometry, 2)));
    return apply_transposed(geometry->given_reciprocal, apply_transposed(site->matrix, along_box));
}

INLINE long3 site_position(const Parents *of, global const Site *site)
{
    Frame frame = frame_of(of, site);
    if (site->map != MAP_NONE)
        frame.base = in_exact(mapped(of->geometry, site, in_nm(frame.base)));
    return frame.base + in_exact(frame.offset);
}

INLINE float3 across_axis(float3 v, float3 axis) { return v - dot3(v, axis) * axis; }

/* Add r ⊗ f to a 3 × 3 matrix. */
INLINE void add_moment(float *matrix, float3 r, float3 f)
{
    matrix[0] += r.x * f.x, matrix[1] += r.x * f.y, matrix[2] += r.x * f.z;
    matrix[3] += r.y * f.x, matrix[4] += r.y * f.y, matrix[5] += r.y * f.z;
    matrix[6] += r.z * f.x, matrix[7] += r.z * f.y, matrix[8] += r.z * f.z;
}

/* Write each parent's share of the force on a site, and add to a 3 × 3 virial what that changes. */
INLINE void share_force(const Parents *of, global const Site *site, float3 force, global float4 *shares, float *virial)
{
    Frame frame = frame_of(of, site);
    float4 at = site->in_frame;
    float3 on_x_axis = at.x * force + at.y * cross3(force, frame.z_axis);
    float3 on_z_axis = at.z * force + at.y * cross3(frame.x_axis, force);
    float3 on_normal = frame.per_normal * across_axis(on_z_axis, frame.z_axis) + at.w * force;
    float3 on_u = frame.per_u * across_axis(on_x_axis, frame.x_axis) + cross3(frame.v, on_normal);
    float3 on_v = cross3(on_normal, frame.u);
    float3 on_base = site->map == MAP_NONE ? force : unmapped_force(of->geometry, site, force);
    add_moment(virial, -frame.offset, force);
    if (site->map == MAP_CARTESIAN) { /* a map of fractional coordinates follows a strain, and changes nothing */
        add_moment(virial, in_nm(frame.base), on_base);
        add_moment(virial, -mapped(of->geometry, site, in_nm(frame.base)), force);
    }
    FOR_PARENTS(p, site) {
        float3 weights = of->parents[p].weights.xyz;
        float3 share = weights.x * force + weights.y * on_u + weights.z * on_v;
        shares[p] = (float4)(share, 0), on_base -= share;
        add_moment(virial, arm_of(of, p, frame.base), share);
    }
    shares[site->first_parent] = (float4)(on_base, 0); /* whose weights are zero */
}
