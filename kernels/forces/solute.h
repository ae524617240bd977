/* Every pair with an atom of a decoupled solute, as a listed term.
 *
 * The pair loop passes over the solute's atoms, so it needs no soft core, and an overlap cannot reach it. Here each of
 * them is tested against every other atom, which for a small solute costs less than a list of its own would. */
#include "forces/soft_core.h"

$SoluteAtom
$SolutePair

typedef struct {
    real x, y, z, squared;
} Separations;

INLINE Separations less_boxes(global const Geometry *geometry, Separations d, const real *boxes)
{
    UNROLL for (int axis = 0; axis < 3; axis++) {
        float4 vector = geometry->shifts[shift_code(axis == 0, axis == 1, axis == 2)];
        d.x -= boxes[axis] * vector.x, d.y -= boxes[axis] * vector.y, d.z -= boxes[axis] * vector.z;
    }
    d.squared = d.x * d.x + d.y * d.y + d.z * d.z;
    return d;
}

/* Return the image of i - j that is within the cutoff, where there is one. */
INLINE Separations separations_from(global const Geometry *geometry, float3 i, const Neighbours *j)
{
    Separations d = {i.x - j->x, i.y - j->y, i.z - j->z, 0};
    real boxes[3], further[3];
    bool is_thin = false;
    UNROLL for (int axis = 0; axis < 3; axis++) {
        float3 row = geometry->reciprocal[axis].xyz;
        real fraction = row.x * d.x + row.y * d.y + row.z * d.z;
        boxes[axis] = ROUNDED(fraction), further[axis] = fraction > boxes[axis] ? (real)1 : (real)-1;
        is_thin |= dot3(row, row) * CUTOFF_SQUARED > 0.25f;
    }
    Separations rounded = less_boxes(geometry, d, boxes), best = rounded;
    /* Where a skewed box's faces are less than two cutoffs apart, that image may lie beyond the nearer face. */
    ROLLED for (int corner = 1; corner < (is_thin ? 8 : 0); corner++) {
        UNROLL for (int axis = 0; axis < 3; axis++)
            boxes[axis] = further[axis] * (float)(corner >> axis & 1);
        Separations other = less_boxes(geometry, rounded, boxes);
        integer is_closer = other.squared < best.squared;
        best.x = is_closer ? other.x : best.x, best.y = is_closer ? other.y : best.y;
        best.z = is_closer ? other.z : best.z, best.squared = is_closer ? other.squared : best.squared;
    }
    best.squared = j->mask != 0 ? best.squared : (real)(4 * CUTOFF_SQUARED);
    return best;
}

/* The pairs between a `real` of slots, and one of SOLUTE_PARTS parts of the solute. */
typedef struct {
    int slot, first, end;
    Neighbours j; /* its mask is 0 for fillers, and for the solute's own atoms */
} SoluteBlock;

INLINE int solute_blocks(const ForceData *data)
{
    return SOLUTE_PARTS * ((data->i.slots + REAL_WIDTH - 1) / REAL_WIDTH);
}

INLINE SoluteBlock solute_block(const ForceData *data, int n, int solute_atoms)
{
    int in_part = solute_blocks(data) / SOLUTE_PARTS, part = n / in_part;
    SoluteBlock block = {(n - part * in_part) * REAL_WIDTH, part * solute_atoms / SOLUTE_PARTS,
                         (part + 1) * solute_atoms / SOLUTE_PARTS};
    Neighbours *j = &block.j;
    for (int k = 0; k < REAL_WIDTH; k++) {
        int slot = min(block.slot + k, data->i.slots - 1);
        float4 xq = data->i.xq[slot];
        float2 lj = data->i.lj[slot];
        ELEMENT(j->x, k) = xq.x, ELEMENT(j->y, k) = xq.y, ELEMENT(j->z, k) = xq.z, ELEMENT(j->charge, k) = xq.w;
        ELEMENT(j->lj_first, k) = lj.x, ELEMENT(j->lj_second, k) = lj.y;
        ELEMENT(j->mask, k) = slot == block.slot + k && xq.x != FAR_AWAY && !IS_SOLUTE(lj.y);
    }
    return block;
}

INLINE void solute_with_rest(const ForceData *data, SoluteBlock block, float *sums, global const SoluteAtom *solute)
{
    float coupling = 1 - data->named_parameters[PARAMETER_COULOMB_OFF];
    float lj_off = data->named_parameters[PARAMETER_LJ_OFF];
    Neighbours *j = &block.j;
    real own_sums[8] = {0};
    bool has_pairs = false;
    ROLLED for (int a = block.first; a < block.end; a++) {
        SoluteAtom i = solute[a];
        int slot = data->i.slot_of[i.atom];
        Separations d = separations_from(data->geometry, data->i.xq[slot].xyz, j);
        if (!ANY(d.squared < CUTOFF_SQUARED))
            continue;
        Interaction electric = short_range_coulomb(coupling * i.charge * j->charge, d.squared);
        Interaction lj = soft_core(coefficients_of(data->table, i.lj, j->lj_first, j->lj_second), d.squared, lj_off);
        real scale = electric.scale + lj.scale, x = scale * d.x, y = scale * d.y, z = scale * d.z;
        add_force(data->i.forces, data->i.slots, slot, (float3)(ADD_UP(x), ADD_UP(y), ADD_UP(z)), data->sums);
        j->force_x -= x, j->force_y -= y, j->force_z -= z, has_pairs = true;
        own_sums[SUM_LJ] += lj.energy, own_sums[SUM_COULOMB_SHORT] += electric.energy;
        ADD_VIRIAL(own_sums + SUM_VIRIAL, d.x, d.y, d.z, x, y, z);
    }
    if (!has_pairs)
        return;
    for (int k = 0; k < REAL_WIDTH; k++)
        if (ELEMENT(j->mask, k))
            add_force(data->i.forces, data->i.slots, block.slot + k,
                (float3)(ELEMENT(j->force_x, k), ELEMENT(j->force_y, k), ELEMENT(j->force_z, k)), data->sums);
    UNROLL for (int k = 0; k < 8; k++)
        sums[k] += ADD_UP(own_sums[k]);
}

/* Two of the solute's atoms. They lie `inside` apart in the solute. If it is long, one may be closer to an image of the
 * other, and that pair is decoupled like any with the rest. */
typedef struct {
    SoluteAtom i, j;
    float3 inside, nearest;
    bool is_image;
} SoluteAtoms;

INLINE SoluteAtoms atoms_of(const ForceData *data, SolutePair pair, global const SoluteAtom *solute)
{
    SoluteAtoms two = {solute[pair.i], solute[pair.j]};
    long3 first = load_exact(data->i.exact, two.i.atom), second = load_exact(data->i.exact, two.j.atom);
    two.nearest = separation(data->geometry, first, second);
    two.inside = pair.in_one_molecule ? in_nm(first - second) : two.nearest;
    two.is_image = dot3(two.inside - two.nearest, two.inside - two.nearest) > CUTOFF_SQUARED;
    return two;
}

/* Return what a pair inside the solute has when its charges are off: its force over the distance in x, and its energy
 * in y. A screening that acts on excluded pairs too comes from the surroundings, and goes with them. */
INLINE float2 coulomb_inside(float charges, float r_squared)
{
    if (!SCREEN_EXCLUSIONS) {
        Interaction whole = short_range_coulomb(charges, r_squared);
        return (float2)(FIRST(whole.scale), FIRST(whole.energy));
    }
    float inverse_r = inverse_root(r_squared);
    return charges != 0 ? charges * inverse_r * (float2)(inverse_r * inverse_r, 1) : (float2)0;
}

INLINE void solute_with_itself(const ForceData *data, SoluteAtoms two, float *sums)
{
    float coupling = 1 - data->named_parameters[PARAMETER_COULOMB_OFF], share = coupling * coupling;
    float charges = two.i.charge * two.j.charge, r_squared = dot3(two.nearest, two.nearest);
    float2 restored = coulomb_inside((1 - share) * charges, dot3(two.inside, two.inside));
    float3 force = restored.x * two.inside;
    sums[SUM_COULOMB_SHORT] += restored.y;
    add_virial(sums, two.inside, force);
    if (r_squared < CUTOFF_SQUARED) {
        Interaction electric = short_range_coulomb(share * charges, r_squared);
        Interaction lj = soft_core(coefficients_of(data->table, two.i.lj, two.j.lj.x, two.j.lj.y), r_squared,
            two.is_image ? data->named_parameters[PARAMETER_LJ_OFF] : 0);
        float3 near_force = (FIRST(electric.scale) + FIRST(lj.scale)) * two.nearest;
        sums[SUM_COULOMB_SHORT] += FIRST(electric.energy), sums[SUM_LJ] += FIRST(lj.energy);
        add_virial(sums, two.nearest, near_force);
        force += near_force;
    }
    add_force(data->i.forces, data->i.slots, data->i.slot_of[two.i.atom], force, data->sums);
    add_force(data->i.forces, data->i.slots, data->i.slot_of[two.j.atom], -force, data->sums);
}

/* Do the n-th item: first the blocks, then those of the solute's own pairs that are not excluded. */
INLINE void solute_item(const ForceData *data, int n, float *sums, global const SoluteAtom *solute, int solute_atoms,
    global const SolutePair *pairs)
{
    if (n < solute_blocks(data))
        solute_with_rest(data, solute_block(data, n, solute_atoms), sums, solute);
    else
        solute_with_itself(data, atoms_of(data, pairs[n - solute_blocks(data)], solute), sums);
}
