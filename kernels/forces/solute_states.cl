/* A decoupled solute's energies at many states. */
#include "forces/exclusions.h"
#include "forces/solute.h"

/* A team's eight sums: the factors of 1 - coulomb_off and of its square, then Lennard-Jones at some values of lj_off. */
#define LINEAR 0
#define QUADRATIC 1
#define FIRST_LJ 2
#define LJ_STATES 6

/* In nm². Closer atoms count as this far apart, which keeps the energy of a coupled state finite. */
#define CLOSEST_SQUARED 1e-6f

INLINE void add_lj_states(float *sums, Coefficients c, real r_squared, global const float *lj_offs, bool is_one_pair)
{
    ROLLED for (int k = 0; k < LJ_STATES; k++) {
        real energy = soft_core(c, r_squared, lj_offs[k]).energy;
        sums[FIRST_LJ + k] += is_one_pair ? FIRST(energy) : ADD_UP(energy);
    }
}

/* Sum whatever depends on coulomb_off or lj_off.
 *
 * Work:    `teams` teams for each LJ_STATES values in `lj_offs`. They share out the blocks, the pairs and the atoms.
 * Reads:   potentials, by atom, from a mesh that holds the solute alone; null without a mesh.
 * Writes:  eight numbers for each team. They are floats, since an overlap would overflow a sum in fixed point. */
TEAM_KERNEL void solute_states(global const Geometry *geometry, global const Table *table, int slots,
    global const long *exact, global const int *slot_of, global const int *atom_at, global const float4 *xq,
    global const float2 *lj, global const SoluteAtom *solute, int solute_atoms, global const SolutePair *pairs,
    int pair_count, int interacting, global const float2 *potentials, int teams, global const float *lj_offs,
    global float *output)
{
    local Scratch scratch;
    ForceData data = {geometry, {exact, slot_of, xq, lj, 0, slots}, {exact, slot_of, xq, lj, 0, slots}, table};
    float sums[8] = {0};
    int first = TEAM % teams * LANES + LANE, stride = teams * LANES;
    lj_offs += TEAM / teams * LJ_STATES;

    for (int n = first; n < solute_blocks(&data); n += stride) {
        SoluteBlock block = solute_block(&data, n, solute_atoms);
        for (int a = block.first; a < block.end; a++) {
            SoluteAtom i = solute[a];
            real r_squared = separations_from(geometry, xq[slot_of[i.atom]].xyz, &block.j).squared;
            if (!ANY(r_squared < CUTOFF_SQUARED))
                continue;
            r_squared = GREATER(r_squared, (real)CLOSEST_SQUARED);
            sums[LINEAR] += ADD_UP(short_range_coulomb(i.charge * block.j.charge, r_squared).energy);
            Coefficients c = coefficients_of(table, i.lj, block.j.lj_first, block.j.lj_second);
            add_lj_states(sums, c, r_squared, lj_offs, false);
        }
    }
    for (int n = first; n < pair_count; n += stride) {
        SoluteAtoms two = atoms_of(&data, pairs[n], solute);
        float charges = two.i.charge * two.j.charge;
        float r_squared = GREATER(dot3(two.nearest, two.nearest), CLOSEST_SQUARED);
        if (n >= interacting) {
            sums[QUADRATIC] += charges * exclusion_correction(r_squared, inverse_root(r_squared)).y;
            continue;
        }
        float restored = coulomb_inside(charges, GREATER(dot3(two.inside, two.inside), CLOSEST_SQUARED)).y;
        sums[QUADRATIC] += FIRST(short_range_coulomb(charges, r_squared).energy) - restored;
        if (two.is_image && r_squared < CUTOFF_SQUARED)
            add_lj_states(sums, coefficients_of(table, two.i.lj, two.j.lj.x, two.j.lj.y), r_squared, lj_offs, true);
    }
    for (int slot = first; potentials && slot < slots; slot += stride)
        if (atom_at[slot] >= 0 && !IS_SOLUTE(lj[slot].y))
            sums[LINEAR] += xq[slot].w * potentials[atom_at[slot]].x;
    for (int a = first; potentials && a < solute_atoms; a += stride)
        sums[QUADRATIC] += 0.5f * solute[a].charge * potentials[solute[a].atom].x;

    team_sum(&scratch, sums);
    FOR_SUMS(k)
        output[8 * TEAM + k] = SUM(sums, k);
}
