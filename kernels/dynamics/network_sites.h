/* Virtual sites of any kind, in the form that nbocl/model/sites.py states. Sites on sites go by their level;
 * the loops over levels run at least once, so that no barrier is under a condition. */
#include "dynamics/bundle.h"

#define FOR_PARENTS(p, site) for (int p = site->first_parent; p < site->first_parent + site->parent_count; p++)

typedef struct {
    long3 base; /* the first parent's position */
    float3 u, v, x_axis, z_axis, offset;
    float per_u, per_normal; /* inverse lengths, or 0 */
} Frame;

INLINE float inverse_length(float3 v) { return dot3(v, v) > 0 ? inverse_root(dot3(v, v)) : 0; }

INLINE float3 arm_of(const Bundle *bundle, int p, long3 base)
{
    return separation(bundle->geometry, load_exact(bundle->exact, bundle->parents[p].atom), base);
}

INLINE Frame frame_of(const Bundle *bundle, global const NetworkSite *site)
{
    Frame frame = {.base = load_exact(bundle->exact, bundle->parents[site->first_parent].atom)};
    FOR_PARENTS(p, site) {
        float3 arm = arm_of(bundle, p, frame.base), weights = bundle->parents[p].weights.xyz;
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
INLINE float3 mapped(global const Geometry *geometry, global const NetworkSite *site, float3 x)
{
    if (site->map == MAP_CARTESIAN)
        return apply(site->matrix, x) + site->translation.xyz;
    float3 s = apply(site->matrix, apply(geometry->given_reciprocal, x)) + site->translation.xyz;
    return s.x * given_vector(geometry, 0) + s.y * given_vector(geometry, 1) + s.z * given_vector(geometry, 2);
}

/* Return what a force at the mapped position amounts to at the original. */
INLINE float3 unmapped_force(global const Geometry *geometry, global const NetworkSite *site, float3 force)
{
    if (site->map == MAP_CARTESIAN)
        return apply_transposed(site->matrix, force);
    float3 along_box = (float3)(dot3(force, given_vector(geometry, 0)), dot3(force, given_vector(geometry, 1)),
                                dot3(force, given_vector(geometry, 2)));
    return apply_transposed(geometry->given_reciprocal, apply_transposed(site->matrix, along_box));
}

INLINE void place_sites(Bundle *bundle)
{
    int level = 0;
    do {
        bundle_sync();
        FOR_BUNDLE(s, site) {
            global const NetworkSite *site = bundle->sites + s;
            if (site->level != level)
                continue;
            Frame frame = frame_of(bundle, site);
            if (site->map != MAP_NONE)
                frame.base = in_exact(mapped(bundle->geometry, site, in_nm(frame.base)));
            store_exact(bundle->exact, bundle->members[site->member].atom, frame.base + in_exact(frame.offset));
        }
    } while (level++ < bundle->first.top_level);
    bundle_sync();
}

/* Return the force on a member, with its shares of the forces on sites. It gathers them, so their order is fixed. */
INLINE float3 total_force(const Bundle *bundle, int a)
{
    int atom = bundle->members[a].atom;
    float3 force = force_on(&bundle->atoms, atom, bundle->atoms.slot_of[atom]);
    for (int n = bundle->members[a].first_role; n < bundle->members[a + 1].first_role; n++)
        force += bundle->shares[bundle->roles[n]].xyz;
    return force;
}

INLINE float3 across_axis(float3 v, float3 axis) { return v - dot3(v, axis) * axis; }

/* Share a site's force among its parents, and add to the virial what that changes. */
INLINE void share_force(const Bundle *bundle, global const NetworkSite *site, float *virial)
{
    Frame frame = frame_of(bundle, site);
    float4 at = site->in_frame;
    float3 force = total_force(bundle, site->member);
    float3 on_x_axis = at.x * force + at.y * cross3(force, frame.z_axis);
    float3 on_z_axis = at.z * force + at.y * cross3(frame.x_axis, force);
    float3 on_normal = frame.per_normal * across_axis(on_z_axis, frame.z_axis) + at.w * force;
    float3 on_u = frame.per_u * across_axis(on_x_axis, frame.x_axis) + cross3(frame.v, on_normal);
    float3 on_v = cross3(on_normal, frame.u);
    float3 on_base = site->map == MAP_NONE ? force : unmapped_force(bundle->geometry, site, force);
    add_symmetric(virial, -frame.offset, force);
    if (site->map == MAP_CARTESIAN) { /* a map of fractional coordinates follows a strain, and changes nothing */
        add_symmetric(virial, in_nm(frame.base), on_base);
        add_symmetric(virial, -mapped(bundle->geometry, site, in_nm(frame.base)), force);
    }
    FOR_PARENTS(p, site) {
        float3 weights = bundle->parents[p].weights.xyz;
        float3 share = weights.x * force + weights.y * on_u + weights.z * on_v;
        bundle->shares[p] = (float4)(share, 0), on_base -= share;
        add_symmetric(virial, arm_of(bundle, p, frame.base), share);
    }
    bundle->shares[site->first_parent] = (float4)(on_base, 0); /* whose weights are zero */
}

/* Share all the sites' forces, for `total_force`. */
INLINE void share_site_forces(const Bundle *bundle, float *virial)
{
    int level = bundle->first.top_level;
    do {
        bundle_sync();
        FOR_BUNDLE(s, site)
            if (bundle->sites[s].level == level)
                share_force(bundle, bundle->sites + s, virial);
    } while (level-- > 0);
    bundle_sync();
}
