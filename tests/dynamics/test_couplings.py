"""The barostats that change the box's shape, the v-rescale thermostat, and the pressure tensor."""

import dataclasses

import numpy as np
import openmm
import pytest
from models import BAR, BOLTZMANN, bits, constraint_error, gas, moving, samples, solvated_peptide, water
from openmm import app
from samples import AMBER14, few_waters, openmm_state, peptide
from scipy import stats
from scipy.sparse import coo_array, csgraph
from test_networks import hinges

import nbocl

TRICLINIC = np.array([[4, 0, 0], [1.5, 4.5, 0], [-2, 1, 3.5]])
NEW_OPTIONS = {
    "semi-isotropic": {"pressure": 20000, "barostat": "semi-isotropic", "surface_tension": -9000},
    "anisotropic, v-rescale": {"pressure": 20000, "barostat": "anisotropic", "thermostat": "v-rescale"},
    "v-rescale": {"thermostat": "v-rescale", "friction": 10, "drift_tolerance": 0.005},
}


def test_the_pressure_tensor_of_a_restrained_peptide_is_the_slope_of_the_energy_under_each_strain():
    """With PME, the tail, bonded terms and rigid groups. test_networks.py has networks and sites."""
    system = solvated_peptide()
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        settings = dataclasses.replace(nonbonded.settings_for(system.box), pme_order=5)
    theirs = app.ForceField(*AMBER14).createSystem(peptide().topology, app.PME, 0.9, app.HBonds)
    (force,) = (force for force in theirs.getForces() if isinstance(force, openmm.NonbondedForce))
    force.setPMEParameters(settings.ewald_alpha, *settings.pme_grid)
    peptide_atoms = len(system.topology.select("protein"))
    reference = 1.05 * system.positions[:peptide_atoms] + np.array([0.1, -0.2, 0.15])
    system = system.with_restraints(range(peptide_atoms), 1e5, reference)
    with nbocl.Simulation(system, settings, temperature=300, seed=1) as simulation:
        now, positions, velocities = simulation.measure(), simulation.positions(), simulation.velocities()
    pairs, atoms = system.constraints.pairs.astype(np.int32), len(positions)
    _, groups = csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), (atoms,) * 2).tocsr())
    weights = (groups == np.arange(groups.max() + 1)[:, None]) * system.masses
    masses, momenta = weights.sum(axis=1, keepdims=True), weights @ velocities
    centres = (weights @ positions / masses)[groups]

    def energy(strain):
        moved, box = positions + centres @ strain, system.box + system.box @ strain
        turn, upper = np.linalg.qr(box.T)  # OpenMM takes only a lower-triangular box
        signs = np.sign(upper.diagonal())
        restraint = (
            1e5 / 2 * ((moved[:peptide_atoms] - reference - reference.mean(axis=0) @ strain) ** 2).sum()
        )
        return openmm_state(theirs, moved @ turn * signs, upper.T * signs)[0] + restraint

    # No pair crosses the cutoff in so small a strain, so their mean impulse is added: (2π/3) ρ² rc³ ⟨u(rc)⟩.
    sigma, epsilon = system.particles.sigma, system.particles.epsilon
    sixth = (np.add.outer(sigma, sigma) / 2 / 0.9) ** 6
    at_cutoff = (4 * np.sqrt(np.outer(epsilon, epsilon)) * (sixth**2 - sixth)).sum()
    expected = momenta.T @ (momenta / masses) + 2 * np.pi / 3 * 0.9**3 * at_cutoff / now.volume * np.eye(3)
    for row, column in zip(*np.triu_indices(3), strict=True):
        strain = np.zeros((3, 3))
        strain[row, column] = strain[column, row] = 1e-8 if row == column else 0.5e-8
        expected[row, column] += (energy(-strain) - energy(strain)) / 2e-8
        expected[column, row] = expected[row, column]
    np.testing.assert_allclose(now.pressure_tensor, expected / now.volume / BAR, atol=1)
    assert np.abs(now.pressure_tensor).min() > 1000
    assert now.pressure == pytest.approx(now.pressure_tensor.trace() / 3)


def test_without_a_box_the_pressure_tensor_is_not_a_number():
    with nbocl.Simulation(moving(gas([12, 12]), np.eye(3)[:2], np.eye(3)[:2])) as simulation:
        assert np.isnan(simulation.measure().pressure_tensor).sum() == 9


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("barostat", "thermostat"), [("semi-isotropic", "langevin"), ("anisotropic", "v-rescale")]
)
def test_an_ideal_gas_has_the_volumes_of_the_closed_form_as_its_box_changes_shape(barostat, thermostat):
    """p(V) ∝ Vᴺ exp(−PV/kT), with the mean (N + 1) kT/P and the relative width 1/√(N + 1)."""
    atoms, pressure, temperature = 400, 7000, 40000
    mean = (atoms + 1) * BOLTZMANN * temperature / (pressure * BAR)
    edge = (1.2 * mean) ** (1 / 3)
    system = nbocl.from_openmm(
        gas([1e6] * atoms, edge=edge), np.random.default_rng(0).uniform(0, edge, (atoms, 3))
    )
    options = dict(temperature=temperature, pressure=pressure, barostat=barostat, thermostat=thermostat)
    with nbocl.Simulation(system, dt=0.09, seed=1, **options) as simulation:
        simulation.step(300)
        lengths = np.array([each.box.diagonal() for each in samples(simulation, 250, 20)])
    # The volume forgets in 70 steps, which leaves 35 independent values, and twice as many of their squares.
    volumes, width = lengths.prod(axis=1) / mean, 1 / np.sqrt(atoms + 1)
    assert volumes.mean() == pytest.approx(1, abs=3.5 * width / np.sqrt(35))
    assert volumes.std() == pytest.approx(width, rel=3.5 / np.sqrt(2 * 70))
    assert np.ptp(lengths[:, 2] / lengths[:, 0]) > 0.1
    assert (lengths[:, 0] == lengths[:, 1]).all() == (barostat == "semi-isotropic")


@pytest.mark.parametrize(("barostat", "tension"), [("semi-isotropic", 3000), ("anisotropic", 0)])
def test_springs_along_the_axes_give_a_triclinic_box_the_lengths_of_the_closed_form(barostat, tension):
    """The logarithms of the lengths have the density V^(N + 1) exp(−(U + PV − γA)/kT)."""
    stiffnesses, rests, pressure = np.array([2e5, 4e5, 3e5]), np.array([0.995, 1.01, 1.02]), 500
    source, springs = gas([1e12] * 4, edge=4), openmm.HarmonicBondForce()  # so heavy that only the box moves
    source.setDefaultPeriodicBoxVectors(*TRICLINIC)
    for axis in range(3):
        springs.addBond(0, axis + 1, rests[axis], stiffnesses[axis])
    source.addForce(springs)
    system = nbocl.from_openmm(source, np.vstack([np.zeros(3), np.eye(3)]))
    options = dict(temperature=300, pressure=pressure, barostat=barostat, surface_tension=tension)
    with nbocl.Simulation(system, dt=0.09, seed=1, **options) as simulation:
        simulation.step(200)
        boxes = np.array([each.box for each in samples(simulation, 300, 10)])
    scales = boxes.diagonal(axis1=1, axis2=2) / TRICLINIC.diagonal()
    np.testing.assert_allclose(boxes, TRICLINIC * scales[:, None], atol=1e-12)

    grid = np.exp(np.stack(np.meshgrid(*[np.linspace(-0.04, 0.04, 81)] * 3), axis=-1).reshape(-1, 3))
    if barostat == "semi-isotropic":
        grid = grid[grid[:, 0] == grid[:, 1]]
    volumes, areas = 63 * grid.prod(axis=1), 18 * grid[:, 0] * grid[:, 1]
    enthalpies = (grid - rests) ** 2 @ stiffnesses / 2 + BAR * (pressure * volumes - tension * areas)
    weights = volumes**5 * np.exp((enthalpies.min() - enthalpies) / (BOLTZMANN * 300))
    means = np.average(grid, 0, weights)
    widths = np.sqrt(np.average((grid - means) ** 2, 0, weights))
    # The softest length forgets in 30 steps, which leaves 50 independent values.
    assert np.abs((scales.mean(axis=0) - means) / widths).max() < 3.5 / np.sqrt(50)
    np.testing.assert_allclose(scales.std(axis=0), widths, rtol=3.5 / np.sqrt(2 * 100))


def test_lists_mesh_and_references_follow_a_box_that_grows_along_one_axis_and_shrinks_along_the_others():
    system, held = water(), np.arange(0, 300, 3)
    options = dict(
        temperature=300, friction=20, pressure=-3000, surface_tension=-45000, barostat="semi-isotropic"
    )
    with nbocl.Simulation(system.with_restraints(held), seed=1, **options) as simulation:
        simulation.step(300)
        now, positions, box = simulation.measure(), simulation.positions(), simulation.box
    scales = box.diagonal() / system.box.diagonal()
    assert scales[0] == scales[1] < 0.97 and scales[2] > 1.02
    assert constraint_error(system, positions) < 1e-5
    exact = nbocl.reference.compute(system.particles, system.settings, positions, box)
    for name in ("lj", "lj_tail", "coulomb_short"):
        assert now.terms[name] == pytest.approx(exact.terms[name], rel=1e-5)
    restraint = 500 * ((positions[held] - scales * system.positions[held]) ** 2).sum()
    assert now.terms["restraint"] == pytest.approx(restraint, rel=1e-4)
    assert now.potential - restraint == pytest.approx(exact.energy, rel=2e-4)  # the mesh's error


def rigid_waters():
    model = few_waters(20)
    return nbocl.from_openmm(app.ForceField(AMBER14[1]).createSystem(model.topology), model.positions)


def dimer():
    source = gas([12, 16])
    source.addConstraint(0, 1, 0.5)
    return nbocl.from_openmm(source, [[0, 0, 0], [0.5, 0, 0]])


@pytest.mark.parametrize(
    ("system", "degrees", "dt"),
    [
        (rigid_waters, 117, 0.002),
        (dimer, 2, 0.004),
        (lambda: nbocl.from_openmm(*hinges(5, edge=3, mass=1000)), 32, 0.03),
    ],
    ids=["waters", "dimer", "networks"],
)
def test_v_rescale_stops_the_centre_of_mass_and_gives_the_canonical_kinetic_energy(system, degrees, dt):
    system, interval = system(), min(25, round(0.1 / dt))
    options = dict(dt=dt, temperature=320, thermostat="v-rescale", friction=200, seed=1)
    with nbocl.Simulation(system, **options) as simulation:
        assert simulation.degrees_of_freedom == degrees
        simulation.set_state(velocities=simulation.velocities() + 0.02)
        kinetic = np.array([each.measure().kinetic for each in samples(simulation, 400, interval)])
        assert np.abs(np.average(simulation.velocities(), 0, system.masses)).max() < 1e-5
        assert constraint_error(system, simulation.positions()) < 1e-5
    canonical = stats.gamma(degrees / 2, scale=BOLTZMANN * 320)
    assert stats.kstest(kinetic, canonical.cdf).pvalue > 0.001
    assert kinetic.mean() == pytest.approx(canonical.mean(), abs=3.5 * canonical.std() / np.sqrt(400))


def test_v_rescale_keeps_each_direction_and_relaxes_in_the_inverse_of_the_friction():
    atoms = 2000
    system = nbocl.from_openmm(
        gas([40] * atoms, edge=10), np.random.default_rng(0).uniform(0, 10, (atoms, 3))
    )
    with nbocl.Simulation(
        system, dt=0.01, temperature=100, thermostat="v-rescale", friction=2, seed=1
    ) as run:
        run.draw_velocities(10000)
        before, hot = run.velocities(), run.measure().temperature
        run.step(50)
        after, cooler = run.velocities(), run.measure().temperature
    np.testing.assert_allclose(after, before * np.sqrt(cooler / hot), atol=1e-5)
    assert cooler - 100 == pytest.approx((hot - 100) / np.e, rel=0.012)  # the noise is 0.3%


def test_v_rescale_leaves_atoms_at_rest_and_the_centre_of_mass_of_restrained_ones():
    system = moving(gas([12, 16], edge=3), [[1, 1, 1], [2, 2, 2]], np.zeros((2, 3)))
    with nbocl.Simulation(system, temperature=300, thermostat="v-rescale", seed=1) as simulation:
        simulation.step(50)
        assert simulation.measure().kinetic == 0
    drifting = dataclasses.replace(system, velocities=np.ones((2, 3))).with_restraints([0], k=0)
    with nbocl.Simulation(drifting, temperature=300, thermostat="v-rescale", seed=1) as simulation:
        simulation.step(50)
        assert simulation.degrees_of_freedom == 6 and simulation.velocities().min() > 0.5


@pytest.mark.parametrize("options", NEW_OPTIONS.values(), ids=NEW_OPTIONS)
def test_calls_measurements_and_checkpoints_change_no_bit(tmp_path, options):
    def start():
        return nbocl.Simulation(water(), temperature=300, seed=1, **options)

    with start() as whole:
        whole.step(160)
        expected = bits(whole)
    with start() as cut:
        for steps in (1, 23, 1, 25, 61):
            cut.step(steps)
            cut.measure(), cut.forces()
        cut.save(tmp_path / "run.chk")
    with start() as restored:
        restored.restore(tmp_path / "run.chk")
        restored.step(49)
        assert bits(restored) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"barostat": "semiisotropic"}, "barostat is 'semiisotropic'; .* 'semi-isotropic'"),
        ({"thermostat": ["nose-hoover"]}, "give one of 'langevin', 'v-rescale'"),
        ({"barostat": "anisotropic", "pressure": None}, "needs a pressure"),
        ({"thermostat": "v-rescale", "pressure": None, "temperature": None}, "needs a temperature"),
        ({"surface_tension": 100}, "needs the semi-isotropic barostat"),
        ({"barostat": "semi-isotropic", "surface_tension": np.nan}, "surface_tension is nan"),
        ({"barostat": "semi-isotropic"}, "first two box vectors in the xy plane"),
    ],
)
def test_choices_that_cannot_act_are_refused(options, words):
    system = dataclasses.replace(water(), box=water().box[::-1])
    with pytest.raises(ValueError, match=words):
        nbocl.Simulation(system, **{"temperature": 300, "pressure": 1} | options)
