"""All that the engine's tests know of its insides: the pair list's layout, the queues and the markers."""

import threading
import time
from contextlib import contextmanager

import numpy as np
import pyopencl as cl

from nbocl.engine.constants import SKIN_ROOM
from nbocl.opencl import memory

COMPLETE = cl.command_execution_status.COMPLETE
WATCHDOG = 120  # s; turns a hang into a failure


def offload_of(calculator):
    """Return the machinery of a Domain, or of a Nonbonded's first domain."""
    return calculator._offload if hasattr(calculator, "_offload") else calculator._split.offloads[0]


def queue_of(calculator, name):
    if name == "mesh":
        return calculator._split.long_range.queue
    return getattr(offload_of(calculator), f"{name}_queue")


def listed(domain):
    """Return the two atoms and the separation of every pair in a domain's lists, as often as it is there."""
    offload = offload_of(domain)
    shifts, found = offload.geometry.record["shifts"][:, :3], []
    for share, stage in zip(offload.shares, offload.stages, strict=True):

        def read(name, dtype, buffers=stage.pairs.buffers):
            return memory.read(offload.local_queue, buffers[name], dtype)

        masked_room, core_room = stage.pairs.buffers["room"]
        entries = read("entries", np.uint32).reshape(-1, SKIN_ROOM + masked_room + core_room)
        masks, core_start = read("masks", np.uint8).reshape(-1, masked_room), SKIN_ROOM + masked_room
        i_atom_at, j_atom_at = (read(f"{side}_atom_at", np.int32) for side in "ij")
        i_placed, j_placed = (read(f"{side}_placed", np.float32).reshape(-1, 4)[:, :3] for side in "ij")
        for cluster, (masked, core, skin, order) in enumerate(read("rows", np.int32).reshape(-1, 4)):
            row = np.append(
                entries[cluster, core_start - masked : core_start + core], entries[cluster, :skin]
            )
            row_masks = np.append(masks[cluster, :masked][::-1], np.full(core + skin, 255))
            for place in range(8):
                i_slot = 8 * cluster + (order >> 3 * place & 7)
                met = row[row_masks >> place & 1 == 1]
                j_slots, codes = met & 0xFFFFFF, met >> 24
                if i_atom_at[i_slot] >= 0:
                    assert (j_atom_at[j_slots] >= 0).all(), "a filler is listed"
                    first = np.full(len(met), offload.shares[0].atoms[i_atom_at[i_slot]])
                    separations = i_placed[i_slot] - j_placed[j_slots] - shifts[codes]
                    found.append((first, share.atoms[j_atom_at[j_slots]], separations))
    return [np.concatenate(column) for column in zip(*found, strict=True)]


@contextmanager
def held(calculator, name):
    """Keep what is enqueued on a queue within the block from starting before the block ends."""
    queue, blocked = queue_of(calculator, name), []
    gate = cl.UserEvent(queue.context)
    watchdog = threading.Timer(WATCHDOG, lambda: (blocked.append(True), gate.set_status(COMPLETE)))
    cl.enqueue_barrier(queue, wait_for=[gate])
    watchdog.start()
    try:
        yield
    finally:
        watchdog.cancel()
        watchdog.join()
        assert not blocked, f"a call waited for the {name} queue"
        gate.set_status(COMPLETE)


def runs_dry(calculator, name, patience):
    """Give a queue up to this many seconds to finish its work, and say whether it did."""
    queue, deadline = queue_of(calculator, name), time.monotonic() + patience
    end = cl.enqueue_barrier(queue)
    queue.flush()
    while end.command_execution_status != COMPLETE and time.monotonic() < deadline:
        time.sleep(0.001)
    return end.command_execution_status == COMPLETE


def remove_marker(monkeypatch, domain, name):
    """Make the markers of one queue complete from the start, which is as if nothing waited for them."""
    target, enqueue_marker = queue_of(domain, name), cl.enqueue_marker
    already = cl.UserEvent(target.context)
    already.set_status(COMPLETE)
    monkeypatch.setattr(
        cl, "enqueue_marker", lambda queue: already if queue == target else enqueue_marker(queue)
    )
