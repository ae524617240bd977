"""What each of the three sets of kernels can do. The host asks this record, and never a set's name."""

import math
from typing import NamedTuple


class Backend(NamedTuple):
    """The defaults describe the portable kernels, which assume no more than a GPU with OpenCL C 1.2."""

    name: str
    group_size: int = 256  # the work-items of a work-group that is not a team, if the device allows so many
    group_lanes: int = 4  # the work-items that share an update group
    pack: int = 1  # the atoms, update groups or FFT lines that a work-item takes as one vector
    pair_width: int = 1  # the pairs that it takes as one vector
    most_batch_atoms: float = math.inf  # beyond this, frames gain more by sharing a list than a launch
    has_thread_forces: bool = False  # each thread adds forces to an array of its own, with no atomics
    has_listed_teams: bool = False  # the pair kernel gives the listed terms teams of their own
    lists_expressions: bool = True  # the pair kernel takes in a user's terms, at the price of a new build
    waits_cheaply: bool = False  # the host loses nothing by waiting for the device after every step
    uses_extensions: bool = False  # the kernels use the subgroups and atomics that the driver offers
    is_nvidia: bool = False  # inline PTX, limits on registers, buffers in host memory, and fused launches

    @property
    def is_serial(self) -> bool:
        """Whether every work-group is a single work-item, which one of a CPU's threads runs."""
        return self.group_size == 1


PORTABLE = Backend("portable", uses_extensions=True)
PTX = Backend("ptx", has_listed_teams=True, is_nvidia=True)
CPU = Backend(
    "cpu",
    group_size=1,
    group_lanes=1,
    pack=8,
    pair_width=16,
    most_batch_atoms=300,
    has_thread_forces=True,
    lists_expressions=False,
    waits_cheaply=True,
)
BACKENDS = {backend.name: backend for backend in (PTX, PORTABLE, CPU)}
