"""Short seeded runs against statistical mechanics and OpenMM. benchmarks/ensemble.py has the long ones."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import openmm
import pytest
from models import BAR, BOLTZMANN, gas, samples, solvated_peptide, water
from openmm import app
from samples import AMBER14, few_waters, openmm_state, peptide
from scipy.sparse import coo_array, csgraph
from scipy.spatial import cKDTree

import nbocl


def test_the_kinetic_energy_has_the_canonical_mean_and_width():
    model = few_waters(20)
    system = nbocl.from_openmm(app.ForceField(AMBER14[1]).createSystem(model.topology), model.positions)
    with nbocl.Simulation(system, temperature=320, friction=100, seed=1) as simulation:
        assert simulation.degrees_of_freedom == 120
        simulation.step(100)
        # The energy forgets in 1 / (2 friction), so the samples are independent.
        kinetic = np.array([each.measure().kinetic for each in samples(simulation, 1000, 8)]) / (
            BOLTZMANN * 320
        )
    assert kinetic.mean() == pytest.approx(60, abs=4 * np.sqrt(60 / 1000))
    assert kinetic.std() == pytest.approx(np.sqrt(60), rel=4 / np.sqrt(2 * 1000))


def test_an_ideal_gas_of_rigid_molecules_has_the_volumes_of_the_closed_form():
    """p(V) ∝ Vᴺ exp(−PV/kT), with the mean (N + 1) kT/P and the relative width 1/√(N + 1)."""
    molecules, pressure, temperature = 400, 3500, 20000
    mean = (molecules + 1) * BOLTZMANN * temperature / (pressure * BAR)
    edge = (1.2 * mean) ** (1 / 3)
    system = gas([1e6] * 2 * molecules, edge=edge)
    for first in range(0, 2 * molecules, 2):
        system.addConstraint(first, first + 1, 0.1)
    centres = np.random.default_rng(0).uniform(0, edge, (molecules, 1, 3))
    ours = nbocl.from_openmm(system, (centres + np.array([[0, 0, 0], [0.1, 0, 0]])).reshape(-1, 3))
    with nbocl.Simulation(ours, dt=0.09, temperature=temperature, pressure=pressure, seed=1) as simulation:
        simulation.step(600)
        volumes = np.array([np.linalg.det(each.box) for each in samples(simulation, 500, 25)]) / mean
    # The volume forgets in 140 steps, which leaves 45 independent values, and twice as many of their squares.
    width = 1 / np.sqrt(molecules + 1)
    assert volumes.mean() == pytest.approx(1, abs=3.5 * width / np.sqrt(45))
    assert volumes.std() == pytest.approx(width, rel=3.5 / np.sqrt(2 * 90))


def test_the_pressure_is_the_slope_of_openmms_energy_as_rigid_groups_are_moved_apart():
    system = solvated_peptide()
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        settings = dataclasses.replace(nonbonded.settings_for(system.box), pme_order=5)
    theirs = app.ForceField(*AMBER14).createSystem(peptide().topology, app.PME, 0.9, app.HBonds)
    (force,) = (force for force in theirs.getForces() if isinstance(force, openmm.NonbondedForce))
    force.setPMEParameters(settings.ewald_alpha, *settings.pme_grid)
    with nbocl.Simulation(system, settings, temperature=300, seed=1) as simulation:
        now, positions, velocities = simulation.measure(), simulation.positions(), simulation.velocities()
    pairs, atoms = system.constraints.pairs.astype(np.int32), len(positions)
    _, groups = csgraph.connected_components(
        coo_array((np.ones(len(pairs)), pairs.T), (atoms, atoms)).tocsr()
    )
    weights = (groups == np.arange(groups.max() + 1)[:, None]) * system.masses
    masses = weights.sum(axis=1, keepdims=True)
    centres, twice_kinetic = (
        (weights @ positions / masses)[groups],
        ((weights @ velocities) ** 2 / masses).sum(),
    )
    # No pair crosses the cutoff in so small a strain, so their mean impulse is added: (2π/3) ρ² rc³ ⟨u(rc)⟩.
    sigma, epsilon = system.particles.sigma, system.particles.epsilon
    sixth = (np.add.outer(sigma, sigma) / 2 / 0.9) ** 6
    at_cutoff = (4 * np.sqrt(np.outer(epsilon, epsilon)) * (sixth**2 - sixth)).sum()
    impulse = 2 * np.pi / 3 * 0.9**3 * at_cutoff / now.volume**2
    smaller, larger = (
        openmm_state(theirs, positions + strain * centres, (1 + strain) * system.box)[0]
        for strain in (-1e-8, 1e-8)
    )
    expected = ((twice_kinetic + (smaller - larger) / 2e-8) / (3 * now.volume) + impulse) / BAR
    assert now.pressure == pytest.approx(expected, abs=1)  # the impulse is −135 bar


def test_the_barostat_feels_the_textbook_tail_pressure_with_its_impulse():
    """Heavy atoms on a lattice wider than the cutoff have no forces, so LJ only adds the tail's pressure.

    With one seed they must then rescale at the target P + P_tail as an ideal gas does at P.
    """
    sigma, epsilon, cutoff, density = 0.6, 100, 0.9, 1
    cubed = (sigma / cutoff) ** 3
    tail = 16 * np.pi / 3 * density**2 * epsilon * sigma**3 * (2 / 3 * cubed**3 - cubed) / BAR
    ideal = nbocl.from_openmm(gas([1e6] * 64, edge=4), np.indices((4, 4, 4)).reshape(3, -1).T)
    attracting = dataclasses.replace(
        ideal,
        particles=nbocl.Particles(np.zeros(64), sigma, epsilon),
        settings=dataclasses.replace(ideal.settings, cutoff=cutoff, tail_correction=True),
    )

    def first_new_volume(system, pressure):
        with nbocl.Simulation(system, temperature=300, pressure=pressure, seed=1) as simulation:
            start = simulation.box
            boxes = (each.box for each in samples(simulation, 100, 1))
            return np.linalg.det(next(box for box in boxes if (box != start).any()))

    expected = first_new_volume(ideal, 1)
    per_bar = (first_new_volume(ideal, 1001) - expected) / 1000
    # The tail's pressure is −1680 bar, of which −810 are the impulse. Rounding the strain is worth under 1.
    assert (first_new_volume(attracting, 1 + tail) - expected) / per_bar == pytest.approx(0, abs=2)


def test_water_conserves_its_energy():
    with nbocl.Simulation(water(), seed=1) as simulation:
        simulation.draw_velocities(300)
        rows = [each.measure() for each in samples(simulation, 40, 20)]
    totals = np.array([row.potential + row.kinetic for row in rows])
    # Leapfrog's own error at 2 fs is a few hundredths of the exchange between kinetic and potential energy.
    assert totals.std() < 0.03 * np.std([row.kinetic for row in rows])


def test_tip3p_at_300_k_and_1_bar_has_openmms_density_energy_and_structure():
    """The stored means and errors are from benchmarks/ensemble.py water --only openmm --json."""
    theirs = json.loads(Path(__file__).with_name("openmm_water.json").read_text())["openmm"]
    shells, rows, distributions = np.linspace(0.24, 1.0, 77), [], []
    with nbocl.Simulation(water(), temperature=300, pressure=1, seed=1) as simulation:
        simulation.step(500)
        for each in samples(simulation, 120, 50):
            now, edge = each.measure(), each.box[0, 0]
            tree = cKDTree(each.positions()[::3] % edge, boxsize=edge)
            ideal = 525**2 / now.volume * 4 / 3 * np.pi * np.diff(shells**3)
            distributions.append(np.diff(tree.count_neighbors(tree, shells)) / ideal)
            rows.append([now.density, now.potential / 525])
    # So short a run cannot tell its own error, which is scaled from that of the stored run.
    widening = np.sqrt(1 + theirs["ps"] / 12)
    for name, mean in zip(("density", "potential"), np.mean(rows, axis=0), strict=True):
        assert mean == pytest.approx(theirs[name][0], abs=4 * widening * theirs[name][1])
    expected, errors = np.array(theirs["distribution"])
    assert np.linalg.norm(np.mean(distributions, axis=0) - expected) < 2 * widening * np.linalg.norm(errors)
