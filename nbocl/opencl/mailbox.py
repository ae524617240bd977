"""Calls that a running launch serves. ``kernels/mailbox.h`` is the device's side.

A launch costs the host as much as a small system's forces cost the device. So while calls follow each other
closely, a fused launch stays after one and waits for the next.
"""

import pyopencl as cl

from .executor import Executor
from .host_flags import await_flag
from .memory import PinnedPair, Workspace
from .structs import struct
from .timeline import is_recording

# The request and the answer are on two cache lines.
MAILBOX = struct("Mailbox", request="long", note="long[15]", answer="long")
REQUEST, ANSWER = (MAILBOX.offset(field) // 8 for field in ("request", "answer"))
NOTE = MAILBOX.offset("note")
PIECE_BITS, CHOICE_BITS = 8, 3
ALL_PIECES = 2**PIECE_BITS - 1
HAS_NOTE, WITH_SEARCH = 1 << PIECE_BITS + CHOICE_BITS, 2 << PIECE_BITS + CHOICE_BITS
NEWS_BITS = WITH_SEARCH.bit_length()
DEFINES = {
    **dict(PIECE_BITS=PIECE_BITS, HAS_NOTE=HAS_NOTE, WITH_SEARCH=WITH_SEARCH, NEWS_BITS=NEWS_BITS),
    "PATIENCE_FOR_CALL": 200_000,  # ns; a loop that takes longer between calls gains little
    "PATIENCE_FOR_PIECES": 1_800_000,  # ns in all, for a host that has begun to copy
}
TURNS_A_LAUNCH = 64  # so that a launch ends well within a display's watchdog

SERVED, LAUNCHED, MISSED = 8, 1, -64
"""The credit for a call that found a launch waiting, for one that had its own, and for a wait in vain."""
FIRST_CREDIT, MOST_CREDIT = -2, 256


class Credit:
    """A balance that grows when a launch's wait for the host pays off, and shrinks when the wait times out.

    A waiting launch keeps other work off the device, so a launch may wait only while the balance is positive.
    """

    def __init__(self) -> None:
        self.balance = FIRST_CREDIT

    def add(self, amount: int) -> None:
        if amount < 0 or self.balance < MOST_CREDIT:
            self.balance += amount


class Mailbox:
    """The two words, and the launch that is watching them. Each evaluation is a *turn*.

    Attributes:
        mailbox: The words, as a kernel's argument.
        relayed: The device's copy of the request.
    """

    _launched: cl.Event
    _executor: Executor
    _news: int  # of the present turn, but for its pieces

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue) -> None:
        self._queue, self._pair = queue, PinnedPair(workspace, queue, MAILBOX)
        self.mailbox, self.relayed = self._pair.direct, workspace.zeros("long")
        self._words = self._pair.bytes.cast("q")
        self._turn = self._end = 0  # the present turn, and the first that the last launch will not serve
        self._credit = Credit()

    def launch(
        self, executor: Executor, with_search: bool, choice: int, note: bytes | None, may_wait: bool
    ) -> cl.Event:
        """Begin a turn with a new launch.

        Args:
            may_wait: Whether it may wait for the host, which only a single launch can. The caller then posts
                the input's pieces. Otherwise the input is whole, and the launch serves this turn alone.
        """
        self.dismiss()
        self._executor = executor
        self._leave(with_search, choice, note)
        return self._launch(may_wait)

    def resume(self, with_search: bool, choice: int, note: bytes | None) -> bool:
        """Say whether the launch is still waiting, and if so begin another turn of it."""
        turn = self._turn + 1
        if turn >= self._end or self._words[ANSWER] == 2 * turn:
            return False
        self._turn = turn
        self._leave(with_search, choice, note)
        if note is not None:  # the device deals with it while the host copies
            self.post(0)
        self._credit.add(SERVED)
        return True

    def post(self, pieces: int) -> None:
        """Say that so many pieces of the input are in place."""
        self._words[REQUEST] = self._turn << NEWS_BITS | self._news | pieces

    def dismiss(self) -> None:
        """End a launch that is waiting for the next turn, so that other commands can run."""
        if self._turn + 1 < self._end:
            if self._words[ANSWER] in (2 * self._turn, 2 * self._turn + 2):  # it has given up by itself
                self._credit.add(MISSED)
            self._words[REQUEST], self._end = self._turn + 2 << NEWS_BITS, 0

    def is_served(self) -> bool:
        """Say whether the present turn has been served. One that was given up is launched again."""
        if (answer := self._words[ANSWER]) == 2 * self._turn:
            self.dismiss()
            self._launch(may_wait=False)
        return answer > 2 * self._turn

    def has_failed(self) -> bool:
        """Say whether the driver has ended the launch with an error, which :meth:`wait` then raises."""
        return bool(self._launched.command_execution_status < 0)

    def wait(self) -> None:
        """Wait until the present turn has been served."""
        while not self.is_served():
            await_flag(self._words, ANSWER, 2 * self._turn, self._queue)

    def _leave(self, with_search: bool, choice: int, note: bytes | None) -> None:
        self._news = choice << PIECE_BITS | WITH_SEARCH * with_search
        if note is not None:
            self._pair.bytes[NOTE : NOTE + len(note)] = note
            self._news |= HAS_NOTE

    def _launch(self, may_wait: bool) -> cl.Event:
        self._turn += 2  # the last launch may be waiting for the one between
        self.post(0 if may_wait else ALL_PIECES)
        self._credit.add(LAUNCHED)
        stays = may_wait and self._credit.balance > 0 and not is_recording()
        self._end = self._turn + (TURNS_A_LAUNCH if stays else 1)
        self._launched = self._executor.serve(self._turn, self._end, bool(self._news & WITH_SEARCH))
        self._queue.flush()
        return self._launched
