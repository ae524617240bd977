"""Drawing velocities, and carrying them over to other masses or another time step."""

from dataclasses import replace

import numpy as np

from ..model import BOLTZMANN, Floats
from .md_loop import MdLoop
from .run_data import RunSetup
from .state import State


def maxwell(masses: Floats, temperature: float, entropy: list[int]) -> Floats:
    """Return Maxwell-Boltzmann velocities in nm/ps, with no net momentum."""
    column = masses[:, None]
    spreads = np.sqrt(np.divide(BOLTZMANN * temperature, column, out=0 * column, where=column > 0))
    velocities = spreads * np.random.default_rng(entropy).standard_normal((len(column), 3))
    return (velocities - (column * velocities).sum(axis=0) / (column.sum() or 1)) * (column > 0)


def for_other_masses(setup: RunSetup, state: State, earlier: Floats) -> State:
    """Return a state whose velocities were for the ``earlier`` masses, with the same kinetic energy."""
    velocities = state.velocities * np.sqrt(_over(earlier, setup.masses))[:, None]
    return constrained_at_equal_energy(setup, replace(state, velocities=velocities))


def constrained_at_equal_energy(setup: RunSetup, state: State) -> State:
    """Return the state with velocities that keep the constraints, and are sped up by what that takes away."""
    loop = MdLoop(setup, state.unsorted())
    loop.impose_constraints()
    kept = loop.read_state().velocities.astype(np.float64)
    before, after = ((setup.masses @ each**2).sum(axis=1) for each in (state.velocities, kept))
    return replace(state, velocities=np.sqrt(_over(before, after))[:, None, None] * kept)


def for_other_step(setup: RunSetup, state: State, forces: Floats, masses: Floats, dt: float) -> State:
    """Return a state whose velocities lay half of ``dt`` behind, with them half the setup's step behind.

    The kinetic energy at the whole step, which leapfrog conserves with the potential, then stays.

    Args:
        forces: Each replica's, in kJ/mol/nm, with those of the virtual sites passed on.
        masses: Those that went with ``dt``.
    """
    ones = np.ones(len(masses))
    kicks = _over(dt * ones, np.sqrt(masses * setup.masses)) - _over(setup.dt * ones, setup.masses)
    return replace(state, velocities=state.velocities + kicks[:, None] / 2 * forces)


def _over(numerators: Floats, denominators: Floats) -> Floats:
    """Divide, with zero for an atom that has no mass."""
    return np.asarray(np.divide(numerators, denominators, out=0 * denominators, where=denominators > 0))
