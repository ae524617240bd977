"""Energy minimisation, as heavily damped motion of unit masses: the stage ``descend`` of the integrator."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .md_loop import MdLoop
from .run_data import RunSetup
from .state import State

FIRST_KICK = 1e-6  # nm of a step for each kJ/mol/nm; it is stable for the stiffest common bonds
ROUND = 50  # steps between looks at the energy


def minimise(
    setup: RunSetup, state: State, tolerance: float, most_steps: int, report: Callable[[int], object] | None
) -> tuple[State, float]:
    """Return the state at a lower energy, and its RMS force in kJ/mol/nm."""
    last_energy, state = math.inf, state.unsorted()
    setup = replace(setup, masses=np.sign(setup.masses), dt=1.0, kick_time=FIRST_KICK)
    setup = replace(setup, stages=("descend",), has_barostat=False, list_lifetime=None)
    loop = MdLoop(setup, replace(state, step=0, velocities=np.zeros_like(state.velocities)))
    while True:
        totals, energy, force = loop.observe(0.0), math.inf, math.inf
        if not any(each.out_of_range for each in totals):
            energy = math.fsum(value for each in totals for value in each.terms.values())
            force = math.sqrt(max(each.force_squared for each in totals) / state.exact[0].size)
        if force <= tolerance or loop.step >= most_steps:
            return replace(state, exact=loop.read_state().exact), force
        if last_energy <= energy < math.inf:  # something is too stiff for the kick, and oscillates
            setup = replace(setup, kick_time=setup.kick_time / 2)
            loop = MdLoop(setup, loop.read_state())
        last_energy = energy
        loop.run(min(ROUND, most_steps - loop.step))
        if report is not None:
            report(loop.step)
