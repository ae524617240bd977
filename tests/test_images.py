"""No result depends on the periodic image in which a file or a checkpoint has a molecule."""

import dataclasses
from pathlib import Path

import numpy as np
import openmm
import pytest
from samples import CHAIN, DATA, gromacs_top, openmm_state
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.io.input_files import sort_files
from nbocl.io.loading import read_inputs
from nbocl.model import nearest_image
from nbocl.model.tiling import tiled_particles
from nbocl.plugins.openmm import offload

FIELD = nbocl.Settings(cutoff=0.9, coulomb="reaction-field")
BOXES = [3.2 * np.eye(3), np.array([[3.6, 0, 0], [0, 3.6, 0], [1.8, 1.8, 2.55]])]
MOLECULES = 27
POSRES = "#ifdef POSRES\n[ position_restraints ]\n1 1 100 200 300\n4 1 50 50 50\n#endif"


def write_state(name, positions, box):
    """Write a gro file with enough digits that moving a molecule rounds nothing."""
    rows = [f"{1:5}MOL      C{1:5}" + "".join(f"{x:16.10f}" for x in row) for row in positions]
    cell = " ".join(map(str, [*box.diagonal(), *box[~np.eye(3, dtype=bool)]]))
    Path(name).write_text("\n".join(["chains", str(len(rows)), *rows, cell, ""]))


@pytest.fixture(params=range(4))
def box(request, tmp_path, monkeypatch):
    """Write home.gro, with turned chains in one cell, and moved.gro, with them in random images."""
    monkeypatch.chdir(tmp_path)
    random, box = np.random.default_rng(request.param), BOXES[request.param % 2]
    centres = (np.indices((3, 3, 3)).reshape(3, -1).T + random.uniform(0.45, 0.55, (MOLECULES, 3))) / 3 @ box
    turns = Rotation.random(MOLECULES, random).as_matrix()
    home = ((CHAIN - CHAIN.mean(axis=0)) @ turns + centres[:, None]).reshape(-1, 3)
    moves = np.repeat(random.integers(-3, 4, (MOLECULES, 3)) @ box, 5, axis=0)
    Path("chains.top").write_text(gromacs_top(count=MOLECULES, molecule=POSRES))
    write_state("home.gro", home, box), write_state("moved.gro", home + moves, box)
    write_state("reference.gro", 1.02 * (home + 0.03), 1.02 * box)
    write_state("moved_reference.gro", 1.02 * (home + 0.03 + moves[::-1]), 1.02 * box)
    return box


def with_umbrella(system):
    """The first group has the chains at both ends of a row, which meet across a face of the box."""
    groups = [[*range(5), *range(10, 15)], list(range(65, 70))]
    return system.with_terms(nbocl.Term("distance", "distance(p1, p2)", [groups]))


def terms_of(system):
    with nbocl.Simulation(with_umbrella(system), FIELD, dt=0.0005) as simulation:
        return simulation.measure().terms


def test_moving_molecules_changes_no_energy_and_no_distance_between_groups(box):
    home, moved = (
        nbocl.load("chains.top", name, define="POSRES", reference=reference)
        for name, reference in (("home.gro", "reference.gro"), ("moved.gro", "moved_reference.gro"))
    )
    expected = terms_of(home)
    assert terms_of(moved) == pytest.approx(expected, rel=1e-5, abs=1e-3)
    with nbocl.Potential(with_umbrella(home), FIELD) as potential:
        assert potential.compute(moved.positions, box).terms == pytest.approx(expected, rel=1e-5, abs=1e-3)
    first, last, other = (np.average(home.positions[n : n + 5], 0, home.masses[:5]) for n in (0, 10, 65))
    across_the_face = (first + last - box[2]) / 2
    assert expected["distance"] == pytest.approx(
        np.linalg.norm(nearest_image(across_the_face[None] - other, box))
    )


def test_molecules_that_the_box_has_cut_are_joined_when_it_is_taken_away(box):
    Path("vacuum.mdp").write_text("pbc = no\nrcoulomb = 0\nrvdw = 0\ncoulombtype = cut-off\n")
    positions = nbocl.load("chains.top", "home.gro").positions + box.sum(axis=0) / 6
    write_state("whole.gro", positions, box)
    write_state("cut.gro", positions - np.floor(positions @ np.linalg.inv(box)) @ box, box)
    whole, cut = (nbocl.load("chains.top", name, "vacuum.mdp") for name in ("whole.gro", "cut.gro"))
    assert cut.box is None and np.abs(cut.positions - whole.positions).max() > 1
    arms = [np.diff(each.positions.reshape(MOLECULES, 5, 3), axis=1) for each in (whole, cut)]
    np.testing.assert_allclose(*arms, atol=1e-9)


def test_moving_molecules_changes_no_next_stage_in_another_box(box):
    larger = box * [1.03, 1.03, 2]
    expected = terms_of(nbocl.load("chains.top", "home.gro", box=larger))
    with nbocl.Simulation(
        with_umbrella(nbocl.load("chains.top", "moved.gro")), FIELD, dt=0.0005
    ) as simulation:
        simulation.save("moved.chk")
        simulation.set_state(box=larger)
        found = [simulation.measure().terms]
    found += [terms_of(nbocl.load("chains.top", name, box=larger)) for name in ("moved.gro", "moved.chk")]
    for terms in found[1:]:
        assert terms == pytest.approx(expected, rel=1e-5, abs=1e-3)
    # A running simulation keeps the molecules of a group together, wherever the faces of its box are.
    assert found[0]["bond"] == pytest.approx(expected["bond"], rel=1e-5)
    with nbocl.Simulation(nbocl.load("chains.top", "moved.gro"), FIELD, dt=0.0005) as simulation:
        simulation.set_state(box=larger)
        np.testing.assert_allclose(
            simulation.positions(), nbocl.load("chains.top", "home.gro").positions, atol=1e-6
        )


def test_a_checkpoint_is_a_reference_in_the_cell_where_the_image_counts(box):
    with nbocl.Simulation(nbocl.load("chains.top", "moved.gro"), FIELD, dt=0.0005) as simulation:
        simulation.save("moved.chk")
    for scaling in ("no", "com"):
        Path("run.mdp").write_text(f"define = -DPOSRES\nrefcoord-scaling = {scaling}")
        home, moved = (
            nbocl.load("chains.top", name, "run.mdp")._terms[0]._reference.in_box(0.95 * box)
            for name in ("home.gro", "moved.chk")
        )
        np.testing.assert_allclose(moved, home, atol=1e-9)


def test_coordinates_whose_own_box_is_not_the_true_one_stay_as_they_are(box):
    home = nbocl.load("chains.top", "home.gro").positions
    write_state("stale.gro", home, box / 6)
    write_state("centred.gro", home - box.sum(axis=0) / 2, box)
    for name, expected in (("stale.gro", home), ("centred.gro", home - box.sum(axis=0) / 2)):
        np.testing.assert_allclose(
            nbocl.load("chains.top", name, box=1.01 * box).positions, expected, atol=1e-9
        )


def lennard_jones_gas(atoms, epsilon=1):
    source, force = openmm.System(), openmm.NonbondedForce()
    source.setDefaultPeriodicBoxVectors(*3 * np.eye(3))
    force.setNonbondedMethod(force.CutoffPeriodic), force.setCutoffDistance(0.9)
    for _ in range(atoms):
        source.addParticle(40), force.addParticle(0, 0.3, epsilon)
    source.addForce(force)
    return source


@pytest.mark.parametrize("reach", [0, 1, 3])
def test_a_droplet_across_a_face_stays_in_one_piece_in_a_larger_box(reach, tmp_path):
    droplet = (np.indices((4, 4, 4)).reshape(3, -1).T - 1.5) * 0.34
    moved = droplet + 3 * np.random.default_rng(reach).integers(0, reach + 1, droplet.shape)
    source, larger = lennard_jones_gas(len(droplet)), [6, 6, 6]
    (tmp_path / "gas.xml").write_text(openmm.XmlSerializer.serialize(source))
    write_state(tmp_path / "moved.gro", moved, 3 * np.eye(3))
    with nbocl.Simulation(nbocl.from_openmm(source, moved)) as simulation:
        simulation.save(tmp_path / "moved.chk"), simulation.save(tmp_path / "wrapped.xml")
        simulation.set_state(box=larger)
        found = [simulation.positions()]
    for name in ("moved.gro", "moved.chk", "wrapped.xml"):
        found.append(nbocl.load(tmp_path / "gas.xml", tmp_path / name, box=larger).positions)
    for positions in found:
        np.testing.assert_allclose(positions - positions[0], droplet - droplet[0], atol=1e-6)


def test_a_peptide_at_a_corner_keeps_its_water_and_its_reference_in_another_box(tmp_path):
    files, names = [DATA / "peptide.pdb"], ["amber14-all.xml", "amber14/tip3p.xml"]
    system = nbocl.load(*files, forcefield=names)
    peptide, water = (system.topology.select(text) for text in ("protein", "water"))
    cornered = system.positions - system.positions[peptide].mean(axis=0) - 0.02
    write_state(tmp_path / "corner.gro", cornered + system.box[0], system.box)
    with nbocl.Simulation(dataclasses.replace(system, positions=cornered), FIELD) as simulation:
        simulation.save(tmp_path / "corner.chk")
    inputs = sort_files([*files, tmp_path / "corner.chk"], names, tmp_path / "corner.gro")
    loaded = read_inputs(inputs, 1.5 * system.box, None, None, None)
    positions = loaded.system.positions
    np.testing.assert_allclose(loaded.reference.positions, positions, atol=1e-3)
    assert (positions[water].min(axis=0) < positions[peptide].min(axis=0)).all()
    assert (positions[water].max(axis=0) > positions[peptide].max(axis=0)).all()


def test_a_group_stays_in_one_piece_within_another_that_fills_the_box():
    positions = np.random.default_rng(0).uniform(0, 3, (200, 3))
    positions[:3] = [[-0.1, 1, 1], [0.1, 1, 1], [0.5, 1, 1]]
    groups = {"pair": [0, 1], "most": [0, 1, *range(3, 200)]}
    terms = [nbocl.Term(name, "distance(p1, p2)", [[atoms, 2]]) for name, atoms in groups.items()]
    system = nbocl.from_openmm(lennard_jones_gas(200, 0), positions).with_terms(*terms)
    with nbocl.Potential(system) as potential:
        assert potential.compute(positions, system.box).terms["pair"] == pytest.approx(0.5)


def direct_force(kind, first, second):
    """Return an OpenMM force without images, which ties two atoms to each other or to their places."""
    if kind == "harmonic":
        force = openmm.HarmonicBondForce()
        force.addBond(first, second, 1.5, 10)
    elif kind == "custom":
        force = openmm.CustomBondForce("10*r")
        force.addBond(first, second)
    elif kind == "centroid":
        force = openmm.CustomCentroidBondForce(2, "10*distance(g1, g2)")
        force.addBond([force.addGroup([first, second]), force.addGroup([first])])
        force.setUsesPeriodicBoundaryConditions(True)  # which does not hold within a group
    else:
        force = openmm.CustomExternalForce("10*x")
        force.addParticle(first), force.addParticle(second)
    force.setName(kind)
    return force


DIRECT_KINDS = ["harmonic", "custom", "centroid", "external"]
ROW = np.array([[0.1, 1, 1], [2.9, 1, 1], [0.3, 1, 1], [7.9, 1, 1], [1.0, 1, 1]])


def distance_from(group):
    return nbocl.Term("pull", "distance(p1, p2)", [[group, 4]])


def energies_of(source, positions, *terms):
    """Yield the terms from a Potential, a Simulation, and the simulation's wrapped positions."""
    system = nbocl.from_openmm(source, positions).with_terms(*terms)
    with nbocl.Potential(system) as potential, nbocl.Simulation(system) as simulation:
        yield potential.compute(positions, system.box).terms
        yield simulation.measure().terms
        yield potential.compute(simulation.positions(wrap=True), system.box).terms


@pytest.mark.parametrize("kind", DIRECT_KINDS)
def test_gathering_a_group_changes_no_force_without_images(kind):
    """The force holds atom 1, which lies across a face from the rest of its group, and the far atom 3."""
    source = lennard_jones_gas(5, 0)
    source.addForce(direct_force(kind, 1, 3))
    for terms in energies_of(source, ROW, distance_from([0, 1, 2])):
        assert terms.pop("pull") == pytest.approx(0.9, rel=1e-5)
        assert sum(terms.values()) == pytest.approx(openmm_state(source, ROW)[0], rel=1e-5)


@pytest.mark.parametrize("kind", DIRECT_KINDS)
def test_a_group_that_fills_the_box_gives_way_to_a_force_without_images(kind):
    random, source = np.random.default_rng(0), lennard_jones_gas(40, 0)
    positions = random.uniform(0, 3, (40, 3)) + 3 * random.integers(-3, 4, (40, 3))
    source.addForce(direct_force(kind, 1, 3))
    for terms in energies_of(source, positions, distance_from(range(40))):
        del terms["pull"]
        assert sum(terms.values()) == pytest.approx(openmm_state(source, positions)[0], rel=1e-5)


@pytest.mark.parametrize("calculator", [nbocl.Potential, nbocl.Simulation])
@pytest.mark.parametrize("kind", DIRECT_KINDS)
def test_a_group_that_a_force_without_images_holds_in_parts_is_refused(kind, calculator):
    source = lennard_jones_gas(5, 0)
    source.addForce(direct_force(kind, 0, 1))
    system = nbocl.from_openmm(source, ROW).with_terms(distance_from([0, 1, 2]))
    owner = "the bonds that are not periodic" if kind == "harmonic" else f"the term '{kind}'"
    with (
        pytest.raises(nbocl.Error, match=f"'pull' needs .* count for {owner}; give positions"),
        calculator(system) as made,
    ):
        made.compute(ROW, system.box)


def test_gathering_a_group_does_not_move_another_whose_place_counts():
    place = nbocl.Term("place", "x1", [[[1, 3]]])
    for terms in energies_of(lennard_jones_gas(5, 0), ROW, distance_from([0, 1, 2]), place):
        assert (terms["pull"], terms["place"]) == pytest.approx((0.9, 2.4), rel=1e-5)


def test_groups_that_need_a_molecule_in_two_images_are_refused():
    ring = np.array([[0.5, 1, 1], [1.5, 1, 1], [2.5, 1, 1]])
    terms = [nbocl.Term(f"pair {n}", "distance(p1, p2)", [[[n, (n + 1) % 3], n]]) for n in range(3)]
    with pytest.raises(nbocl.Error, match=r"'pair \d' needs .* the term 'pair \d' and the term 'pair \d';"):
        next(energies_of(lennard_jones_gas(3, 0), ring, *terms))


@pytest.mark.parametrize("exceptions_are_periodic", [False, True])
@pytest.mark.parametrize("bond_is_periodic", [False, True, None])
def test_a_far_pair_takes_an_image_if_its_own_force_does(bond_is_periodic, exceptions_are_periodic):
    """The pair is an exception, or else a Lennard-Jones bond like a native contact."""
    source, positions = lennard_jones_gas(3), np.array([[0.2, 1, 1], [2.8, 1, 1], [1.5, 2.5, 2.5]])
    main = source.getForce(0)
    main.addException(0, 1, float(bond_is_periodic is None), 0.3, 0)
    main.setExceptionsUsePeriodicBoundaryConditions(exceptions_are_periodic)
    if bond_is_periodic is not None:
        bonds = openmm.CustomBondForce("4*epsilon*((sigma/r)^12-(sigma/r)^6)")
        bonds.addPerBondParameter("sigma"), bonds.addPerBondParameter("epsilon")
        bonds.addBond(0, 1, [0.356, 10]), bonds.setUsesPeriodicBoundaryConditions(bond_is_periodic)
        source.addForce(bonds)
    positions += [0.5, 0, 0]  # so that wrapping would part the pair
    expected, system = openmm_state(source, positions)[0], nbocl.from_openmm(source, positions)
    found = nbocl.reference.compute(system.particles, system.settings, positions, system.box).energy
    assert found == pytest.approx(expected, abs=1e-4)
    assert openmm_state(offload(source), positions)[0] == pytest.approx(expected, abs=1e-3)
    if bond_is_periodic not in (None, exceptions_are_periodic):
        main.setExceptionParameters(0, 0, 1, 1.0, 0.3, 0)
        with pytest.raises(nbocl.Error, match="disagree on whether atoms 0 and 1"):
            nbocl.from_openmm(source)


@pytest.mark.parametrize("takes_images", [False, True])
@pytest.mark.parametrize("method", ["CutoffPeriodic", "PME"])
def test_a_far_exception_has_openmms_energy(method, takes_images):
    source, force = openmm.System(), openmm.NonbondedForce()
    source.setDefaultPeriodicBoxVectors(*3 * np.eye(3))
    force.setNonbondedMethod(getattr(force, method)), force.setCutoffDistance(0.9)
    force.setExceptionsUsePeriodicBoundaryConditions(takes_images), force.setEwaldErrorTolerance(1e-6)
    for charge in (0.5, -0.4, -0.1):
        source.addParticle(12), force.addParticle(charge, 0.3, 0)
    force.addException(0, 1, 0.25, 0.9, 2), source.addForce(force)
    positions = np.array([[0.5, 1, 1], [2.5, 1.1, 1], [1.5, 2, 2]])
    energy, forces = openmm_state(source, positions)
    system = nbocl.from_openmm(source, positions)
    settings = dataclasses.replace(system.settings, tolerance=5e-4)
    exact = nbocl.reference.compute(system.particles, system.settings, positions, system.box)
    assert exact.energy == pytest.approx(energy, abs=2e-3)
    np.testing.assert_allclose(exact.forces, forces, atol=5e-3)
    if not takes_images:  # the pair then lies alike in each copy of a supercell
        doubled = tiled_particles(system.particles, (2, 1, 1)), system.settings
        supercell = np.vstack([positions, positions + system.box[0]]), [6, 3, 3]
        assert nbocl.reference.compute(*doubled, *supercell).energy == pytest.approx(2 * energy, abs=4e-3)
    with nbocl.Nonbonded(system.particles, settings) as nonbonded:
        assert nonbonded.compute(positions, system.box).energy == pytest.approx(energy, abs=0.05)
    with nbocl.Simulation(
        dataclasses.replace(system, positions=positions + np.eye(3)[0]), settings
    ) as simulation:
        wrapped = simulation.positions(wrap=True)
    assert openmm_state(source, wrapped)[0] == pytest.approx(energy, abs=2e-3)
