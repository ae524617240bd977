"""Preparing a simulation: masses, molecules, the minimiser, checkpoints, and what is refused."""

import dataclasses
import json
from pathlib import Path

import cases
import numpy as np
import openmm
import pytest
from models import constraint_error, gas, mixture, moving, solvated_peptide, water
from openmm import app
from samples import AMBER14, CHAIN, peptide

import nbocl
from nbocl.model.hydrogen_mass import repartitioned_masses
from nbocl.opencl import Executor
from nbocl.opencl.devices import choose_device
from nbocl.opencl.timeline import recording

VERSION_1 = Path(__file__).with_name("version-1.chk")


@pytest.mark.parametrize("constraints", [app.HBonds, app.HAngles], ids=str)
def test_hydrogen_masses_are_repartitioned_as_openmm_does(constraints):
    theirs = app.ForceField(*AMBER14).createSystem(
        peptide().topology, constraints=constraints, hydrogenMass=3 * openmm.unit.dalton
    )
    plain = app.ForceField(*AMBER14).createSystem(peptide().topology, constraints=constraints)
    masses = repartitioned_masses(nbocl.from_openmm(plain, topology=peptide().topology), 3)
    np.testing.assert_allclose(masses, nbocl.from_openmm(theirs).masses, rtol=1e-12)


def test_molecules_that_the_files_split_across_the_box_come_out_whole_and_in_it():
    whole = solvated_peptide()
    split = dataclasses.replace(whole, positions=(whole.positions + 1.4) % whole.box.diagonal())
    with nbocl.Simulation(split) as simulation:
        positions = simulation.positions(wrap=True)
    for molecule in whole.topology.find_molecules():
        atoms = [atom.index for atom in molecule]
        # Meeting the constraints moves an atom by about the rounding of a PDB file.
        assert np.ptp(positions[atoms] - whole.positions[atoms], axis=0).max() < 1e-3
        assert (
            0 <= positions[atoms].mean(axis=0).min() <= positions[atoms].mean(axis=0).max() < whole.box[0, 0]
        )


@pytest.mark.parametrize("case", ["charmm-ala3-nbfix", "gromacs-tip4pew-dodecahedron"])
def test_the_minimiser_makes_an_unrelaxed_case_fit_to_run(case):
    relaxed = cases.run(case, "pme_default_relaxed")
    with nbocl.Simulation(relaxed.system, relaxed.settings, temperature=300, seed=1) as simulation:
        simulation.minimize(max_steps=200)
        assert simulation.measure().potential < 0.97 * relaxed.total_energy < 0
        simulation.step(50)
        assert simulation.measure().temperature < 330
        assert constraint_error(relaxed.system, simulation.positions()) < 1e-5


def test_the_minimiser_finds_the_length_of_a_bond_too_stiff_for_its_first_steps():
    system, bond = gas([12, 12]), openmm.HarmonicBondForce()
    bond.addBond(0, 1, 0.15, 1e7)
    system.addForce(bond)
    with nbocl.Simulation(nbocl.from_openmm(system, [[0, 0, 0], [0.3, 0, 0]])) as simulation:
        left = simulation.minimize(tolerance=10)
        length = np.linalg.norm(np.diff(simulation.positions(), axis=0))
    assert left <= 10
    assert left == pytest.approx(1e7 * abs(length - 0.15) / np.sqrt(3), abs=0.2)


def pair():
    """The system of version-1.chk, which was saved after 10 steps of free flight."""
    return moving(gas([12, 16], edge=3), [[1, 1, 1], [2, 2, 2]], [[1, 0, 0], [0, -0.75, 0]])


def test_a_checkpoint_of_version_1_still_opens():
    with nbocl.Simulation(pair()) as simulation:
        simulation.restore(VERSION_1)
        simulation.step(40)
        assert (simulation.steps, simulation.seed) == (50, 11)
        np.testing.assert_allclose(
            simulation.positions(), pair().positions + 0.1 * pair().velocities, atol=1e-7
        )


def test_version_1_lacks_the_later_settings_and_still_keeps_its_list(tmp_path):
    """That is what makes a run go on with the same bits."""
    arrays = dict(np.load(VERSION_1, allow_pickle=False))
    header = json.loads(str(arrays["header"]))
    with nbocl.Simulation(pair()) as simulation:
        header["kernels"], header["options"]["drift_tolerance"] = choose_device().kernels, None
        np.savez(tmp_path / "released.npz", **arrays | {"header": json.dumps(header)})
        simulation._run.start = lambda *_: pytest.fail("the run was planned afresh")
        simulation.restore(tmp_path / "released.npz")
        assert simulation.steps == 10


def test_a_checkpoint_goes_on_under_other_conditions(tmp_path):
    with nbocl.Simulation(water(), temperature=300, pressure=5000, seed=1) as first:
        first.step(60)
        first.save(tmp_path / "run.chk")
        with nbocl.Simulation(water(), dt=0.001) as second:
            second.restore(tmp_path / "run.chk")
            np.testing.assert_array_equal(second.box, first.box)
            np.testing.assert_allclose(second.positions(), first.positions(), atol=1e-7)
            assert second.measure().terms["lj"] == pytest.approx(first.measure().terms["lj"], rel=1e-5)


def test_the_time_goes_on_from_a_checkpoint_under_another_step(tmp_path):
    with nbocl.Simulation(pair(), dt=0.004) as first, nbocl.Simulation(pair(), dt=0.001) as second:
        first.step(10)
        first.save(tmp_path / "run.chk")
        second.restore(tmp_path / "run.chk")
        second.step(5)
        assert (second.steps, second.time) == (15, pytest.approx(0.045))


def test_checkpoints_that_do_not_fit_are_refused(tmp_path):
    arrays = dict(np.load(VERSION_1, allow_pickle=False))
    arrays["header"] = json.dumps(json.loads(str(arrays["header"])) | {"version": 99})
    np.savez(tmp_path / "later.npz", **arrays)
    np.savez(tmp_path / "pickled.npz", header=np.array([{}]))
    (tmp_path / "cut.chk").write_bytes(VERSION_1.read_bytes()[:-200])
    with nbocl.Simulation(pair()) as simulation:
        for name, words in (
            ("later.npz", "version 99.*upgrade"),
            ("pickled.npz", "not a checkpoint"),
            ("cut.chk", "damaged"),
            ("absent.chk", "no checkpoint"),
        ):
            with pytest.raises(nbocl.Error, match=words):
                simulation.restore(tmp_path / name)
    with nbocl.Simulation(water()) as simulation, pytest.raises(nbocl.Error, match="another system"):
        simulation.restore(VERSION_1)


@pytest.mark.parametrize(
    ("conditions", "words"),
    [
        ({"dt": 2}, "dt is 2; .* 0.002"),
        ({"temperature": -1}, "temperature is -1"),
        ({"temperature": 300, "friction": 0}, "friction is 0"),
        ({"pressure": 1}, "needs a thermostat"),
        ({"temperature": 300, "pressure": 1}, "needs a periodic box"),
        ({"drift_tolerance": 0.005}, "needs a thermostat"),
        ({"hydrogen_mass": 6}, "hydrogen mass of 6 leaves atom"),
        ({"seed": -1}, "seed"),
        ({"seed": 2**63}, "seed"),
    ],
)
def test_bad_conditions_are_refused(conditions, words):
    with pytest.raises(ValueError, match=words):
        nbocl.Simulation(nbocl.from_openmm(*mixture()), **conditions)


def test_what_cannot_be_integrated_is_refused_by_name():
    def refused(system, words, positions=CHAIN):
        with pytest.raises(ValueError, match=words):
            nbocl.Simulation(nbocl.from_openmm(system, positions))

    restrained = gas([12] * 5)
    restrained.addForce(openmm.RGForce())
    refused(restrained, "RGForce")
    refused(gas([12] * 5), "positions", None)


def test_a_closed_simulation_says_so():
    with nbocl.Simulation(pair()) as simulation:
        pass
    with pytest.raises(nbocl.Error, match="closed"):
        simulation.step()


@pytest.mark.usefixtures("separate_launches")
def test_a_drift_tolerance_saves_searches_and_misses_less_than_it_states():
    system, tolerance = water(), 0.005
    with (
        recording() as timeline,
        nbocl.Simulation(system, temperature=300, drift_tolerance=tolerance, seed=1) as run,
    ):
        lifetime, missed = run._run.setup.list_lifetime, []
        run.step(lifetime - 1)
        timeline.take()
        with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
            for _ in range(6):  # each list on the last step that it serves
                run.step(lifetime)
                searches = [span for span in timeline.take() if span.name == "search_pairs"]
                assert len(searches) == 1
                missed.append(run.measure().potential - nonbonded.compute(run.positions(), run.box).energy)
                timeline.take()
    assert lifetime > 15  # a checked list lasts about 13 steps here
    assert np.abs(missed).mean() / (len(system.masses) * lifetime * 0.002) < tolerance


def test_more_atoms_than_a_list_can_number_are_refused(monkeypatch):
    monkeypatch.setattr("nbocl.dynamics.preparation.MOST_ATOMS", 100)
    with pytest.raises(ValueError, match="a simulation takes 100 atoms"):
        nbocl.Simulation(solvated_peptide())


@pytest.mark.usefixtures("separate_launches")
def test_the_step_and_the_box_are_the_devices_after_an_interrupt(monkeypatch):
    def interrupt_late(executor, step, *rest):
        if step == 25:
            raise KeyboardInterrupt
        return plan_for(executor, step, *rest)

    plan_for = Executor._plan_for
    with nbocl.Simulation(water(), temperature=300, pressure=1, seed=1) as simulation:
        monkeypatch.setattr(Executor, "_plan_for", interrupt_late)
        with pytest.raises(KeyboardInterrupt):
            simulation.step(30)
        box, steps = simulation.box, simulation.steps
        assert steps == simulation.measure().step
        np.testing.assert_array_equal(box, simulation.box)
