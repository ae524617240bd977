"""The transfer of a domain without a halo, on a device whose kernels reach the host's memory."""

from typing import Any

from numpy.typing import NDArray

from ...opencl import DeviceArray, Executor
from ...opencl.lending import LentArrays
from ...opencl.mailbox import Mailbox
from ..forces.term import Locality
from .positions import InputPositions
from .transfer import Outcome, Outputs, Transfer


class DirectTransfer(Transfer):
    """It copies nothing back, and waits for no event.

    A fused launch begins first, or is still there from the last call, and reads the positions while the host
    copies them. The device writes the forces as float64 into the array that the caller then gets.
    """

    _loan = 0  # the number of the array that has the forces, or 0 if the staging has them

    def __init__(self, given: InputPositions, locality: Locality, **arguments: Any) -> None:
        self._mailbox = mailbox = Mailbox(locality.workspace, given.queue)
        self._lent = lent = LentArrays(locality.workspace, given.queue, locality.j.atoms)
        shared = {"mailbox": mailbox.mailbox, "relayed": mailbox.relayed}
        super().__init__(given, locality, **shared, **arguments, lent=lent.buffer, lent_spacing=lent.stride)
        self.relayed = mailbox.relayed

    def evaluate(self, executor: Executor, with_search: bool, outputs: Outputs, lends: bool) -> None:
        given, self._loan = self._given, self._lent.free() if lends and not self._given.on_device else 0
        launches_first = executor.is_one_launch and not given.on_device
        self._prepare_collection(outputs)
        positions = given.staging.direct if launches_first else given.hand_over()
        self.loading.set(given=positions, doubles=given.doubles)
        if not executor.is_one_launch:
            self._load_box()
        launched = self._mailbox.launch(executor, with_search, self._loan, self._take_box(), launches_first)
        if launches_first:
            given.send(self._mailbox.post)
        else:
            self._download(launched)
            self._queue.flush()

    def evaluate_again(self, with_search: bool, lends: bool) -> bool:
        self._loan = self._lent.free() if lends else 0
        if is_waiting := self._mailbox.resume(with_search, self._loan, self.near_box):
            self.near_box = None
            self._given.send(self._mailbox.post)
        return is_waiting

    def dismiss(self) -> None:
        self._mailbox.dismiss()

    def has_arrived(self) -> bool:
        if self._given.on_device:
            return super().has_arrived()
        return self._mailbox.is_served() or self._mailbox.has_failed()

    def wait(self) -> Outcome:
        if self._given.on_device:
            return super().wait()
        self._given.reclaim_lines(self._mailbox.is_served)
        self._mailbox.wait()
        return self._outcome()

    @property
    def forces(self) -> NDArray:
        return self._lent.lend(self._loan) if self._loan else super().forces

    def deliver(self, out: NDArray | DeviceArray | None) -> Any:
        return self._lent.lend(self._loan) if self._loan else super().deliver(out)
