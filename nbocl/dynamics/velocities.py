"""Drawing velocities, and carrying them over to other masses or another time step."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ..model import BOLTZMANN, Floats
from .md_loop import MdLoop
from .run_data import RunSetup
from .state import State


class Draws:
    """The source of the velocities that a run is asked to draw. No two draws give the same numbers.

    Attributes:
        seed: That of the run when it was made. A checkpoint does not replace it, so runs that restore the
            same checkpoint draw their own velocities, unless they were given the same seed.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._draws_from: Counter[tuple[int, ...]] = Counter()

    def redrawn(self, setup: RunSetup, replica: int, state: State, temperature: float | None) -> State:
        """Return a replica's own state with new velocities, at a temperature in K or its thermostat's.

        It gets new random forces too, or all shots from one checkpoint would feel the same ones.
        """
        origin = setup.streams[replica], state.step, int(state.noise_keys[0])
        self._draws_from[origin] += 1  # after `restore`, a run may draw from the same origin again
        random = np.random.default_rng([self.seed, *origin, self._draws_from[origin]])
        kelvin = setup.conditions[replica].temperature if temperature is None else temperature
        keys = random.integers(2**62, size=1)
        return replace(state, velocities=maxwell(setup.masses, kelvin or 0.0, random)[None], noise_keys=keys)


def first_velocities(setup: RunSetup, replica: int) -> Floats:
    """Return the velocities with which a replica starts if its system has none."""
    random = np.random.default_rng([setup.seed, 0, setup.streams[replica]])
    return maxwell(setup.masses, setup.conditions[replica].temperature or 0.0, random)


def maxwell(masses: Floats, temperature: float, random: np.random.Generator) -> Floats:
    """Return Maxwell-Boltzmann velocities in nm/ps, with no net momentum."""
    column = masses[:, None]
    spreads = np.sqrt(np.divide(BOLTZMANN * temperature, column, out=0 * column, where=column > 0))
    velocities = spreads * random.standard_normal((len(column), 3))
    return (velocities - (column * velocities).sum(axis=0) / (column.sum() or 1)) * (column > 0)


def for_other_masses(setup: RunSetup, state: State, earlier: Floats) -> State:
    """Return a state whose velocities were for the ``earlier`` masses, with the same kinetic energy."""
    velocities = state.velocities * np.sqrt(_over(earlier, setup.masses))[:, None]
    return constrained_at_equal_energy(setup, replace(state, velocities=velocities))


def constrained_at_equal_energy(setup: RunSetup, state: State) -> State:
    """Return the state with velocities that keep the constraints, and are sped up by what that takes away."""
    kept = MdLoop(setup, state.unsorted(), is_new=True).read_state().velocities.astype(np.float64)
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
