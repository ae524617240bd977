"""The ASE calculator, against closed forms, the reference and ASE's own finite differences."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from samples import ARGON_SIGMA, argon_crystal
from scipy.spatial.transform import Rotation

import nbocl

pytest.importorskip("ase", reason="ASE is not installed")

from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.filters import FrechetCellFilter
from ase.io import read
from ase.optimize import BFGS

from nbocl.plugins.ase import Calculator

EV = 96.485332  # kJ/mol
# Every test of PME has three copies along each vector, so that all share their kernels.
SMOOTH = nbocl.Settings(cutoff=0.9, lj_modifier="potential-switch", switch_distance=0.7, tolerance=1e-6)
PME = replace(SMOOTH, pme_grid=(16, 16, 16), pme_order=6)
PLAIN = nbocl.Settings(cutoff=0.9, coulomb="cutoff")
CELL = np.array([[0.66, 0, 0], [0.07, 0.69, 0], [-0.05, 0.09, 0.72]])
CHAIN = np.array([[0.55, 0.6, 0.1], [0.69, 0.63, 0.05], [0.73, 0.77, 0.02], [0.86, 0.8, -0.06]])
TURN = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()


def chains(count):
    """Return chains of four atoms, with an exception between the ends and exclusions between the rest."""
    starts = 4 * np.arange(count)[:, None, None]
    excluded = (starts + list(itertools.combinations(range(4), 2))).reshape(-1, 2)
    ends = nbocl.Exceptions((starts + [[3, 0]]).reshape(-1, 2), 0.06, 1e-3, 1e-6)  # noqa: RUF005
    own = [0.4, -0.5, -0.2, 0.3], [0.25, 0.3, 0.32, 0.2], [0.3, 0.6, 0.9, 0.2]
    return nbocl.Particles(*np.tile(own, count), exclusions=excluded, exceptions=ends)


@pytest.fixture
def crystal():
    """Return a chain that crosses three faces of a turned triclinic cell, wrapped into it."""
    atoms = Atoms("C4", 10 * CHAIN @ TURN, cell=10 * CELL @ TURN, pbc=True)
    atoms.wrap()
    atoms.calc = Calculator(chains(1), PME)
    return atoms


def test_a_molecule_in_a_small_cell_is_as_in_an_explicit_supercell(crystal):
    offsets = np.array(list(itertools.product(range(3), repeat=3))) @ CELL
    positions, box = (offsets[:, None] + CHAIN).reshape(-1, 3) @ TURN, 3 * CELL @ TURN
    expected = nbocl.reference.compute(chains(27), replace(SMOOTH, tail_correction=False), positions, box)
    crystal.calc = Calculator(chains(1), replace(PME, tail_correction=False))
    stress = -expected.virial / np.linalg.det(box)
    for _ in range(2):
        # The self and exclusion terms, of 100 kJ/mol each, are summed in float32; the mesh errs by 1e-5.
        assert crystal.get_potential_energy() * EV == pytest.approx(expected.energy / 27, abs=2e-3)
        np.testing.assert_allclose(crystal.get_forces() * 10 * EV, expected.forces[:4], atol=2e-2)
        np.testing.assert_allclose(crystal.get_stress(voigt=False) * 1000 * EV, stress, atol=2e-2)
        crystal.positions += [[1, 0, -2], [0, 0, 0], [5, 1, 0], [0, -1, 0]] @ crystal.cell.array


def test_forces_and_stress_agree_with_ases_finite_differences(crystal):
    forces, stress = crystal.get_forces(), crystal.get_stress()
    # Steps long enough to rise above float32's noise leave an error of the second order, near 1e-3.
    numerical = calculate_numerical_forces(crystal, eps=0.01)
    np.testing.assert_allclose(numerical, forces, atol=2e-3 * abs(forces).max())
    numerical = calculate_numerical_stress(crystal, eps=2e-3)
    np.testing.assert_allclose(numerical, stress, atol=2e-3 * abs(stress).max())


def test_rock_salt_has_its_madelung_energy_from_two_atoms():
    salt = bulk("NaCl", "rocksalt", a=10.0)
    salt.calc = Calculator(nbocl.Particles([1, -1], 0.3, 0.0), PME)
    expected = -1.747564594633 * 138.935458 / 0.5 / EV
    assert salt.get_potential_energy(force_consistent=True) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(salt.get_potential_energies(), expected / 2, rtol=1e-5)
    # The energy goes as 1/a.
    np.testing.assert_allclose(salt.get_stress()[:3], -expected / 3 / salt.get_volume(), rtol=5e-5)


def test_the_optimiser_finds_the_lattice_constant_of_fcc_from_one_atom():
    argon = bulk("Ar", "fcc", a=5.5)
    argon.set_cell(argon.cell.array @ np.diag([1.02, 1, 0.98]) @ TURN)
    argon.calc = Calculator(nbocl.Particles([0], 0.34, 1.0), replace(PLAIN, cutoff=3.0))
    assert BFGS(FrechetCellFilter(argon), logfile=None).run(fmax=2e-5, steps=100)
    twelve, six = 12.131880, 14.453921  # the lattice sums of Lennard-Jones and Ingham
    # The tail has the last 0.2% of the attraction right to a tenth, and the length goes as its sixth root.
    np.testing.assert_allclose(argon.cell.lengths(), 3.4 * (2 * twelve / six) ** (1 / 6), rtol=1e-4)
    assert argon.get_potential_energy() * EV == pytest.approx(-(six**2) / (2 * twelve), rel=5e-4)


@pytest.mark.parametrize("convention", ["openmm", "gromacs"])
@pytest.mark.parametrize("repeats", [(1, 1, 1), (2, 1, 1), (5, 5, 5)])
def test_the_tail_is_that_of_the_endless_crystal_whatever_the_cell(repeats, convention):
    atoms = bulk("NaCl", "rocksalt", a=6.0).repeat(repeats)
    sigma, epsilon, cells = np.array([0.2, 0.35]), np.array([0.2, 1.5]), len(atoms) // 2
    particles = nbocl.Particles(np.zeros(len(atoms)), np.tile(sigma, cells), np.tile(epsilon, cells))
    energies = []
    for tail in (False, True):
        atoms.calc = Calculator(particles, replace(PLAIN, tail_correction=tail, convention=convention))
        energies.append(atoms.get_potential_energy() * EV / cells)
    sixth, depth = ((sigma[:, None] + sigma) / 2) ** 6, 4 * np.sqrt(np.outer(epsilon, epsilon))
    beyond = depth * ((convention == "openmm") * sixth**2 / (9 * 0.9**9) - sixth / (3 * 0.9**3))
    assert energies[1] - energies[0] == pytest.approx(2 * np.pi * beyond.sum() / (0.6**3 / 4), rel=1e-6)


def test_the_atoms_energies_sum_to_the_total_with_the_tail(crystal):
    assert crystal.get_potential_energies().sum() == pytest.approx(crystal.get_potential_energy(), abs=1e-5)


def test_results_for_other_atoms_are_not_taken_for_the_cached_ones(crystal):
    energy, rattled = crystal.get_potential_energy(), crystal.copy()
    rattled.rattle(0.1)
    assert abs(crystal.calc.calculate_properties(rattled, ["energy"])["energy"] - energy) > 1e-3
    assert crystal.get_potential_energy() == pytest.approx(energy, abs=1e-5)


@pytest.mark.parametrize("name", ["relaxed.traj", "relaxed.extxyz"])
def test_ase_saves_the_results_with_the_atoms(crystal, tmp_path, name):
    stress = crystal.get_stress()
    crystal.write(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path / name).get_stress(), stress)


def test_atoms_that_are_not_periodic_ignore_their_cell_and_have_no_stress():
    pair = Atoms("Ar2", [[0, 0, 0], [4, 0, 0]], cell=[5, 5, 5])
    pair.calc = Calculator(nbocl.Particles([0, 0], 0.3, 1.0), PLAIN)
    assert pair.get_potential_energy() == pytest.approx(-0.585209 * units.kJ / units.mol, rel=1e-5)
    with pytest.raises(PropertyNotImplementedError):
        pair.get_stress()


@pytest.mark.parametrize(
    ("count", "edge", "pbc", "settings", "words"),
    [
        (1, 5, [True, True, False], PLAIN, r"pbc is \[True, True, False\]"),
        (1, 5, False, PME, "PME needs a periodic cell"),
        (1, 5, True, nbocl.Settings(cutoff=None), "cutoff is None"),
        (2, 5, True, PLAIN, "2 atoms but parameters for 1"),
        (1, 0, True, PLAIN, "no volume"),
        (1, 0.01, True, PLAIN, "check the units"),
    ],
)
def test_what_cannot_be_computed_is_refused(count, edge, pbc, settings, words):
    atoms = Atoms(f"Ar{count}", cell=[edge] * 3, pbc=pbc)
    atoms.calc = Calculator(nbocl.Particles([0], 0.3, 1.0), settings)
    with pytest.raises(nbocl.Error, match=words):
        atoms.get_potential_energy()


def test_one_atom_of_a_crystal_gives_its_lattice_sum_with_lj_pme():
    _, positions, box, energy, virial = argon_crystal(1)
    atoms = bulk("Ar", "fcc", 10 * box[0])
    atoms.calc = Calculator(
        nbocl.Particles([0], ARGON_SIGMA, 1.0), nbocl.Settings(1.55, "cutoff", 1e-6, lj_pme=True)
    )
    assert atoms.get_potential_energy() * EV == pytest.approx(energy / len(positions), rel=1e-5)
    assert -atoms.get_stress()[0] * atoms.get_volume() * EV == pytest.approx(
        virial / len(positions), rel=1e-4
    )


def test_an_expression_in_a_small_cell_is_lennard_jones_with_its_tail():
    atoms, energies = bulk("Ar", "fcc", 5.3), []
    written = nbocl.Particles.from_expression([0], "4*((s/r)^12 - (s/r)^6)", [0], {"s": ARGON_SIGMA})
    for particles in (nbocl.Particles([0], ARGON_SIGMA, 1.0), written):
        atoms.calc = Calculator(particles, PLAIN)
        energies.append(atoms.get_potential_energy())
    assert energies[1] == pytest.approx(energies[0], rel=1e-5)


def test_a_json_file_keeps_the_results(tmp_path):
    atoms = Atoms("Ar2", [[0, 0, 0], [4, 0, 0]])
    atoms.calc = Calculator(nbocl.Particles([0, 0], 0.4 / 2 ** (1 / 6), EV), nbocl.Settings(cutoff=None))
    atoms.get_forces()
    atoms.write(tmp_path / "pair.json")
    assert read(tmp_path / "pair.json").get_potential_energy() == pytest.approx(-1, rel=1e-5)
