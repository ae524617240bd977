"""Terms on the device against OpenMM's Reference platform, to the bounds that the bonded terms meet."""

from dataclasses import replace

import numpy as np
import openmm
import pytest
from custom_forces import BOX, DIAGONAL, WITH_TORQUE, chains, custom_forces, filled, openmm_answers, system_of
from samples import openmm_state

import nbocl
from nbocl.opencl.devices import choose_device
from nbocl.opencl.timeline import recording
from nbocl.plugins.openmm import offload

FORCES = custom_forces()


def compute(system, positions, box=BOX, device=None):
    with nbocl.Potential(system, device=device) as calculator:
        return calculator.compute(positions, box, virial=True)


def assert_agrees(result, expected, compared=slice(None)):
    energy, forces, virial = expected
    assert result.energy == pytest.approx(energy, rel=5e-6)
    np.testing.assert_allclose(result.forces, forces, atol=1e-5 * np.abs(forces).max())
    upper = result.virial[np.triu_indices(3)]
    np.testing.assert_allclose(upper[compared], virial[compared], atol=1e-5 * np.abs(virial).max())


@pytest.mark.parametrize("name", FORCES)
def test_a_custom_force_has_openmms_energy_forces_and_virial(name):
    system = system_of([FORCES[name]])
    result = compute(nbocl.from_openmm(system), chains())
    assert result.terms[name] == result.energy
    assert_agrees(result, openmm_answers(system, chains()), DIAGONAL if name in WITH_TORQUE else slice(None))


def centroid_force(expression, groups, rows):
    force = openmm.CustomCentroidBondForce(2, expression)
    for group in groups:
        force.addGroup(list(group))
    return filled(force, "Bond", [[row] for row in rows], periodic=True)


def large_groups():
    """Return 3,000 atoms, and forces between two large groups and between one and each of 150 atoms."""
    positions = np.random.default_rng(3).uniform(0, 1.5, (3000, 3)) + 7 * BOX[1]
    positions[2000:] += [0.7, 0.2, 0] - 3 * BOX[0]
    groups = [range(2000), range(2000, 3000), *([atom] for atom in range(1900, 2050))]
    pair = centroid_force("500*(distance(g1,g2) - 0.3)^2", groups[:2], [[0, 1]])
    return positions, [pair, centroid_force("distance(g1,g2)^3", groups, [[0, n] for n in range(2, 152)])]


@pytest.mark.parametrize("which", range(2))
def test_centres_of_large_groups(which):
    positions, forces = large_groups()
    system = system_of([forces[which]], len(positions))
    assert_agrees(compute(nbocl.from_openmm(system), positions), openmm_answers(system, positions))


@pytest.mark.usefixtures("separate_launches")
def test_a_gpus_pair_kernel_takes_on_restraints_and_centres_with_no_further_launch():
    positions, (pair, _) = large_groups()
    positions[:60], device = chains(), choose_device()
    device = replace(device, kernels="portable") if device.kernels == "cpu" else device
    source = system_of([FORCES["centres"], FORCES["twist"], pair], len(positions))
    system = nbocl.from_openmm(source, positions - 0.1).with_restraints(range(100, 3000), 10)
    with recording() as timeline:
        result = compute(system, positions, device=device)
        launched = {span.name for span in timeline.take()}
    assert {"pair_forces", "sum_centres"} <= launched and "term_forces" not in launched
    energy, forces, virial = openmm_answers(source, positions)
    forces[100:] -= 1
    assert_agrees(result, (energy + 2900 * 0.15, forces, virial - 290), DIAGONAL)


def test_restraints_keep_their_digits_far_from_the_origin_and_follow_the_box_as_a_body():
    bonds = openmm.HarmonicBondForce()
    for atom in range(9):
        bonds.addBond(atom, atom + 1, 0.15, 0)
    points = chains()[5] + np.cumsum(np.random.default_rng(3).normal(0, 0.09, (60, 3)), axis=0)
    bonds.setUsesPeriodicBoundaryConditions(True)
    system = nbocl.from_openmm(system_of([bonds]), points).with_restraints(range(10), k=800)
    strain = np.eye(3) + np.array([[0.02, 0, 0], [0.01, -0.03, 0], [0, 0.02, 0.01]])
    centre, moves = points[:10].mean(axis=0), np.zeros((60, 3))
    moves[:10] = np.random.default_rng(4).normal(0, 0.03, (10, 3))
    arms = points - centre + moves
    result = compute(system, (centre + 50 * BOX[2]) @ strain + arms, BOX @ strain)
    virial = -400 * (arms.T @ moves + moves.T @ arms)
    assert_agrees(result, (400 * (moves**2).sum(), -800 * moves, virial[np.triu_indices(3)]))


def test_names_that_differ_in_case_or_are_no_identifiers_stay_apart():
    system = nbocl.from_openmm(system_of([])).with_terms(
        nbocl.Term("a */ b", "k*r", [[0, 1]], parameters={"k": 2, "K": 3}),
        nbocl.Term("A */ B", "K*r", [[0, 1]], parameters={"K": 3}),
        nbocl.Term("bond", "k*r", [[0, 1]], parameters={"k": 2}),
        nbocl.Term("bond", "k*r", [[1, 0]], parameters={"k": 2}),
        nbocl.Term("none", "k*r", np.zeros((0, 2), int), parameters={"k": 2}),
    )
    terms, r = compute(system, chains()).terms, np.linalg.norm(chains()[0] - chains()[1])
    assert [terms[name] / r for name in ("a */ b", "A */ B", "bond", "none")] == pytest.approx([2, 3, 4, 0])


@pytest.mark.parametrize("expression", ["sqrt(a-r)", "pointdistance(x1,y1,z1,x2,y2,sqrt(a-r))"])
def test_a_row_that_is_out_of_range_is_named(expression):
    term = nbocl.Term("root", expression, [[0, 1], [5, 6]], {"a": [1, 0]})
    with pytest.raises(nbocl.Error, match=r"row 1 of the term 'root' \(atom 5, atom 6\).* nan"):
        compute(nbocl.from_openmm(system_of([])).with_terms(term), chains())


def polymer():
    """Return a stiff chain that is longer than half the box, with soft terms from end to end."""
    positions = np.column_stack([np.arange(16) * 0.14, np.arange(16) % 2 * 0.05, np.arange(16) % 3 * 0.04])
    bonds, angles, torsions = (
        openmm.HarmonicBondForce(),
        openmm.HarmonicAngleForce(),
        openmm.PeriodicTorsionForce(),
    )
    for atom in range(15):
        bonds.addBond(atom, atom + 1, 0.15, 1e5)
    (
        bonds.addBond(0, 15, 0.4, 10),
        angles.addAngle(0, 14, 15, 1, 50),
        torsions.addTorsion(0, 1, 14, 15, 1, 1, 30),
    )
    centres = centroid_force("100*distance(g1,g2)", [range(14), [14, 15]], [[0, 1]])
    return system_of([bonds, angles, torsions, centres], 16), positions


def test_long_terms_are_openmms_and_a_molecule_that_is_broken_scores_as_whole():
    system, positions = polymer()
    expected, broken = (
        openmm_answers(system, positions),
        np.random.default_rng(5).integers(-2, 3, (16, 3)) @ BOX,
    )
    for given in (positions, positions + broken):
        assert_agrees(compute(nbocl.from_openmm(system), given), expected)
    with nbocl.Simulation(nbocl.from_openmm(system, positions + broken)) as simulation:
        assert simulation.measure().potential == pytest.approx(expected[0], rel=5e-6)


@pytest.mark.parametrize(
    ("rest", "apart", "periodic", "length"),
    [
        (1.9, 2.0, False, 2.0),
        (1.0, 2.0, False, 2.0),
        (0.1, 2.0, False, 2.0),
        (0.15, 2.9, False, 0.1),
        (0.8, 2.1, False, 0.9),
        (1.9, 2.0, True, 1.0),
    ],
)
def test_a_soft_spring_is_mended_only_if_it_is_short_and_then_about_at_rest(rest, apart, periodic, length):
    force = openmm.HarmonicBondForce()
    force.addBond(0, 1, rest, 1000), force.setUsesPeriodicBoundaryConditions(periodic)
    result = compute(nbocl.from_openmm(system_of([force], 2)), [[0.05, 1, 1], [0.05 + apart, 1, 1]])
    assert result.terms["bond"] == pytest.approx(500 * (length - rest) ** 2, rel=5e-6)


def test_a_molecule_of_custom_bonds_between_excluded_atoms_is_mended():
    system = system_of([FORCES["morse"]])
    for atom in range(0, 60, 5):
        system.getForce(0).addException(atom, atom + 1, 0, 1, 0)
    broken = chains() + np.random.default_rng(6).integers(-1, 2, (60, 3)) @ BOX
    assert_agrees(compute(nbocl.from_openmm(system), broken), openmm_answers(system, chains()))


def test_the_openmm_plugin_leaves_custom_forces_to_openmm():
    system = system_of(FORCES.values())
    offloaded = offload(system)
    assert [force.getName() for force in offloaded.getForces()] == [*FORCES, "nbocl"]
    assert openmm_state(offloaded, chains())[0] == pytest.approx(openmm_state(system, chains())[0])
