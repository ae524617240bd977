"""Steps that are enqueued before they are asked for, and wait on the device until they are."""

from ..opencl import Launch, PinnedPair, Program, Stage, Workspace, mailbox
from ..opencl.stages import When
from .device_state import DeviceState
from .run_data import RUN_DEFINES

OPEN_TO_NONE, SHUT = -1, -2  # what the host's word holds when it names no step that may be taken


class Gate:
    """A stage of a fused launch that waits for a word from the host, before the first step moves an atom.

    A launch costs the host as much as a small system's step costs the device. In a loop of short calls, the
    next call's launch is therefore enqueued during this one's. If the host does not release it in time, it
    halts the run as a stale list would, and moves no atom.
    """

    def __init__(self, state: DeviceState) -> None:
        self._state, workspace = state, state.setup.workspace
        self._pair = PinnedPair(Workspace(workspace.device), state.queue, "long")
        self._word, self._credit = self._pair.bytes.cast("q"), mailbox.Credit()
        self._word[0] = OPEN_TO_NONE
        defines = RUN_DEFINES | {"SHUT": SHUT, "PATIENCE_FOR_CALL": mailbox.DEFINES["PATIENCE_FOR_CALL"]}
        program = Program(workspace, "dynamics/gate.cl", defines)
        self._waiting = Launch(program, "await_release", 1, state, released=self._pair.direct, is_held=False)

    def among(self, stages: list[Stage]) -> list[Stage]:
        """Return a step's stages, with the gate before the first that asks the clock whether it may act."""
        gate = Stage(self._waiting, when=When("start"))
        place = next(number for number, stage in enumerate(stages) if stage.must_follow(gate))
        return [*stages[:place], gate, *stages[place:]]

    def holds_next(self) -> bool:
        """Say whether waiting has lately paid, and if so have the next launches wait."""
        self._credit.add(mailbox.LAUNCHED)
        if self._word[0] == SHUT:
            self._word[0] = OPEN_TO_NONE
        self._waiting.set(is_held=(is_held := self._credit.balance > 0))
        return is_held

    def release(self, step: int) -> None:
        """Let the launch go on that is waiting, or will be, in this step."""
        self._word[0] = step
        self._credit.add(mailbox.SERVED)

    def shut(self) -> None:
        """Have any launch that is waiting give up, and enqueue the removal of what it leaves behind."""
        self._word[0] = SHUT
        self._credit.add(mailbox.MISSED)
        self._state.clear_halts()
