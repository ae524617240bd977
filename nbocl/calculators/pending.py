"""An evaluation that the device is still working on."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any

import pyopencl as cl

from ..model import DeviceError, Error, Result
from ..opencl import refuse_forked_child
from ..opencl.faults import device_error


class Pending:
    """What :meth:`Nonbonded.submit` returns. It can also be awaited."""

    def __init__(
        self, lock: threading.RLock, is_ready: Callable[[], bool], wait: Callable[[], Result]
    ) -> None:
        self._lock, self._is_ready, self._wait = lock, is_ready, wait
        self._outcome: Result | Error | None = None

    def done(self) -> bool:
        """Say whether :meth:`result` would return, or raise, without waiting."""
        if self._outcome is None and self._lock.acquire(blocking=False):
            try:
                self._finish(only_if_ready=True)
            finally:
                self._lock.release()
        return self._outcome is not None

    def result(self) -> Result:
        """Wait, and return the result or raise the evaluation's error."""
        if self._outcome is None:
            self._finish()
        if isinstance(self._outcome, Error):
            raise self._outcome
        assert self._outcome is not None
        return self._outcome

    def add_done_callback(self, callback: Callable[[Pending], object]) -> None:
        """Have ``callback(self)`` called once this is done: now if it is, else from another thread."""

        def finish_and_call() -> None:
            try:
                self._finish()
            finally:
                callback(self)

        if self._outcome is None:
            threading.Thread(target=finish_and_call, name="nbocl callback").start()
        else:
            callback(self)

    def __await__(self) -> Generator[Any, None, Result]:
        finished: Future[Pending] = Future()
        finished.set_running_or_notify_cancel()  # work on the device cannot be cancelled
        self.add_done_callback(finished.set_result)
        yield from asyncio.wrap_future(finished).__await__()
        return self.result()

    def _finish(self, only_if_ready: bool = False) -> None:
        refuse_forked_child()
        with self._lock:
            try:
                if self._outcome is None and (not only_if_ready or self._is_ready()):
                    self._outcome = self._wait()
            except Error as error:
                self._outcome = error
            except (cl.Error, MemoryError) as error:
                self._outcome = device_error(error)
            except BaseException as interruption:  # some results may already have been read and cleared
                self._outcome = DeviceError(
                    f"this evaluation was cut short by {type(interruption).__name__}; submit it again"
                )
                raise
