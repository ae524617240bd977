"""Terms on the host: OpenMM's custom forces in double precision, and what a bad term is told."""

import dataclasses
import pickle

import numpy as np
import openmm
import pytest
from custom_forces import BOX, DIAGONAL, WITH_TORQUE, chains, custom_forces, filled, openmm_answers, system_of
from random_expressions import random_expression

import nbocl
from nbocl.bench.systems import tiled
from nbocl.model.term_values import row_values

FORCES = custom_forces()


def on_host(system, positions, box=BOX):
    energy, forces, virial = 0, np.zeros_like(positions), 0
    for term in system._terms:
        rows = row_values(term, system.masses, positions, box, term.parameters)
        energy, virial = energy + rows.energies.sum(), virial + rows.virials.sum(axis=0)
        for entry, force in zip(term._entries.ravel(), rows.forces.reshape(-1, 3), strict=True):
            if entry >= 0:
                forces[entry] += force
            else:
                centre = term._centres[~entry]
                forces[centre.atoms] += np.outer(centre.shares(system.masses), force)
    return energy, forces, virial[np.triu_indices(3)]


@pytest.mark.parametrize("name", FORCES)
def test_a_custom_force_has_openmms_energy_forces_and_virial(name):
    system = system_of([FORCES[name]])
    ours = pickle.loads(pickle.dumps(nbocl.from_openmm(system)))
    assert [term.name for term in ours._terms] == [name]
    (energy, forces, virial), expected = on_host(ours, chains()), openmm_answers(system, chains())
    assert energy == pytest.approx(expected[0], rel=1e-10)
    np.testing.assert_allclose(forces, expected[1], atol=1e-9 * np.abs(forces).max())
    compared = DIAGONAL if name in WITH_TORQUE else slice(None)
    np.testing.assert_allclose(virial[compared], expected[2][compared], atol=1e-6 * np.abs(virial).max())


def test_random_functions_of_distances_angles_and_coordinates_are_openmms():
    random, rows = np.random.default_rng(7), [[list(range(i, i + 4))] for i in (0, 5, 10)]
    inputs = [
        "5*distance(p1,p4)",
        "angle(p2,p1,p3)",
        "dihedral(p1,p2,p3,p4)",
        "9*(y3-y1)",
        "(c-z2)/20",
        "x4/20",
    ]
    for _ in range(40):
        text = random_expression(random, 2) + "x={};y={};z={}".format(*random.permutation(inputs))
        system = system_of([filled(openmm.CustomCompoundBondForce(4, text), "Bond", rows, c=[1, 2, 3])])
        (energy, forces, virial), expected = (
            on_host(nbocl.from_openmm(system), chains()),
            openmm_answers(system, chains()),
        )
        assert energy == pytest.approx(expected[0], rel=1e-9), text
        np.testing.assert_allclose(forces, expected[1], 1e-8, 1e-8, err_msg=text)
        np.testing.assert_allclose(virial[DIAGONAL], expected[2][DIAGONAL], 1e-4, 1e-4, err_msg=text)


@pytest.fixture(scope="module")
def bare():
    return nbocl.from_openmm(system_of([]), chains())


def test_restraints_take_the_nearest_image_of_a_reference_that_follows_the_box(bare):
    restrained = bare.with_restraints([3, 8], k=200)
    assert not bare._terms
    stretch, moves = np.diag([1.1, 1.0, 0.9]), np.zeros((60, 3))
    moves[3], moves[8] = [0.1, 0, 0], [0, -0.2, 0]
    energy, forces, virial = on_host(restrained, (chains() + BOX[1]) @ stretch + moves, BOX @ stretch)
    assert energy == pytest.approx(100 * (0.1**2 + 0.2**2))
    np.testing.assert_allclose(forces, -200 * moves, atol=1e-9)
    np.testing.assert_allclose(virial, [-2, 0, 0, -8, 0, 0], atol=1e-9)


def test_a_reference_may_be_of_all_atoms_or_of_the_restrained_ones(bare):
    for reference in (chains() + 0.1, chains()[[8, 3]] + 0.1):
        assert on_host(bare.with_restraints([8, 3], 100, reference), chains())[0] == pytest.approx(3)


def test_a_list_of_atoms_is_their_centre_of_mass(bare):
    term = nbocl.Term("height", "g*(z1 - z2)", [[range(3), 4], [np.array([1]), (0, 1, 2)]], {"g": [2, 3]})
    z = chains()[:, 2]
    centre = (z[0] + 2 * z[1] + 3 * z[2]) / 6
    for same in (term, dataclasses.replace(term, name="other")):
        assert on_host(bare.with_terms(same), chains())[0] == pytest.approx(
            2 * (centre - z[4]) + 3 * (z[1] - centre)
        )


def test_a_tiled_system_has_its_terms_in_every_copy():
    one = nbocl.from_openmm(system_of([FORCES["morse"], FORCES["cosine"]]), chains())
    one = one.with_terms(nbocl.Term("ends", "r", [[[0, 1], [3, 4]]]))
    eight = tiled(one, 2)
    assert on_host(eight, eight.positions, eight.box)[0] == pytest.approx(8 * on_host(one, chains())[0])
    with pytest.raises(nbocl.Error, match="fixed places"):
        tiled(one.with_restraints([0]), 2)


def term(expression="r", atoms=((0, 1),), **keywords):
    return nbocl.Term("pull", expression, atoms, **keywords)


REFUSALS = {
    "'pull': at character 3 .* did you mean 'r0'": lambda _: term("r-r00", parameters={"r0": 1}),
    "from p1 to p2": lambda _: term("distance(p1, p3)"),
    "'x3' has no value": lambda _: term("x3"),
    "'p1' has no value": lambda _: term("2*p1"),
    "rows of the same length": lambda _: term(atoms=[0, 1]),
    "one or more rows": lambda _: term(atoms=[[0, 1], [2]]),
    "from 1 to 32": lambda _: term("1", [range(33)]),
    "over 128 distances": lambda _: term(
        "+".join(f"pointdistance(x,y,z,{n},0,0)" for n in range(200)), [[0]]
    ),
    "atoms holds -1": lambda _: term(atoms=[[0, -1]]),
    "atom 2 more than once": lambda _: term(atoms=[[0, [2, 1, 2]]]),
    "one or more indices": lambda _: term(atoms=[[0, []]]),
    r"values\['k'\] must have shape \(1,\)": lambda _: term(values={"k": [1, 2]}),
    r"parameters\['k'\].* is nan": lambda _: term(parameters={"k": np.nan}),
    "beyond single precision": lambda _: term(values={"k": 1e40}),
    "both the values and the parameters": lambda _: term(values={"k": 1}, parameters={"k": 1}),
    "a column in tables": lambda _: nbocl.Term("total", "r", [[0, 1]]),
    "must be an nbocl.Term": lambda system: system.with_terms("r"),
    "'pull' holds 60": lambda system: system.with_terms(term(atoms=[[0, [1, 60]]])),
    "has no mass": lambda system: dataclasses.replace(system, masses=np.zeros(60)).with_terms(
        term(atoms=[[0, [1, 2]]])
    ),
    "'restraint_k' starts at 5": lambda system: system.with_restraints([0]).with_restraints([1], 5),
    "indices to restrain": lambda system: system.with_restraints([]),
    "k is -1": lambda system: system.with_restraints([0], -1),
    r"reference has shape \(2, 3\)": lambda system: system.with_restraints([0], reference=np.zeros((2, 3))),
    "has no positions": lambda system: dataclasses.replace(system, positions=None).with_restraints([0]),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_bad_term_is_refused_with_the_reason(bare, words):
    with pytest.raises(nbocl.Error, match=words):
        REFUSALS[words](bare)


def test_a_bad_custom_force_is_refused_at_its_place_when_bonded_terms_are_wanted():
    system = nbocl.from_openmm(system_of([filled(openmm.CustomBondForce("2*r*k"), "Bond", [(0, 1)])]))
    with pytest.raises(nbocl.Error, match=r"CustomBondForce \(2\*r\*k\).*\n.*'k' has no value.*\n.*\n {8}\^"):
        system._bonded.require_complete()
