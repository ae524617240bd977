"""GROMACS topologies mean what the GROMACS manual says: their nonbonded parameters."""

import itertools

import numpy as np
import pytest
from samples import CHAIN, COULOMB, gromacs_top, write_gro

import nbocl
from nbocl.model.tiling import tiled_particles

CHARGES = [0.4, -0.3, 0.2, -0.5, 0.2]
SIZES, WELLS = [0.3, 0.25] * 3, [0.5, 0.2] * 3


def load(folder, text, **keywords):
    (folder / "chain.top").write_text(text)
    return nbocl.load(folder / "chain.top", write_gro(folder / "chain.gro", CHAIN), **keywords)


def terms(system):
    return nbocl.reference.compute(system.particles, nbocl.Settings(cutoff=None), CHAIN, None).terms


def coulomb(pairs):
    return sum(COULOMB * CHARGES[i] * CHARGES[j] / np.linalg.norm(CHAIN[i] - CHAIN[j]) for i, j in pairs)


def lennard_jones(pairs, rule=2, fixed=None):
    energy = 0
    for i, j in pairs:
        size = (SIZES[i] + SIZES[j]) / 2 if rule == 2 else np.sqrt(SIZES[i] * SIZES[j])
        size, well = fixed or (size, np.sqrt(WELLS[i] * WELLS[j]))
        ratio = size / np.linalg.norm(CHAIN[i] - CHAIN[j])
        energy += 4 * well * (ratio**12 - ratio**6)
    return energy


def written(rule, size, well):
    return f"{4 * well * size**6} {4 * well * size**12}" if rule == 1 else f"{size} {well}"


@pytest.mark.parametrize("rule", [1, 2, 3])
def test_generated_pairs_follow_the_rule_and_the_fudge_factors(tmp_path, rule):
    system = load(tmp_path, gromacs_top(rule))
    assert system.particles.mixing == ("lorentz-berthelot" if rule == 2 else "geometric")
    assert terms(system)["lj"] == pytest.approx(lennard_jones([(0, 4)], rule))
    assert terms(system)["lj_14"] == pytest.approx(0.5 * lennard_jones([(0, 3), (1, 4)], rule))
    assert terms(system)["coulomb_14"] == pytest.approx(0.8 * coulomb([(0, 3), (1, 4)]))
    np.testing.assert_allclose(system.particles.exceptions.lj_scale, 0.5)


@pytest.mark.parametrize("rule", [1, 2, 3])
def test_nonbond_params_reach_generated_pairs_that_have_no_dihedral(tmp_path, rule):
    system = load(
        tmp_path, gromacs_top(rule, parameters=f"[ nonbond_params ]\nB A 1 {written(rule, 0.33, 0.9)}")
    )
    assert terms(system)["lj"] == pytest.approx(lennard_jones([(0, 4)], rule))
    assert terms(system)["lj_14"] == pytest.approx(0.5 * lennard_jones([(0, 3), (1, 4)], fixed=(0.33, 0.9)))


@pytest.mark.parametrize("rule", [1, 2, 3])
def test_stated_pair_parameters_are_not_scaled(tmp_path, rule):
    pairs, types = (
        f"1 4 1 {written(rule, 0.2, 0.7)}\n2 5 1",
        f"[ pairtypes ]\nA B 1 {written(rule, 0.33, 0.9)}",
    )
    expected = lennard_jones([(0, 3)], fixed=(0.2, 0.7)) + lennard_jones([(1, 4)], fixed=(0.33, 0.9))
    assert terms(load(tmp_path, gromacs_top(rule, 3, pairs, types)))["lj_14"] == pytest.approx(expected)


@pytest.mark.parametrize(("listed", "pairs"), [("", []), ("1 4 1", [(0, 3)]), ("1 4 1\n4 1 1", [(0, 3)] * 2)])
def test_a_pair_counts_as_often_as_it_is_listed(tmp_path, listed, pairs):
    found = terms(load(tmp_path, gromacs_top(pairs=listed)))
    assert found["coulomb_14"] == pytest.approx(0.8 * coulomb(pairs))
    assert found["lj_14"] == pytest.approx(0.5 * lennard_jones(pairs))


@pytest.mark.parametrize("nrexcl", [0, 1, 2, 3, 4])
def test_exclusions_reach_nrexcl_bonds(tmp_path, nrexcl):
    found = terms(load(tmp_path, gromacs_top(nrexcl=nrexcl, pairs="", molecule="[ exclusions ]\n4 2")))
    counted = [(i, j) for i, j in itertools.combinations(range(5), 2) if j - i > nrexcl and (i, j) != (1, 3)]
    assert found["coulomb_short"] == pytest.approx(coulomb(counted))


def test_a_pair_that_is_not_excluded_has_both_energies(tmp_path):
    system = load(tmp_path, gromacs_top(nrexcl=2))
    assert terms(system)["coulomb_14"] == pytest.approx(0.8 * coulomb([(0, 3), (1, 4)]))
    assert terms(system)["coulomb_short"] == pytest.approx(coulomb([(0, 3), (1, 4), (0, 4)]))

    doubled = tiled_particles(system.particles, (2, 1, 1))
    positions, settings = np.vstack([CHAIN, CHAIN + 0.4]), nbocl.Settings(tolerance=1e-5)
    expected = nbocl.reference.compute(doubled, settings, positions, [3, 3, 3])
    assert expected.terms["lj_14"] == pytest.approx(lennard_jones([(0, 3), (1, 4)]))
    with nbocl.Nonbonded(doubled, settings) as nonbonded:
        found = nonbonded.compute(positions, [3, 3, 3])
    assert len(doubled.exclusions) == 14
    assert found.terms == pytest.approx(expected.terms, abs=5e-3)  # the mesh's error


def test_a_missing_include_names_the_line_and_the_option_that_finds_it(tmp_path):
    parameters, molecule = gromacs_top().split("[ moleculetype ]")
    (tmp_path / "share" / "mine.ff").mkdir(parents=True)
    (tmp_path / "share" / "mine.ff" / "forcefield.itp").write_text(parameters)
    text = '; a chain\n#include "mine.ff/forcefield.itp"\n[ moleculetype ]' + molecule
    with pytest.raises(nbocl.Error, match=r"chain.top, line 2: .* mine.ff/forcefield.itp; .*--include-dir"):
        load(tmp_path, text)
    system = load(tmp_path, text, include_dir=tmp_path / "share")
    assert terms(system)["lj"] == pytest.approx(lennard_jones([(0, 4)]))


def test_a_gro_file_gives_velocities_and_a_skewed_box(tmp_path):
    (tmp_path / "chain.top").write_text(gromacs_top())
    positions = CHAIN - 101  # wide enough for the columns to touch
    gro = write_gro(tmp_path / "chain.gro", positions, "3 4 5 0 0 0.5 0 0.25 -1", velocities=CHAIN / 10)
    system = nbocl.load(gro, tmp_path / "chain.top")
    np.testing.assert_allclose(system.positions, positions)
    np.testing.assert_allclose(system.velocities, CHAIN / 10)
    np.testing.assert_allclose(system.box, [[3, 0, 0], [0.5, 4, 0], [0.25, -1, 5]])


@pytest.mark.parametrize("rule", [2, 3])
def test_a_negative_sigma_means_no_attraction(tmp_path, rule):
    r = np.linalg.norm(CHAIN[0] - CHAIN[4])
    in_types = gromacs_top(rule).replace("A 0.3 0.5", "A -0.3 0.5")
    assert terms(load(tmp_path, in_types))["lj"] == pytest.approx(4 * 0.5 * (0.3 / r) ** 12)
    in_pairs = gromacs_top(rule, parameters="[ nonbond-params ]\nA A 1 -0.35 1.5")
    assert terms(load(tmp_path, in_pairs))["lj"] == pytest.approx(4 * 1.5 * (0.35 / r) ** 12)


def test_a_pair_of_function_type_2_has_its_own_charges(tmp_path):
    found = terms(load(tmp_path, gromacs_top(pairs="1 4 2 0.5 0.3 -0.4 0.2 0.7")))
    assert found["coulomb_14"] == pytest.approx(0.5 * COULOMB * -0.12 / np.linalg.norm(CHAIN[0] - CHAIN[3]))
    assert found["lj_14"] == pytest.approx(lennard_jones([(0, 3)], fixed=(0.2, 0.7)))
