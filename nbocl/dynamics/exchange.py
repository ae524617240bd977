"""Replica exchange between neighbouring states, and its statistics. It needs only reduced energies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..model import Floats

UNSTARTED, OUTWARD, HOMEWARD = range(3)  # the legs of a round trip from the first state to the last and back


@dataclass(frozen=True, eq=False)
class ExchangeRecord:
    """Who has which state, and how that came about. All of it is stored in a checkpoint."""

    assignment: NDArray  # each replica's state
    exchanges: NDArray  # one number: how often each pair of neighbours has been tried
    swaps: NDArray  # how often each has been swapped
    legs: NDArray  # each replica's
    round_trips: NDArray  # that each replica has completed

    @classmethod
    def at_start(cls, states: int) -> "ExchangeRecord":
        assignment, zeros = np.arange(states), np.zeros(states, int)
        return cls(assignment, np.array(0), zeros[1:], np.where(assignment == 0, OUTWARD, UNSTARTED), zeros)

    def after_exchange(self, reduced: Floats, seed: int, step: int) -> "ExchangeRecord":
        """Return the record after a Metropolis trial of each even pair of states, and then of each odd one.

        The fixed order lets a replica keep its direction, so that it crosses n states in a time that grows as
        n and not as n² (Syed et al., J. R. Stat. Soc. B 84, 321, 2022).
        """
        holders, swaps, last = np.argsort(self.assignment), self.swaps.copy(), len(self.assignment) - 1
        legs, round_trips = self.legs.copy(), self.round_trips.copy()
        # The key keeps these numbers apart from the velocities'.
        entropy = np.random.SeedSequence([seed, step, int(self.exchanges)], spawn_key=(0,))
        allowed = np.random.default_rng(entropy).exponential(size=last)  # −ln of a uniform number
        for parity in range(min(last, 2)):
            low = np.arange(parity, last, 2)
            a, b = holders[low], holders[low + 1]
            rise = (reduced[a, low + 1] - reduced[a, low]) + (reduced[b, low] - reduced[b, low + 1])
            taken = low[rise < allowed[low]]
            holders[taken], holders[taken + 1] = holders[taken + 1], holders[taken]
            swaps[taken] += 1
            round_trips[holders[0]] += legs[holders[0]] == HOMEWARD
            legs[holders[0]] = OUTWARD
            if legs[holders[last]] == OUTWARD:
                legs[holders[last]] = HOMEWARD
        return ExchangeRecord(np.argsort(holders), self.exchanges + 1, swaps, legs, round_trips)
