"""The halo exchange: positions out to the ranks that need them, and forces back."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..model import Floats, Indices
from .ranks import MpiRanks


class HaloExchange:
    """Who sends which atoms to whom. Making it is collective; an exchange involves neighbours only.

    Args:
        ranks: All of them.
        atoms: This rank's own, by index in the whole system.
        wanted: For each rank, the rows of those that are in its halo.

    Attributes:
        halo: The atoms that this rank receives, in the order in which they arrive.
    """

    def __init__(self, ranks: MpiRanks, atoms: Indices, wanted: list[Indices]) -> None:
        self._ranks = ranks
        self._exports = {rank: rows for rank, rows in enumerate(wanted) if len(rows)}
        offered = ranks.comm.alltoall([atoms[rows] for rows in wanted])
        self.halo = np.concatenate(offered)
        spans = enumerate(pairwise(np.cumsum([0, *map(len, offered)])))
        self._imports = {rank: slice(start, end) for rank, (start, end) in spans if end > start}
        self._positions = np.empty((len(self.halo), 3))
        self._forces = {rank: np.empty((len(rows), 3), np.float32) for rank, rows in self._exports.items()}

    def exchange_positions(self, positions: NDArray) -> Floats:
        """Send this rank's positions where they are needed, and return its halo's."""
        out = {rank: np.asarray(positions.take(rows, 0), float) for rank, rows in self._exports.items()}
        self._exchange(out, {rank: self._positions[part] for rank, part in self._imports.items()})
        return self._positions

    def exchange_forces(self, on_halo: NDArray | None) -> None:
        """Send the halo's forces to their owners, and receive this rank's. A rank that failed sends zeros."""
        forces = np.zeros((len(self.halo), 3)) if on_halo is None else on_halo
        # They are float32 on the device, so nothing is lost.
        outgoing = {rank: forces[part].astype(np.float32) for rank, part in self._imports.items()}
        self._exchange(outgoing, self._forces)

    def add_received(self, forces: NDArray) -> None:
        """Add the forces that came back to those on this rank's atoms."""
        for rank, rows in self._exports.items():
            totals = forces.take(rows, axis=0)
            totals += self._forces[rank]
            if forces.flags.c_contiguous:  # whole rows are put several times as fast as their numbers
                row = f"V{3 * forces.itemsize}"
                forces.view(row).put(rows, totals.view(row))
            else:
                forces[rows] = totals

    def _exchange(self, outgoing: dict[int, NDArray], incoming: dict[int, NDArray]) -> None:
        comm = self._ranks.comm
        requests = [comm.Irecv(array, rank) for rank, array in incoming.items()]
        self._ranks.wait(requests + [comm.Isend(array, rank) for rank, array in outgoing.items()])
