"""How large a batch is. It follows from the device and the number of atoms, never from timing."""

from ...opencl import Device

ATOMS_AND_FRAMES = {"gpu": (640_000, 512), "cpu": (50_000, 64)}  # the most in a batch
SMALLEST_BATCH = 16
MOST_ROOM = 2**31
ATOM_BYTES = 3072  # leaves room for lists that are three times as long as water's at 1 nm


def batch_size(device: Device, atoms: int) -> int:
    """Return how many frames share a launch, or 0 if the system is too large to gain by it."""
    if not atoms or atoms > device.backend.most_batch_atoms:
        return 0
    most_atoms, most_frames = ATOMS_AND_FRAMES["cpu" if device.kind == "cpu" else "gpu"]
    size = min(min(most_atoms, room_on(device) // ATOM_BYTES) // atoms, most_frames)
    return size if size >= SMALLEST_BATCH else 0


def room_on(device: Device) -> int:
    """Return the bytes that a batch's pair lists may take. Its meshes may take as many."""
    return int(min(MOST_ROOM, device.memory // 8, device.handle.max_mem_alloc_size))
