"""The Lennard-Jones tail, as a force term."""

import math
from collections.abc import Mapping

from .tail import Tail
from .term import ForceTerm


class DispersionCorrection(ForceTerm):
    """A domain's share of the tail, in proportion to its home atoms."""

    def __init__(self, tail: Tail) -> None:
        self._tail = tail

    def host_energies(self, volume: float) -> Mapping[str, float]:
        return {"lj_tail": self.share * self._tail.energy(volume)} if volume < math.inf else {}

    def host_virial(self, volume: float) -> float:
        return self.share * self._tail.virial(volume)
