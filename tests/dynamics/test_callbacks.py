"""Forces from Python functions: each counts once, wherever forces are evaluated."""

import dataclasses
import functools

import numpy as np
import pytest
from models import BAR, gas, mixture, moving, water
from openmm import unit

import nbocl
from nbocl.dynamics.md_loop import MdLoop
from nbocl.engine.neighbours.pair_list import Capacity
from nbocl.opencl import fusion
from nbocl.opencl.timeline import recording

PULLED = [0, 301, 30]
K = 500.0


def springs(positions, box):
    """Springs of no length, from the first atom to each of the others."""
    arms = positions[1:] - positions[0]
    return K / 2 * (arms**2).sum(), K * np.vstack([arms.sum(axis=0), -arms])


def push(positions, box):
    return -30 * positions[:, 0].sum(), np.tile([30.0, 0, 0], (len(positions), 1))


def free_atoms(*callbacks, **options):
    system = moving(gas([10, 20, 40]), np.eye(3), np.zeros((3, 3)))
    return nbocl.Simulation(system, callbacks=callbacks, **options)


def wet(function=springs, **options):
    return nbocl.Simulation(water(), temperature=300, seed=1, callbacks=[(function, PULLED)], **options)


def test_constant_forces_give_the_parabola_and_overlapping_callbacks_add():
    with free_atoms((push, [2, 0]), (push, [0])) as simulation:
        simulation.step(100)
        accelerations = np.outer([60 / 10, 0, 30 / 40], [1, 0, 0])
        # Leapfrog's velocities start half a step behind.
        expected = np.eye(3) + accelerations * 0.002**2 * 100 * 101 / 2
        np.testing.assert_allclose(simulation.positions(), expected, atol=1e-6)
        np.testing.assert_allclose(simulation.forces()[:, 0], [60, 0, 30])
        energy = -30 * (2 * expected[0, 0] + expected[2, 0])
        assert simulation.measure().terms["callback"] == pytest.approx(energy, rel=1e-6)
        assert simulation.degrees_of_freedom == 9


def test_the_function_gets_copies_of_the_present_positions_and_box():
    seen = []

    def keeping(positions, box):
        seen.append((positions.copy(), box.copy()))
        positions[:], box[:] = np.nan, np.nan
        return 0, np.zeros((3, 3))

    with wet(keeping, pressure=1) as simulation:
        simulation.step(30)  # past a move of the barostat
        simulation.measure()
        np.testing.assert_array_equal(seen[-1][0], simulation.positions()[PULLED])
        np.testing.assert_allclose(seen[-1][1], simulation.box, atol=1e-10)
        assert np.abs(simulation.box - water().box).max() > 1e-5


def test_each_step_has_one_call_and_one_force_through_stale_lists_and_overflows(monkeypatch):
    """The water's own forces sum to zero, so its momentum counts every push."""
    steps, causes = [], []

    def counting(positions, box):
        steps.append(simulation.steps)
        return 0.0, np.full((3, 3), 1000.0)

    def noting(name, *arguments):
        causes.append(name)
        return methods[name](*arguments)

    methods = {name: getattr(MdLoop, name) for name in ("_make_room", "_recover")}
    for name in methods:
        monkeypatch.setattr(MdLoop, name, lambda *arguments, name=name: noting(name, *arguments))
    monkeypatch.setattr(Capacity, "for_density", lambda self, *_: self.at_least(32, 32))
    velocities = np.tile([0, 0, 10.0], (len(water().masses), 1))  # lists last about six steps
    system = dataclasses.replace(water(), velocities=velocities)
    with nbocl.Simulation(system, callbacks=[(counting, PULLED)]) as simulation:
        causes.clear()
        simulation.step(40)
        gained = water().masses @ (simulation.velocities() - velocities)
    assert steps == list(range(40))
    searches_itself = fusion.fuses(simulation._run.setup.workspace, len(velocities))
    assert "_make_room" in causes and causes.count("_recover") > (1 if searches_itself else 2)
    # A step's push is 6. PME's forces do not quite sum to zero.
    np.testing.assert_allclose(gained, 40 * 0.002 * 3000, atol=1)


def test_neither_cuts_nor_readings_nor_a_checkpoint_change_a_bit(tmp_path):
    with wet(pressure=1) as whole, wet(pressure=1) as cut, wet(pressure=1) as resumed:
        whole.step(60)
        for steps in (1, 23, 1, 15):
            cut.step(steps)
            cut.measure(), cut.forces()
        cut.save(tmp_path / "cut.chk")
        resumed.restore(tmp_path / "cut.chk")
        resumed.step(20)
        np.testing.assert_array_equal(resumed.positions(), whole.positions())
        np.testing.assert_array_equal(resumed.velocities(), whole.velocities())


def test_the_pressure_is_the_slope_of_the_energy_under_a_strain():
    given = np.array([[9.0, 2, 0], [4, -3, 0], [0, 0, 5]]) * 100

    def with_virial(positions, box):
        return *springs(positions, box), given

    def absent(positions, box):
        return 0, 0 * positions

    tensors = []
    for function in (absent, springs, with_virial):
        with wet(function) as simulation:
            tensors.append(simulation.measure().pressure_tensor * BAR * np.linalg.det(water().box))
            molecules = simulation.positions().reshape(-1, 3, 3)
    centres = np.repeat(water().masses[:3] @ molecules / water().masses[:3].sum(), 3, axis=0)[PULLED]
    positions = molecules.reshape(-1, 3)[PULLED]
    slopes = np.zeros((3, 3))
    for index in np.ndindex(3, 3):  # rigid molecules move with their centres
        strain = np.zeros((3, 3))
        strain[index] = 1e-4
        ends = [springs(positions + centres @ each, None)[0] for each in (strain, -strain)]
        slopes[index] = (ends[0] - ends[1]) / 2e-4
    assert np.abs(slopes).max() > 100
    np.testing.assert_allclose(tensors[1] - tensors[0], -(slopes + slopes.T) / 2, atol=0.02)
    assumed = positions.T @ springs(positions, None)[1]
    np.testing.assert_allclose(tensors[2] - tensors[1], (given + given.T) / 2 - assumed, atol=0.02)


@pytest.mark.exhaustive
def test_a_force_on_a_virtual_site_reaches_its_parents_as_a_terms_does():
    system = nbocl.from_openmm(*mixture())
    atoms = [0, *system._sites.indices]
    term = nbocl.Term("springs", f"{K / 2} * r^2", [[atoms[0], site] for site in atoms[1:]])
    with (
        nbocl.Simulation(system, callbacks=[(springs, atoms)]) as called,
        nbocl.Simulation(system.with_terms(term)) as compiled,
    ):
        np.testing.assert_allclose(called.forces(), compiled.forces(), atol=0.01)
        called.step(20), compiled.step(20)
        np.testing.assert_allclose(called.positions(), compiled.positions(), atol=1e-5)


def test_the_minimiser_finds_a_callbacks_minimum_under_an_energy_as_large_as_quantum_chemistrys():
    def well(positions, box):
        offsets = positions - [0.3, 0.2, 0.1]
        return -5e8 + K / 2 * (offsets**2).sum(), -K * offsets

    with free_atoms((well, [1])) as simulation:
        assert simulation.minimize(0.01) <= 0.01
        np.testing.assert_allclose(simulation.positions(), [[1, 0, 0], [0.3, 0.2, 0.1], [0, 0, 1]], atol=1e-4)
        assert simulation.measure().potential == pytest.approx(-5e8, abs=1e-4)


def test_quantities_are_converted():
    def in_kcal(positions, box):
        return 1 * unit.kilocalorie_per_mole, np.ones((1, 3)) * (unit.kilocalorie_per_mole / unit.angstrom)

    with free_atoms((in_kcal, [1])) as simulation:
        assert simulation.measure().potential == pytest.approx(4.184)
        np.testing.assert_allclose(simulation.forces()[1], 41.84, rtol=1e-6)


ZEROS = np.zeros((1, 3))
FAULTS = {
    "exception": (lambda _: 1 / 0, ZeroDivisionError, "division"),
    "no pair": (lambda _: ZEROS, nbocl.Error, r"callback 0 \(failing\) returned a ndarray"),
    "swapped": (lambda _: (ZEROS, 0), nbocl.Error, r"its energy has shape \(1, 3\)"),
    "shape": (lambda _: (0, np.zeros(3)), nbocl.Error, r"its forces must have shape \(1, 3\)"),
    "NaN force": (lambda _: (0, ZEROS + np.nan), nbocl.Error, "its force on atom 2 is .nan"),
    "NaN energy": (lambda _: (np.nan, ZEROS), nbocl.Error, "its energy is nan"),
    "virial": (lambda _: (0, ZEROS, 1.0), nbocl.Error, "its virial has shape"),
    "re-entry": (lambda simulation: simulation.positions(), nbocl.Error, "its own simulation"),
}


@pytest.mark.parametrize(("fault", "kind", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_stops_the_run_at_its_step_and_the_run_can_go_on(fault, kind, message):
    def failing(positions, box):
        return fault(simulation) if is_broken and simulation.steps == 7 else push(positions, box)

    is_broken = True
    with free_atoms((failing, [2])) as simulation:
        for call in (
            functools.partial(simulation.step, 20),
            simulation.measure,
            simulation.forces,
            simulation.minimize,
        ):
            with pytest.raises(kind, match=message):
                call()
            assert simulation.steps == 7
        is_broken = False
        simulation.step(13)
        assert simulation.velocities()[2, 0] == pytest.approx(20 * 0.002 * 30 / 40, rel=1e-5)
        assert simulation.measure().potential == pytest.approx(-30 * simulation.positions()[2, 0], abs=1e-6)


def test_a_force_out_of_range_is_blamed_on_its_callback():
    with free_atoms((push, [0]), (lambda *_: (0, [[0, 1e10, 0]]), [2])) as simulation:
        for call in (simulation.measure, simulation.forces, simulation.step):
            with pytest.raises(nbocl.Error, match=r"callback 1 .* gives atom 2 a force of 1e\+10"):
                call()


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        (push, "give a list of pairs"),
        ((push, [0]), "give a list of pairs"),
        ([(push, [])], "one or more indices"),
        ([(push, [0, 0])], "atom 0 twice"),
        ([(push, [10**6])], "holds 1000000"),
    ],
)
def test_callbacks_that_are_not_pairs_of_a_function_and_its_atoms_are_refused(callbacks, message):
    with pytest.raises(nbocl.Error, match=message):
        nbocl.Simulation(water(), callbacks=callbacks)


@pytest.mark.usefixtures("separate_launches")
def test_the_function_is_called_once_the_other_forces_are_under_way():
    def looking(positions, box):
        launched.extend(span.name for span in timeline.take())
        return springs(positions, box)

    launched = []
    with recording() as timeline, wet(looking) as simulation:
        timeline.take()
        simulation.step(1)
    assert launched.index("write_request") < launched.index("pair_forces")
    assert "integrate" not in launched
