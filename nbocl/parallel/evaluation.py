"""One rank's way through an evaluation: its device's steps, and the exchanges between them."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ..engine.box import Box
from ..engine.domain.rank_call import RankCall
from ..engine.pme.parameters import PmeGrid
from ..model import Floats, Indices, Result
from .distributed_mesh import Transposes, plan_mesh
from .halo_exchange import HaloExchange
from .ranks import MpiRanks


class Attempts:
    """Takes steps until one fails, and skips the rest. The exchanges go on, since other ranks wait."""

    failure: Exception | None = None
    taken = 0  # the steps that have not failed

    def __call__(self, step: Callable[..., Any], *arguments: object) -> Any:
        if self.failure is None:
            try:
                outcome = step(*arguments)
                self.taken += 1
                return outcome
            except Exception as error:
                self.failure = error
        return None

    def raise_earliest(self, ranks: MpiRanks) -> None:
        """Raise on all ranks the failure of the earliest step. Later ones may come of what that rank sent."""
        has_failed, negated_fewest = ranks.largest([self.failure is not None, -self.taken])
        if has_failed:
            with ranks.agreed():
                if self.failure is not None and self.taken == -negated_fewest:
                    raise self.failure


class Evaluation:
    """Every method but :meth:`close` is collective.

    Args:
        pack: How many lines of the spectrum this rank's device keeps side by side.
    """

    transposes: Transposes | None = None

    def __init__(self, ranks: MpiRanks, call: RankCall, pack: int) -> None:
        self._ranks, self._call = ranks, call
        self._is_mixed = len(set(ranks.allgather(pack))) > 1

    def assign(self, atoms: Indices, wanted: list[Indices]) -> None:
        """Take this rank's atoms, and the rows of those that are in each rank's halo."""
        self.exchange = HaloExchange(self._ranks, atoms, wanted)
        with self._ranks.agreed():
            self._call.assign(atoms, self.exchange.halo)

    def share_mesh(
        self, grid: PmeGrid, normal: Floats, work: Floats, atoms: Indices, positions: NDArray
    ) -> None:
        """Take a part of the mesh, after :meth:`assign`. The arguments are those of :func:`plan_mesh`."""
        ranks = self._ranks
        self.close()
        shares, self.visits = plan_mesh(ranks, grid, normal, work, atoms, positions)
        with ranks.agreed():
            self.part = self._call.new_part(grid, shares[ranks.rank], self.visits.halo)
            self.transposes = Transposes(ranks, shares, self.part, self._is_mixed)

    def run(self, positions: NDArray, box: Box, energy: bool, virial: bool, out: NDArray | None) -> Result:
        """Return the forces on this rank's atoms, and its part of the sums."""
        attempt, call, transposes = Attempts(), self._call, self.transposes
        if transposes is not None:
            attempt(self.part.spread_visitors, self.visits.exchange_positions(positions), box)
        attempt(call.launch_local, positions, box, energy, virial)
        attempt(call.launch_nonlocal, self.exchange.exchange_positions(positions))
        attempt(call.copy_back_nonlocal)
        if transposes is not None:  # the pairs are under way throughout
            attempt(self.part.wait_planes)
            transposes.to_columns()
            attempt(self.part.convolve, energy or virial)
            transposes.to_planes()
            attempt(self.part.gather)
            attempt(call.launch_mesh)
        attempt(call.copy_back_local)
        # Both waits come before the exchange, so that ranks with stale lists redo them at the same time.
        on_halo, result = attempt(call.wait_nonlocal), attempt(call.wait_local, out)
        self.exchange.exchange_forces(on_halo)
        if transposes is not None:
            self.visits.exchange_forces(attempt(self.part.wait_forces))
        result = attempt(call.with_mesh_sums, result)
        attempt.raise_earliest(self._ranks)
        self.exchange.add_received(result.forces)
        if transposes is not None:
            self.visits.add_received(result.forces)
        return result

    def close(self) -> None:
        if self.transposes is not None:
            self.transposes.close()
            del self.transposes, self.part
