"""Where the points of restraints go when the box changes."""

import dataclasses

import numpy as np
import openmm
import pytest
from samples import FCC
from scipy.spatial.distance import pdist

import nbocl
from nbocl.model import nearest_image

BOX = np.array([[6.0, 0, 0], [1.0, 6.0, 0], [-2.0, 1.5, 6.0]])
SCALES = np.array([0.97, 0.95, 1.04])
ROD = np.arange(12)[:, None] * [0.15, 0, 0]


def restrained(molecules, ring=False, **keywords):
    """Return a system in which each of these sets of points is a chain, with all atoms restrained."""
    source, pairs, bonds = openmm.System(), openmm.NonbondedForce(), openmm.HarmonicBondForce()
    source.setDefaultPeriodicBoxVectors(*BOX)
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    bonds.setUsesPeriodicBoundaryConditions(True)
    for molecule in molecules:
        atoms = [source.addParticle(12) + 0 * pairs.addParticle(0, 0.3, 0) for _ in molecule]
        for first, second in zip(atoms, atoms[1:] + atoms[:ring], strict=False):
            bonds.addBond(first, second, 0.15, 1e5)
    source.addForce(pairs), source.addForce(bonds)
    system = nbocl.from_openmm(source, np.vstack(molecules))
    return system.with_restraints(range(len(system.masses)), **keywords)


def moved(system):
    return system._terms[0]._reference.in_box(BOX * SCALES)


def assert_same_images(points, expected):
    np.testing.assert_allclose(nearest_image(points - expected, BOX * SCALES), 0, atol=1e-9)


def as_one_body(points):
    return points + (SCALES - 1) * points.mean(axis=0)


def test_a_molecule_keeps_its_shape_even_if_the_box_has_cut_it():
    whole = ROD + np.array([5.2, 1, 1])
    cut = whole - (whole[:, :1] > 6) * BOX[0]
    assert_same_images(moved(restrained([cut])), as_one_body(whole))


def test_a_cut_molecule_keeps_its_shape_when_only_its_restrained_ends_have_a_reference():
    whole = ROD + np.array([5.2, 1, 1])
    cut = whole - (whole[:, :1] > 6) * BOX[0]
    system = dataclasses.replace(restrained([cut]), _terms=()).with_restraints(
        [0, 11], reference=cut[[0, 11]]
    )
    assert_same_images(moved(system), as_one_body(whole[[0, 11]]))


def test_restraints_that_are_added_one_by_one_move_as_one():
    points = np.vstack([ROD, ROD + np.array([0.9, 0.4, 0])]) + 1
    system = dataclasses.replace(restrained([points[:12], points[12:]]), _terms=())
    parts = [range(6), range(4, 12), range(12, 24)]
    for atoms, image in zip(parts, BOX, strict=True):
        system = system.with_restraints(atoms, reference=points + image)
    for atoms, term in zip(parts, system._terms, strict=True):
        assert_same_images(term._reference.in_box(BOX * SCALES), as_one_body(points)[atoms])


def test_molecules_in_contact_move_as_one_in_whichever_images_and_others_apart():
    first, second, ligand, water = (
        ROD + np.array([[0, 0, 0], [1.9, 0.3, 0], [1, 0, 0.4], [0, 0.35, 0]])[:, None]
    )
    ligand, water = ligand[:6], water[:3]
    far = ROD + 3
    complex_ = np.vstack([first, second, ligand, water])
    points = moved(restrained([first, second - BOX[0], ligand + 3 * BOX[2], water + BOX[1], far]))
    assert_same_images(points, np.vstack([as_one_body(complex_), as_one_body(far)]))


def test_solvent_follows_the_box_and_a_particle_of_metal_keeps_its_size():
    waters = [ROD[:3] / 2 + 0.3 * np.array(cell) for cell in np.ndindex(3, 3, 3)]
    assert_same_images(moved(restrained(waters)), np.vstack(list(map(as_one_body, waters))))
    metal = 0.41 * (np.indices((3, 3, 3)).reshape(3, -1).T[:, None] + FCC).reshape(-1, 3)
    np.testing.assert_allclose(pdist(moved(restrained(metal[:, None]))), pdist(metal), atol=1e-9)


def test_a_membrane_stretches_in_its_plane_and_keeps_its_thickness():
    feet = [np.array(cell) / 12 @ BOX for cell in np.ndindex(12, 12, 1)]
    lipids = [foot + ROD[:, ::-1] + [0, 0, height] for foot in feet for height in (1, 3)]
    middle = np.vstack(lipids)[:, 2].mean()
    expected = [lipid + (SCALES - 1) * [*lipid[0, :2], middle] for lipid in lipids]
    assert_same_images(moved(restrained(lipids)), np.vstack(expected))


def test_an_endless_molecule_stretches_along_itself_alone():
    turns = np.linspace(0, 8 * np.pi, 40, endpoint=False)
    helix = np.column_stack([np.arange(40) * 0.15, 2 + 0.1 * np.cos(turns), 3 + 0.1 * np.sin(turns)])
    expected = helix + (SCALES - 1) * np.column_stack([helix[:, 0], np.full((40, 2), [2, 3])])
    assert_same_images(moved(restrained([helix], ring=True)), expected)


def test_a_negative_force_constant_is_refused_as_a_parameter_too():
    with nbocl.Potential(restrained([ROD])) as potential:
        with pytest.raises(nbocl.Error, match="restraint_k is -1; give a force constant of at least 0"):
            potential.parameters["restraint_k"] = -1
        assert potential.parameters["restraint_k"] == 1000
