"""The steps of a large system use a mesh of their own."""

from dataclasses import replace

import numpy as np
import pytest
from models import water

import nbocl
from nbocl.bench.systems import tiled
from nbocl.engine.pme import parameters
from nbocl.model.bonded import Constraints


def test_its_forces_are_as_near_to_ewalds_as_a_calls(monkeypatch):
    monkeypatch.setattr(parameters, "FEWEST_STEP_ATOMS", 0)
    system = water()
    free = Constraints(*(array[:0] for array in system._constraints))
    system = replace(system, _constraints=free, velocities=np.zeros((len(system.masses), 3)))
    converged = replace(system.settings, tolerance=1e-7)
    exact = nbocl.reference.compute(system.particles, converged, system.positions, system.box).forces
    with nbocl.Simulation(system, dt=0.001) as simulation:
        of_call = simulation.forces()
        simulation.step()
        of_step = simulation.velocities() * system.masses[:, None] / 0.001
    step_error, call_error = (np.linalg.norm(forces - exact) for forces in (of_step, of_call))
    assert step_error < call_error < 1e-3 * np.linalg.norm(exact)
    assert np.linalg.norm(of_step - of_call) > 0.3 * call_error  # so they are two meshes


@pytest.mark.parametrize(
    "choice", [{"ewald_alpha": 3.1}, {"pme_grid": (48, 48, 48)}, {"pme_order": 5}, {"tolerance": 1e-5}]
)
def test_a_users_own_mesh_is_kept(choice):
    system = tiled(water(), 2)
    sizes = len(system.masses), np.linalg.det(system.box)
    assert parameters.suits_step_mesh(system.settings, *sizes)
    assert not parameters.suits_step_mesh(replace(system.settings, **choice), *sizes)
