"""Moving all the buffers of an idle calculator to the host, and back."""

from collections.abc import Iterator, Mapping, Sequence

import pyopencl as cl

from .memory import FLAGS, migrate

PACKAGE = __name__.partition(".")[0] + "."


class Parked:
    """Buffers that have left their devices, with their contents.

    Args:
        owners: Objects that hold buffers, however deeply, each with a queue on the device that they are on.
            No command may be using them. A buffer that two hold goes with the first.
    """

    def __init__(self, owners: Sequence[tuple[object, cl.CommandQueue]]) -> None:
        seen: set[int] = set()
        self._lots = [(queue, list(_buffers_in(owner, seen))) for owner, queue in owners]
        self._move(cl.mem_migration_flags.HOST)

    def bring_back(self) -> None:
        """Return each buffer to its device, and wait for that."""
        self._move(0)

    def _move(self, flags: int) -> None:
        moves = [migrate(queue, buffers, flags=flags) for queue, buffers in self._lots if buffers]
        for move in moves:
            move.wait()


def _buffers_in(holder: object, seen: set[int]) -> Iterator[cl.Buffer]:
    """Search containers and this package's objects, so that no part has to keep a list of its buffers."""
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, cl.Buffer):
        if not holder.flags & (FLAGS.USE_HOST_PTR | FLAGS.ALLOC_HOST_PTR):  # those are on the host already
            yield holder
        return
    if isinstance(holder, Mapping):
        parts = list(holder.values())
    elif isinstance(holder, list | tuple):
        parts = list(holder)
    else:
        parts = list(getattr(holder, "__dict__", {}).values()) if _is_ours(holder) else []
    for part in parts:
        yield from _buffers_in(part, seen)


def _is_ours(holder: object) -> bool:
    return type(holder).__module__.startswith(PACKAGE)
