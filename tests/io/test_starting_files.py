"""What a run starts from: a checkpoint among the files, the reference of restraints, and files' names."""

import gzip
import shutil
from dataclasses import replace
from pathlib import Path

import cases
import numpy as np
import openmm
import pytest
from samples import CHAIN, gromacs_top, write_gro, write_trajectory

import nbocl
from nbocl.io.checkpoint import write_checkpoint
from nbocl.io.trajectories.reader import Trajectory
from nbocl.model.digest import atoms_digest
from nbocl.model.hydrogen_mass import repartitioned_masses
from nbocl.model.term_values import row_values
from nbocl.workflows.inputs import Inputs

STORED = Path(__file__).parents[1] / "cli" / "stored"
RESTRAINED = "#ifdef POSRES\n[ position_restraints ]\n2 1 K K K\n4 1 K K K\n#endif\n"
HYDROGEN = "#ifdef HEAVY\n5 A 1 MOL H 5 0.2 4.0\n#else\n5 A 1 MOL H 5 0.2 1.0\n#endif"
VELOCITIES = np.random.default_rng(0).normal(size=(5, 3))
ON = ["POSRES", "-DK=500"]


@pytest.fixture(autouse=True)
def chain(tmp_path, monkeypatch):
    """Write a chain that ends in a hydrogen, to which the macro HEAVY moves some of its neighbour's mass."""
    monkeypatch.chdir(tmp_path)
    text = gromacs_top(molecule=RESTRAINED).replace("5 A 1 MOL C 5  0.2", HYDROGEN)
    neighbour = "4 B 1 MOL C 4 -0.5"
    Path("chain.top").write_text(
        text.replace(neighbour, f"#ifdef HEAVY\n{neighbour} 11\n#else\n{neighbour}\n#endif")
    )
    write_gro(Path("chain.gro"), CHAIN)


def store(system, positions=CHAIN + 0.25, hydrogen_mass=None, with_atoms=True, replicas=1):
    """Write run.chk as docs/checkpoints.md describes it, with a box of 3 nm that has grown by 1/64."""
    masses = system.masses if hydrogen_mass is None else repartitioned_masses(system, hydrogen_mass)
    state = {
        "positions": np.rint(positions * 2**40).astype(np.int64),
        "velocities": VELOCITIES,
        "box": 3 * np.eye(3),
        "strain": 2**22 * np.eye(3, dtype=np.int32),
        "parameters": np.zeros(0),
    }
    arrays = {name: np.stack([array] * replicas) for name, array in state.items()}
    arrays["step"] = np.array(0)
    if with_atoms:
        arrays |= {"masses": masses, "charges": system.particles.charges}
    header = {"system": atoms_digest(system), "options": {"hydrogen_mass": hydrogen_mass}, "parameters": []}
    write_checkpoint(Path("run.chk"), header, arrays)


@pytest.mark.parametrize("version", [1, 3])
def test_a_stored_checkpoint_gives_the_last_frame_of_its_run(version):
    site = "[ atoms ]\n6 B 1 MOL M 6 0.1 0\n[ virtual_sites2 ]\n6 4 5 1 0.4\n[ exclusions ]\n6 2 3 4 5"
    Path("chain.top").write_text(gromacs_top(molecule=site))
    first_frame, checkpoint = STORED / f"version-{version}.pdb", STORED / f"version-{version}.chk"
    Path("RUN.CHK.gz").write_bytes(gzip.compress(checkpoint.read_bytes()))
    *_, last = Trajectory(STORED / f"version-{version}.xtc", 6, "chain.top")
    *_, row = (STORED / f"version-{version}.csv").read_text().splitlines()
    for files in ([checkpoint], [checkpoint, first_frame], ["RUN.CHK.gz"]):
        system = nbocl.load("chain.top", *files)
        np.testing.assert_allclose(system.positions, last.positions, atol=6e-4)  # XTC's rounding
        np.testing.assert_array_equal(system.box, 3 * np.eye(3))
        # The log's kinetic energy is that of half a step later.
        kinetic = system.masses @ (system.velocities**2).sum(axis=1) / 2
        assert kinetic == pytest.approx(float(row.split(",")[3]), rel=0.02)


def test_a_checkpoint_wins_over_other_coordinates_and_has_the_barostats_box():
    store(nbocl.load("chain.top"))
    system = nbocl.load("chain.gro", "run.chk", "chain.top")
    np.testing.assert_allclose(system.positions, CHAIN + 0.25, atol=1e-12)
    np.testing.assert_array_equal(system.box, 3 * 65 / 64 * np.eye(3))
    np.testing.assert_array_equal(system.velocities, VELOCITIES)


@pytest.mark.parametrize("with_atoms", [True, False])
@pytest.mark.parametrize("masses", [[12, 14, 12, 14, 1], [12, 14, 12, 13, 2], [12, 14, 12, 12, 3]])
def test_each_atom_keeps_its_kinetic_energy_under_another_hydrogen_mass(masses, with_atoms):
    store(nbocl.load("chain.top"), hydrogen_mass=3, with_atoms=with_atoms)
    system, masses = nbocl.load("chain.top", "run.chk"), np.array(masses, float)
    expected = np.array([12, 14, 12, 12, 3])[:, None] * VELOCITIES**2
    np.testing.assert_allclose(masses[:, None] * system._velocities_for(masses) ** 2, expected)
    own = replace(system, velocities=np.ones((5, 3)))
    assert own._velocities_for(masses) is own.velocities


def test_the_same_atoms_may_have_other_defines_and_constraints():
    store(nbocl.load("chain.top", define="HEAVY"))
    system = nbocl.load("chain.top", "run.chk", define=ON, constraints="all-bonds")
    np.testing.assert_allclose(system._velocities_for(system.masses)[4], 2 * VELOCITIES[4])


@pytest.mark.parametrize(
    ("old", "new"), [("MOL 1", "MOL 2"), ("C 1  0.4", "C 1  0.3"), ("A 6 12.0", "A 6 32.0")]
)
def test_a_checkpoint_of_another_system_is_refused(old, new):
    store(nbocl.load("chain.top"))
    Path("other.top").write_text(Path("chain.top").read_text().replace(old, new))
    with pytest.raises(nbocl.Error, match=r"run.chk is a checkpoint of another system: .*other.top"):
        nbocl.load("other.top", "run.chk")


def test_an_older_checkpoint_that_does_not_list_its_atoms_must_fit_the_bonds():
    heavy = nbocl.load("chain.top", define="HEAVY")
    store(heavy, with_atoms=False)
    with pytest.warns(UserWarning, match="other masses, charges or exclusions"):
        nbocl.load("chain.top", "run.chk")
    store(heavy, CHAIN[[0, 2, 4, 1, 3]], with_atoms=False)
    with pytest.raises(nbocl.Error, match="another system"):
        nbocl.load("chain.top", "run.chk")


def test_a_simulation_starts_where_another_ended_whatever_its_hydrogen_mass():
    write_gro(Path("chain.gro"), CHAIN, velocities=VELOCITIES)
    with nbocl.Simulation(nbocl.load("chain.top", "chain.gro"), dt=0.0005, hydrogen_mass=3) as first:
        first.step(10)
        first.save("run.chk")
        positions, velocities = first.positions(), first.velocities()
    with nbocl.Simulation(nbocl.load("chain.top", "run.chk"), dt=0.0005) as second:
        np.testing.assert_allclose(second.positions(), positions, atol=1e-6)
        twice_kinetic = [12, 14, 12, 14, 1] @ (second.velocities() ** 2).sum(axis=1)
    assert twice_kinetic == pytest.approx([12, 14, 12, 12, 3] @ (velocities**2).sum(axis=1), rel=1e-5)


def test_a_checkpoint_of_several_replicas_is_refused():
    store(nbocl.load("chain.top"), replicas=2)
    with pytest.raises(nbocl.Error, match="holds 2 replicas"):
        nbocl.load("chain.top", "run.chk")


def context_of(system):
    return openmm.Context(system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("state.cpt", "checkpoint of GROMACS.* gro file"),
        ("topol.tpr", "only GROMACS reads; give the top, the mdp and the coordinates"),
        ("posre.itp", "give the top file that includes it"),
        ("openmm.chk", "checkpoint of OpenMM.*saveState"),
        ("damaged.chk", "damaged.chk is not a checkpoint of nbocl"),
        ("run.xtc", "to go on from its end give run.chk"),
    ],
)
def test_the_wrong_file_gets_the_way_to_the_right_one(name, words):
    Path("run.chk").touch()
    system = openmm.System()
    system.addParticle(1)
    Path(name).write_bytes(context_of(system).createCheckpoint() if "openmm" in name else b"\0\2\x9f)")
    with pytest.raises(nbocl.Error, match=words):
        nbocl.load("chain.top", name)


def test_a_run_is_told_of_a_first_frame_that_has_a_checkpoint_beside_it():
    system = nbocl.load("chain.top", "chain.gro")
    write_trajectory(Path("run.pdb"), CHAIN[None], system.box)

    def notes(*files):
        return Inputs(["chain.top", *files], {}).read().notes_for_run(())

    assert notes("run.pdb") == []
    store(system)
    Path("run.csv").touch()
    assert "add run.chk to the files" in notes("run.pdb")[0]
    assert notes("run.pdb", "run.chk") == []


def restraint_energy(system):
    terms = [term for term in system._terms if term.name == "restraint"]
    assert terms
    return sum(
        row_values(t, system.masses, system.positions, system.box, t.parameters).energies.sum() for t in terms
    )


def test_restraints_hold_atoms_to_the_coordinates_or_to_a_reference():
    assert not nbocl.load("chain.top", "chain.gro")._terms
    assert restraint_energy(nbocl.load("chain.top", "chain.gro", define=ON)) == 0
    shifts = np.arange(5)[:, None] * [0.01, 0, 0]
    write_gro(Path("ref.gro"), CHAIN + shifts)
    system = nbocl.load("chain.top", "chain.gro", define=ON, reference="ref.gro")
    assert restraint_energy(system) == pytest.approx(250 * (0.01**2 + 0.03**2))
    loaded = Inputs(["chain.top", "chain.gro"], {"reference": "ref.gro"}).read()
    assert restraint_energy(loaded.restrained(np.array([2]), 100)) == pytest.approx(50 * 0.02**2)


@pytest.mark.parametrize(
    ("box_line", "scaling", "stretch", "pivots"),
    [
        ("3.3 3.3 3.3", None, 1 / 1.1, CHAIN[[[1, 3]] * 2].mean(axis=1)),
        ("3.3 3.3 3.3", "all", 1 / 1.1, CHAIN[[1, 3]]),
        ("3.3 3.3 3.3", "no", 1 / 1.1, np.zeros(3)),
        ("0 0 0", None, 1, CHAIN),
        ("3 3 3 0 0 3 0 0 0", None, 1, CHAIN),  # other vectors of the same lattice
    ],
)
def test_the_reference_follows_the_change_from_its_own_box(box_line, scaling, stretch, pivots):
    Path("run.mdp").write_text(f"refcoord-scaling = {scaling}")
    files = ["chain.top", "chain.gro", *["run.mdp"] * bool(scaling)]
    system = nbocl.load(*files, define=ON, reference=write_gro(Path("ref.gro"), CHAIN, box_line))
    assert restraint_energy(system) == pytest.approx(250 * (((1 - stretch) * pivots) ** 2).sum())


def test_a_checkpoint_may_be_the_reference():
    store(nbocl.load("chain.top"), (CHAIN + 0.25) * 65 / 64)
    system = nbocl.load("chain.top", "chain.gro", define=ON, reference="run.chk")
    arms = CHAIN[[1, 3]] - CHAIN[[1, 3]].mean(axis=0)  # the reference keeps its shape, which is 1/64 larger
    assert restraint_energy(system) == pytest.approx(250 * ((0.25 + arms / 64) ** 2).sum())


def test_restraints_without_coordinates_are_not_dropped_in_silence():
    with pytest.raises(nbocl.Error, match=r"(?s)position restraints.*--reference"):
        nbocl.load("chain.top", define=ON)._bonded.require_complete()
    nbocl.load("chain.top", define=ON, reference="chain.gro")._bonded.require_complete()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"reference": "chain.gro"}, "has no effect, since no atom is restrained"),
        ({"reference": "chain.top"}, "holds a GROMACS topology"),
        ({"reference": CHAIN}, "must be a path"),
        ({"reference": "short.gro"}, "short.gro has 4 atoms"),
        ({"define": ["=3"]}, "cannot define '=3'"),
        ({"define": "A B"}, "cannot define 'A B'"),
        ({"define": True}, "cannot define 'True'"),
        ({"define": {"K": 500}}, "cannot define"),
    ],
)
def test_a_bad_define_or_reference_is_refused(keywords, words):
    write_gro(Path("short.gro"), CHAIN[:4])
    with pytest.raises(nbocl.Error, match=words):
        nbocl.load("chain.top", "chain.gro", **keywords)


@pytest.mark.parametrize("name", ["inpcrd", "restrt", "INPCRD"])
def test_ambers_files_may_have_their_customary_names(name):
    topology, coordinates = cases.files("amber-ala2-tip3p")
    expected = nbocl.load(topology, coordinates)
    system = nbocl.load(shutil.copy(topology, "prmtop"), shutil.copy(coordinates, name))
    np.testing.assert_array_equal(system.positions, expected.positions)
    np.testing.assert_array_equal(system.particles.charges, expected.particles.charges)


@pytest.mark.parametrize("name", ["mdcrd", "run.trj", "run.mdcrd", "run.crd"])
@pytest.mark.parametrize("form", ["mdcrd", "nc"])
def test_so_may_its_trajectories_as_text_or_as_netcdf(name, form):
    frames = np.stack([CHAIN, CHAIN + 0.125])
    write_trajectory(Path(f"written.{form}"), frames, 3 * np.eye(3)).rename(name)
    read = [frame.positions for frame in Trajectory(Path(name), 5, "chain.top")]
    np.testing.assert_allclose(read, frames, atol=1e-6)


def test_a_state_of_a_molecule_in_vacuum_has_neither_a_box_nor_velocities():
    topology, coordinates = cases.files("amber-ala2-vacuum")
    system = openmm.app.AmberPrmtopFile(str(topology)).createSystem()
    context = context_of(system)
    context.setPositions(nbocl.load(topology, coordinates).positions)

    def load_state():
        state = context.getState(getPositions=True, getVelocities=True)
        Path("state.xml").write_text(openmm.XmlSerializer.serialize(state))
        return nbocl.load(topology, "state.xml")

    loaded = load_state()
    assert (loaded.box, loaded.velocities, loaded.settings.cutoff) == (None, None, None)
    context.setPeriodicBoxVectors(*3 * np.eye(3))
    context.setVelocitiesToTemperature(300, 1)
    loaded = load_state()
    assert loaded.box[0, 0] == 3 and loaded.velocities.any() and loaded.settings.cutoff == 0.9


def test_that_box_is_kept_with_a_warning_for_a_topology_that_cannot_say_it_has_none():
    system = openmm.System()
    for _ in CHAIN:
        system.addParticle(12)
    context = context_of(system)
    context.setPositions(CHAIN)
    Path("state.xml").write_text(openmm.XmlSerializer.serialize(context.getState(getPositions=True)))
    with pytest.warns(UserWarning, match="2 nm cube of state.xml"):
        assert nbocl.load("chain.top", "state.xml").box[0, 0] == 2
