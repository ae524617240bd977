"""The bonded arrays mean what their docstring says: its equations give OpenMM's energy."""

import cases
import numpy as np
import pytest
from openmm import app
from samples import CHAIN, gromacs_top, openmm_state, write_gro
from scipy.interpolate import CubicSpline

import nbocl


def torsions(positions, atoms):
    first, middle, last = np.diff(positions[atoms], axis=1).transpose(1, 0, 2)
    near, far = np.cross(first, middle), np.cross(middle, last)
    return np.arctan2(np.linalg.norm(middle, axis=1) * (first * far).sum(axis=1), (near * far).sum(axis=1))


def periodic_spline(values, angle):
    knots = np.linspace(0, 2 * np.pi, len(values) + 1)
    return CubicSpline(knots, np.concatenate([values, values[:1]]), bc_type="periodic")(angle)


def bonded_energy(bonded, positions):
    energy = 0.0
    for atoms, values in (bonded.bonds, bonded.urey_bradley):
        lengths = np.linalg.norm(positions[atoms[:, 0]] - positions[atoms[:, 1]], axis=1)
        energy += values[:, 1] / 2 @ (lengths - values[:, 0]) ** 2
    atoms, values = bonded.angles
    one, other = (positions[atoms[:, end]] - positions[atoms[:, 1]] for end in (0, 2))
    angles = np.arctan2(np.linalg.norm(np.cross(one, other), axis=1), (one * other).sum(axis=1))
    energy += values[:, 1] / 2 @ (angles - values[:, 0]) ** 2
    atoms, values = bonded.periodic_torsions
    energy += values[:, 2] @ (1 + np.cos(values[:, 0] * torsions(positions, atoms) - values[:, 1]))
    atoms, values = bonded.rb_torsions
    energy += (values * np.cos(torsions(positions, atoms) - np.pi)[:, None] ** np.arange(6)).sum()
    atoms, values = bonded.impropers
    energy += values[:, 1] @ ((torsions(positions, atoms) - values[:, 0] + np.pi) % (2 * np.pi) - np.pi) ** 2
    atoms, values = bonded.cmap
    phis, psis = torsions(positions, atoms[:, :4]), torsions(positions, atoms[:, 4:])
    for index, phi, psi in zip(values[:, 0], phis, psis, strict=True):
        energy += periodic_spline(periodic_spline(bonded.cmap_maps[int(index)], psi), phi)
    return energy


@pytest.mark.parametrize("case", ["amber-tz2-truncoct", "gromacs-opls-ionic-liquid"])
def test_the_terms_give_the_stored_bonded_energy(case):
    run = cases.run(case, "pme_default")
    assert run.system._bonded.unsupported == ()
    energy = bonded_energy(run.system._bonded, run.positions)
    assert energy == pytest.approx(run.total_energy - run.energy, rel=1e-7)


def test_a_psfs_terms_give_openmms_energy_without_the_constrained_ones():
    psf, _, *parameters = map(str, cases.files("charmm-ala3-nbfix"))
    system = cases.system("charmm-ala3-nbfix")
    own = app.CharmmPsfFile(psf).createSystem(
        app.CharmmParameterSet(*parameters), constraints=app.HBonds, flexibleConstraints=False
    )
    for index in reversed(range(own.getNumForces())):
        if "Nonbonded" in type(own.getForce(index)).__name__:
            own.removeForce(index)
    classes = tuple(type(force).__name__ for force in own.getForces())
    expected, _ = openmm_state(own, system.positions, classes=classes)
    assert bonded_energy(system._bonded, system.positions) == pytest.approx(expected, rel=1e-7)


def test_gromacs_impropers_and_urey_bradley_terms(tmp_path):
    terms = "[ angles ]\n1 2 3 5 100 300 0.22 5000\n[ dihedrals ]\n1 2 3 4 2 170 40\n2 3 4 5 2 -170 40"
    top = tmp_path / "chain.top"
    top.write_text(gromacs_top(molecule=terms))
    system = nbocl.load(top, write_gro(tmp_path / "chain.gro", CHAIN))
    top.write_text(top.read_text().replace(" 0 A ", " 0.0 A "))  # for OpenMM's own reader
    classes = ("HarmonicBondForce", "HarmonicAngleForce", "CustomTorsionForce")
    energy, _ = openmm_state(app.GromacsTopFile(str(top)).createSystem(), CHAIN, classes=classes)
    assert bonded_energy(system._bonded, CHAIN) == pytest.approx(energy, rel=1e-10)
    assert system._bonded.urey_bradley.atoms.tolist() == [[0, 2]]


def test_water_is_rigid_and_bonds_to_hydrogen_are_constrained():
    system = cases.system("amber-ala2-tip3p")
    hydrogens = (system.masses < 2).sum()
    waters = sum(residue.is_water for residue in system.topology.residues)
    pairs, lengths = system.constraints
    assert len(pairs) == hydrogens + waters
    distances = np.linalg.norm(system.positions[pairs[:, 0]] - system.positions[pairs[:, 1]], axis=1)
    np.testing.assert_allclose(distances, lengths, atol=1e-3)
