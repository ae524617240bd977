"""Energy minimisation, as heavily damped motion of unit masses on the integrator's own kernel."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .driver import Driver
from .state import State
from .stepper import Motion, Recipe

FIRST_MOTION = Motion(kick=1e-6, dt=1.0, damping=0.96, speed_limit=0.005)
"""In nm and kJ/mol. The kick is stable for the stiffest common bonds; the limit gets it through clashes."""

ROUND = 50  # steps between looks at the energy


def minimise(
    recipe: Recipe, state: State, tolerance: float, most_steps: int, report: Callable[[int], object] | None
) -> tuple[State, float]:
    """Return the state at a lower energy, and its RMS force in kJ/mol/nm. The recipe needs unit masses."""
    motion = FIRST_MOTION
    driver = Driver(recipe, State(0, state.exact, np.zeros_like(state.velocities), state.box), motion)
    last_energy = math.inf
    while True:
        stock = driver.take_stock(0.0)
        energy = math.inf if stock.clash else math.fsum(stock.terms.values())
        force = math.inf if stock.clash else math.sqrt(stock.force_squared / state.exact.size)
        if force <= tolerance or driver.step >= most_steps:
            return replace(state.unsorted(), exact=driver.read_state().exact), force
        if last_energy <= energy < math.inf:  # something is too stiff for the kick, and swings to and fro
            motion = replace(motion, kick=motion.kick / 2)
            driver.set_motion(motion)
        last_energy = energy
        driver.run(min(ROUND, most_steps - driver.step))
        if report is not None:
            report(driver.step)
