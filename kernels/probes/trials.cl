/* Monte Carlo trials: the energy of a few atoms, at other positions or with other parameters, among all the rest.
 *
 * Each atom of a trial is a probe. It has its whole energy with every other atom, and half of that with the trial's own.
 * The first *row* is the trial's atoms as they are now, so a change of the energy is the difference of two rows. */
#include "probes/mesh_pairs.h"
#include "probes/trial.h"
#if WITH_BONDED
#include "forces/bonded.h"
#else
$BondedInteraction
#endif

/* For each atom, some numbers: those from items[starts[atom]] up to the next atom's. */
typedef struct {
    global const int *starts, *items;
} ByAtom;

INLINE bool lists(ByAtom table, int atom, int item)
{
    bool is_listed = false;
    ROLLED for (int n = table.starts[atom]; n < table.starts[atom + 1]; n++)
        is_listed |= table.items[n] == item;
    return is_listed;
}

/* Return the weighted energy of a batch, or infinity if a pair's force is not under the limit. */
INLINE float take_energy(const ForceData *data, AtomParameters own, Batch *batch, float limit)
{
    real r_squared = squared_distances(batch), inverse_r = inverse_root_of(r_squared);
    Interaction unit = within(COULOMB_CUTOFF_SQUARED, r_squared, coulomb(r_squared, inverse_r));
    Interaction lj = within(LJ_CUTOFF_SQUARED, r_squared, lj_interaction(data, own.lj, &batch->j, r_squared, inverse_r));
    real charges = own.charge * batch->j.charge, scale = charges * unit.scale + lj.scale;
    real energy = scale * scale * r_squared < limit * limit ? charges * unit.energy + lj.energy : (real)INFINITY;
    energy = batch->weight > 0 ? batch->weight * energy : (real)0;
    batch->count = 0, batch->weight = 0;
    return ADD_UP(energy);
}

/* The atoms that are not where the base has them are the trial's, and then the accepted ones. Return the n-th, and the
 * share of its energy that a probe takes. An accepted atom that is in the trial as well has none. */
INLINE Atom moved_atom(const Trial *trial, int n, float *share)
{
    Atom other = n < trial->count ? trial_atom(trial, n) : accepted_atom(trial, n - trial->count);
    *share = n < trial->count ? 0.5f : place_in_trial(trial, other.atom) < 0;
    return other;
}

INLINE float pair_energy(const ForceData *data, const Trial *trial, Atom own, const Surroundings *around,
    global const int *atom_at, ByAtom exclusions, float limit, Deal *deal)
{
    Batch batch = {0};
    float energy = 0;
    FOR_NEIGHBOURS(*around, deal, {
        int atom = atom_at[slot];
        bool is_special = may_be_special(trial->memory, atom) &&
            (lists(exclusions, own.atom, atom) || place_in_trial(trial, atom) >= 0 || place_in_accepted(trial, atom) >= 0);
        if (!is_special && fills(&batch, d, charge, data->j.lj[slot], 1))
            energy += take_energy(data, own.parameters, &batch, limit);
    })
    FOR_DEALT(n, deal, trial->count + trial->accepted_count) {
        float share;
        Atom other = moved_atom(trial, n, &share);
        float3 d = separation(data->geometry, own.exact, other.exact);
        bool counts = dot3(d, d) < CUTOFF_SQUARED && other.atom != own.atom && !lists(exclusions, own.atom, other.atom);
        if (counts && fills(&batch, d, other.parameters.charge, other.parameters.lj, share))
            energy += take_energy(data, own.parameters, &batch, limit);
    }
    return batch.count ? energy + take_energy(data, own.parameters, &batch, limit) : energy;
}

INLINE float source_of(AtomParameters parameters, int layer)
{
    return IS_DISPERSION(layer) ? C6_ROOT(parameters.lj.x, parameters.lj.y) : parameters.charge;
}

INLINE Splines splines_of(global const Geometry *geometry, GridShape grid, long3 exact)
{
    return splines_at(grid, on_grid(geometry, grid, image_near(geometry, exact, 0)));
}

/* The mesh has the base's potential. Each moved atom is taken out of that where it was, and put in where it is. */
INLINE float mesh_energy(global const Geometry *geometry, const Trial *trial, Atom own, GridShape grid,
    global const float *potential, global const float *green, float2 green_scales, Deal *deal)
{
    float energy = 0;
    for (int layer = 0; layer < LAYERS; layer++) {
        float strength = source_of(own.parameters, layer) * (IS_DISPERSION(layer) ? INVERSE_ROOT_6 : 1);
        if (strength == 0)
            continue;
        Splines splines = splines_of(geometry, grid, own.exact);
        FOR_DEALT(x, deal, ORDER)
            energy += strength * from_plane(grid, &splines, x, potential + layer_start(grid, layer)).w;
        FOR_DEALT(item, deal, 2 * (trial->count + trial->accepted_count) * PLANE_SHARES) {
            float share;
            Atom other = moved_atom(trial, item / PLANE_SHARES / 2, &share);
            if (item / PLANE_SHARES % 2)
                other = base_atom(trial, other.atom), share = share > 0 ? -1 : 0;
            float source = share * source_of(other.parameters, layer) * FOR_LAYER(green_scales, layer);
            if (source != 0) {
                Splines others = splines_of(geometry, grid, other.exact);
                energy += strength * source *
                          between_on_mesh(grid, &splines, &others, item % PLANE_SHARES, green + layer_start(grid, layer));
            }
        }
    }
    return energy;
}

/* Of the trial's atoms in a listed interaction, the one that comes last in the trial takes all of its energy. */
INLINE bool comes_later(const Trial *trial, int atom, int own_place) { return place_in_trial(trial, atom) > own_place; }

INLINE float exclusion_energy(const ForceData *data, const Trial *trial, int own_place, ExcludedPair pair, float limit)
{
    if (comes_later(trial, pair.i, own_place) || comes_later(trial, pair.j, own_place))
        return 0;
    Atom i = any_atom(trial, pair.i), j = any_atom(trial, pair.j);
    float3 d = pair.is_direct ? in_nm(i.exact - j.exact) : separation(data->geometry, i.exact, j.exact);
    ExcludedTerms terms = excluded_terms(following_atoms(pair, i.parameters, j.parameters, data->table), dot3(d, d),
        i.parameters.charge * j.parameters.charge, i.parameters.lj, j.parameters.lj);
    bool is_clash = !(terms.scale * terms.scale * dot3(d, d) < limit * limit);
    return is_clash ? INFINITY : terms.screened + terms.lj + terms.coulomb_14 + terms.lj_14;
}

/* The host leaves trials of the atoms of direct terms to whole evaluations, so all these take nearest images. */
INLINE float bonded_energy(global const Geometry *geometry, const Trial *trial, int own_place, BondedInteraction item,
    global const float *cmaps)
{
#if WITH_BONDED
    int atoms[5] = {item.atoms.x, item.atoms.y, item.atoms.z, item.atoms.w};
    atoms[4] = (item.kind & ~DIRECT) == CMAP ? item.fifth_atom : item.atoms.w;
    float3 arms[5]; /* each from the atom before */
    long3 last = 0;
    ROLLED for (int n = 0; n < 5; n++) {
        if (comes_later(trial, atoms[n], own_place))
            return 0;
        long3 exact = any_atom(trial, atoms[n]).exact;
        arms[n] = separation(geometry, exact, n ? last : exact), last = exact;
    }
    return bonded_forces(item, -arms[1], arms[2], arms[3], arms[4], cmaps).energy;
#else
    return 0;
#endif
}

/* Work:    2^team_bits teams for each of the `count` atoms of each row.
 * Reads:   question: a TrialAtoms, and then in float64 the positions of every row but the first.
 *          green: the potential of a source on the grid's first point, which `green_scales` bring to a unit source.
 * Writes:  reply: each team's part of its row's energy; infinite for a clash, and NaN for an unusable position. */
TEAM_KERNEL void try_moves(global const Geometry *geometry, float radius, int4 bins, global const int *cell_map,
    global const int *cell_starts, global const int *atom_at, global const float4 *xq, global const float2 *lj,
    global const long *exact, global const AtomParameters *parameters, global const Table *table,
    global const float *named_parameters, global const int *starts, global const int *partners,
    global const int *excluded_starts, global const int *excluded_items, global const ExcludedPair *excluded,
    global const int *bonded_starts, global const int *bonded_items, global const BondedInteraction *bonded,
    global const float *cmaps, GridShape grid, global const float *potential, global const float *green,
    float2 green_scales, global const AcceptedMove *accepted, int accepted_count, int count, int has_new_parameters,
    int team_bits, global const TrialAtoms *question, global float *reply)
{
    LOCAL(TrialMemory, memory);
    int row = (TEAM >> team_bits) / count, own_place = (TEAM >> team_bits) - row * count;
    Trial trial = {memory, count, accepted_count, accepted, exact, parameters,
                   row && has_new_parameters ? question->parameters : 0};
    global const long *positions = (global const long *)(question + 1);
    float fault = load_trial(&trial, question->atoms, row ? positions + 3 * (size_t)(row - 1) * count : 0);
    ByAtom exclusions = {starts, partners};
    ROLLED for (int n = starts[memory->atoms[own_place]] + LANE; n < starts[memory->atoms[own_place] + 1]; n += LANES)
        mark_special(memory, partners[n]);
    team_sync();

    Atom own = trial_atom(&trial, own_place);
    ForceData data = {.geometry = geometry, .j = {.lj = lj}, .table = table, .named_parameters = named_parameters};
    Surroundings around = surroundings_of(own.exact, cells_of(geometry, bins, cell_map), cell_starts, xq, radius);
    Deal deal = deal_of(TEAM, team_bits);
    /* A trial stays well within what an evaluation takes, so that it can be accepted. */
    float limit = row ? LARGEST_FORCE / 4 : INFINITY;
    float energy = pair_energy(&data, &trial, own, &around, atom_at, exclusions, limit, &deal);
    energy += mesh_energy(geometry, &trial, own, grid, potential, green, green_scales, &deal);
    int first = excluded_starts[own.atom], listed = excluded_starts[own.atom + 1] - first;
    FOR_DEALT(n, &deal, listed)
        energy += exclusion_energy(&data, &trial, own_place, excluded[excluded_items[first + n]], limit);
    if (WITH_BONDED) {
        first = bonded_starts[own.atom], listed = bonded_starts[own.atom + 1] - first;
        FOR_DEALT(n, &deal, listed)
            energy += bonded_energy(geometry, &trial, own_place, bonded[bonded_items[first + n]], cmaps);
    }

    float sums[8] = {fault + (fabs(energy) < INFINITY ? energy : INFINITY)};
    team_sum(&memory->scratch, sums);
    if (LANE == 0)
        reply[TEAM] = sums[0];
}
