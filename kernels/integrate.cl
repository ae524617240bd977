/* The step from forces to new positions. A work-item takes one group. */
#include "clock.h"
#include "groups.h"
#include "random.h"

#define LONGEST_MOVE 0.25f /* nm in one step; an atom that goes further has blown up */

typedef struct {
    global const long *exact;
    global const float4 *velocities, *mesh_forces; /* the second may be null */
    global const int *slot_of;
    global const Accumulator *forces;
    int slots;
} Atoms;

/* A group as it stands. Arms are counted from member 0, and the sites' forces have been passed on. */
typedef struct {
    long3 exact[MEMBERS];
    int slots[MEMBERS], site_slots[2];
    float3 arms[MEMBERS], velocities[MEMBERS], forces[MEMBERS], bonds[LINKS];
    float moment; /* the sum of arm · force, with each site's force where it acts */
} Body;

INLINE float3 force_on(const Atoms *atoms, int atom, int slot)
{
    float3 force = read_force(atoms->forces, atoms->slots, slot);
    return atoms->mesh_forces ? force + atoms->mesh_forces[atom].xyz : force;
}

/* A member that is not there reads member 0, so that all the loads can be under way at once. */
INLINE Body load_body(const Atoms *atoms, Group group, const Shape *shape)
{
    Body body = {.moment = 0};
    FOR_MEMBERS(a) {
        bool there = group.atoms[a] >= 0;
        int atom = there ? group.atoms[a] : group.atoms[0];
        body.exact[a] = load_exact(atoms->exact, atom);
        body.arms[a] = in_nm(body.exact[a] - body.exact[0]);
        body.slots[a] = atoms->slot_of[atom];
        float3 velocity = atoms->velocities[atom].xyz, force = force_on(atoms, atom, body.slots[a]);
        body.velocities[a] = there ? velocity : 0, body.forces[a] = there ? force : 0;
        body.moment += dot3(body.arms[a], body.forces[a]);
    }
    FOR_SITES(s, group) {
        body.site_slots[s] = atoms->slot_of[group.sites[s]];
        float3 force = force_on(atoms, group.sites[s], body.site_slots[s]);
        body.moment += dot3(site_arm(shape->site_weights[s], body.arms), force);
        pass_site_force(shape->site_weights[s], body.arms, force, body.forces);
    }
    find_bonds(shape, body.arms, body.bonds);
    return body;
}

/* Groups go by atom, so their slots lie all over memory. */
INLINE void fetch_slots(const Atoms *atoms, global const float4 *placed, Group group)
{
    FOR_MEMBERS(a) {
        int slot = atoms->slot_of[max(group.atoms[a], 0)];
        fetch_soon(placed + slot);
        for (size_t part = 0; part < PARTS; part++)
            fetch_soon(atoms->forces + part * atoms->slots + slot);
    }
}

INLINE bool is_clash(float3 force) { return !(size_of(force) < 0.5f * LARGEST_FORCE); }

/* For the minimiser: atoms on top of each other have no direction to part in, so they get one at random. */
INLINE float3 tamed(float3 force, float3 random)
{
    float size = size_of(force);
    return (size < 0x1p120f ? force * (1 / size) + 0.1f * random : random) * 1e9f;
}

INLINE void limit_speed(float3 *velocities, float limit)
{
    float fastest = limit * limit;
    FOR_MEMBERS(a)
        fastest = GREATER(fastest, dot3(velocities[a], velocities[a]));
    FOR_MEMBERS(a)
        velocities[a] *= limit * inverse_root(fastest);
}

INLINE long3 in_exact(float3 x)
{
    x *= EXACT_PER_NM;
    return (long3)((long)x.x, (long)x.y, (long)x.z);
}

/* Put an atom at a new position. Returns the squares of its distances from its anchor and from the origin. */
INLINE float2 put_atom(global const Geometry *geometry, int atom, int slot, long3 x, float4 anchor,
    global long *exact, global float4 *placed)
{
    store_exact(exact, atom, x);
    float4 here = place(geometry, x, anchor);
    global float *to = (global float *)(placed + slot);
    *(global float2 *)to = here.xy, to[2] = here.z;
    return (float2)(here.w, dot3(here.xyz, here.xyz));
}

/* Take a step of the Langevin middle scheme, which without friction is leapfrog, and clear the forces.
 * A velocity's w says in which step it was written, so that the host can undo a step that blew up.
 *
 *     v += kick f/m;   u = damping v + noise ξ/√m;   x += dt (v + u)/2;   v = u + (x's correction)/dt
 *
 * rescaling:   move each group with its centre of mass, as the barostat has just stretched the box.
 * speed_limit: zero in dynamics. The minimiser sets one, and then goes on through clashes.
 * radius:      of the list that the next step will use.
 * roam:        how far from the origin atoms without a box may get. */
TEAM_KERNEL void advance_groups(global const Geometry *restrict geometry, global const Group *restrict groups,
    int group_count, global const Shape *restrict shapes, long step, long seed, float kick, float dt, float damping,
    float noise, float speed_limit, int rescaling, float radius, float cutoff, float rounding, float roam,
    int slots, global const int *restrict slot_of, global const float4 *restrict anchors,
    global const float4 *restrict mesh_forces, global Accumulator *restrict forces, global long *restrict exact,
    global float4 *restrict velocities, global float4 *restrict placed, global const ZoneStatus *restrict status,
    global const Tally *restrict tally, global Clock *restrict clock)
{
    uint halts = halts_at(clock, step, status, tally);
    if (get_global_id(0) == 0) {
        if (halts)
            halt_after(clock, step, halts);
        else
            clock->step = step + 1;
    }
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    float allowance = GREATER((radius * (1 + strain_of(clock)) - cutoff) / 2 - rounding, 0.f);
    FOR_ITEMS(number, halts ? 0 : group_count) {
        Group group = groups[number];
        Shape shape = shapes[group.shape];
        Body body = load_body(&atoms, group, &shape);
        if (KERNELS_CPU && number + 1 < group_count)
            fetch_slots(&atoms, placed, groups[number + 1]);
        float3 *v = body.velocities, u[MEMBERS], random[MEMBERS], moves[MEMBERS];
        float4 anchor[MEMBERS];
        int culprit = -1;
        FOR_MEMBERS(a) {
            anchor[a] = anchors[group.atoms[a] >= 0 ? group.atoms[a] : group.atoms[0]];
            random[a] = 0;
            if (group.atoms[a] >= 0 && (noise > 0 || speed_limit > 0))
                random[a] = normals(seed, step, group.atoms[a]);
            if (is_clash(body.forces[a])) {
                body.forces[a] = tamed(body.forces[a], random[a]);
                culprit = speed_limit > 0 ? -1 : group.atoms[a];
            }
            v[a] += kick * shape.inverse_masses[a] * body.forces[a];
        }
        project(&shape, body.bonds, v);
        if (speed_limit > 0)
            limit_speed(v, speed_limit);
        FOR_MEMBERS(a)
            u[a] = damping * v[a] + noise * sqrt(shape.inverse_masses[a]) * random[a];
        if (noise > 0)
            project(&shape, body.bonds, u);
        FOR_MEMBERS(a) {
            moves[a] = 0.5f * dt * (v[a] + u[a]);
            if (!(size_of(moves[a]) < LONGEST_MOVE) && culprit < 0)
                culprit = group.atoms[a];
        }
        float multipliers[LINKS];
        if (!constrain(&shape, body.bonds, moves, multipliers) && culprit < 0)
            culprit = group.atoms[0];
        if (culprit >= 0) {
            atomic_max(&clock->culprit, culprit + 1);
            halt_after(clock, step, HALT_BLOWN);
            continue;
        }

        float3 corrections[MEMBERS], arms[MEMBERS];
        FOR_MEMBERS(a)
            corrections[a] = 0;
        push_along(&shape, body.bonds, multipliers, corrections);
        long3 shift = 0;
        if (rescaling)
            shift = in_exact(clock->stretch * (in_nm(body.exact[0]) + mass_weighted_mean(&shape, body.arms)));
        float2 farthest = 0;
        FOR_MEMBERS(a) {
            moves[a] += corrections[a];
            body.exact[a] += in_exact(moves[a]) + shift;
            arms[a] = body.arms[a] + (moves[a] - moves[0]);
            if (group.atoms[a] >= 0) {
                velocities[group.atoms[a]] = (float4)(dt > 0 ? u[a] + corrections[a] * (1 / dt) : u[a], step & 1023);
                clear_force(forces, slots, body.slots[a]);
                float2 far = put_atom(geometry, group.atoms[a], body.slots[a], body.exact[a], anchor[a], exact, placed);
                farthest = GREATER(farthest, far);
            }
        }
        FOR_SITES(s, group) {
            long3 x = body.exact[0] + in_exact(site_arm(shape.site_weights[s], arms));
            clear_force(forces, slots, body.site_slots[s]);
            float2 far = put_atom(geometry, group.sites[s], body.site_slots[s], x, anchors[group.sites[s]], exact, placed);
            farthest = GREATER(farthest, far);
        }
        if (farthest.x >= allowance * allowance)
            halt_after(clock, step, HALT_STALE);
        if (farthest.y > roam * roam)
            halt_after(clock, step, HALT_REPLAN);
    }
}

/* Add up the kinetic energy after a `kick`, and what else clock.h lists. It changes no atom and no force.
 *
 * INNER_VIRIAL is the part of the virial's trace that is lost when groups are strained by their centres of mass.
 * FORCE_SQUARED is in units of 1000 kJ/mol/nm, with at most 10 of them a group; the minimiser's masses are 1. */
TEAM_KERNEL void measure_groups(global const Group *restrict groups, int group_count,
    global const Shape *restrict shapes, float kick, int slots, global const int *restrict slot_of,
    global const float4 *restrict mesh_forces, global const Accumulator *restrict forces,
    global const long *restrict exact, global const float4 *restrict velocities, global Tally *restrict motion)
{
    local Scratch scratch;
    Atoms atoms = {exact, velocities, mesh_forces, slot_of, forces, slots};
    float sums[8] = {0};
    FOR_ITEMS(number, group_count) {
        Group group = groups[number];
        Shape shape = shapes[group.shape];
        Body body = load_body(&atoms, group, &shape);
        float3 total = 0, accelerations[MEMBERS];
        FOR_MEMBERS(a)
            total += body.forces[a], accelerations[a] = shape.inverse_masses[a] * body.forces[a];
        project(&shape, body.bonds, accelerations);
        float force_squared = 0;
        FOR_MEMBERS(a) {
            force_squared += dot3(accelerations[a], accelerations[a]);
            body.velocities[a] += kick * accelerations[a];
        }
        if (kick > 0)
            project(&shape, body.bonds, body.velocities);
        FOR_MEMBERS(a)
            sums[TWICE_KINETIC] += shape.masses[a] * dot3(body.velocities[a], body.velocities[a]);
        float3 drift = mass_weighted_mean(&shape, body.velocities);
        sums[TWICE_CENTRES_KINETIC] += dot3(drift, drift) / shape.inverse_total;
        sums[INNER_VIRIAL] += body.moment - dot3(mass_weighted_mean(&shape, body.arms), total);
        sums[FORCE_SQUARED] += force_squared < 1e8f ? 1e-6f * force_squared : 100;
    }
    add_sums(motion, &scratch, sums, 8);
}
