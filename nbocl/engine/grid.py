"""A mesh's charges on the host, for domains that share no context."""

import math

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..model.constants import COULOMB
from ..opencl.devices import Device
from ..opencl.programs import Launch, Program
from ..opencl.staging import NOTHING, Staging
from .constants import DEFINES
from .mesh import Mesh


class Grid:
    """Takes the charges off a mesh as a plain float32 array in e, and puts such an array back on."""

    def __init__(self, device: Device, queue: cl.CommandQueue, mesh: Mesh, staging: type[Staging]) -> None:
        self.mesh, self._queue = mesh, queue
        self.shape = x, y, z = tuple(mesh.defines[f"POINTS_{axis}"] for axis in "XYZ")
        self._staging = staging(device, queue, 4 * x * y * z)
        self._charges = self._staging.host.view(np.float32).reshape(self.shape)
        per_e = mesh.buffers["charge_scale"] * math.sqrt(COULOMB)
        arguments = {"charges": mesh.buffers["charges"], "per_e": per_e, "grid": self._staging.buffer}
        program = Program(device, "grid.cl", {**DEFINES, **mesh.defines})
        self._export = Launch(program, "export_charges", x * y, arguments)
        self._import = Launch(program, "import_charges", x * y, arguments)

    def copy_back(self) -> None:
        """Enqueue the download of what has been spread, which empties the mesh."""
        self._staging.to_device(NOTHING)
        self._copied = self._staging.to_host(self._export(self._queue))
        self._queue.flush()

    def wait(self) -> NDArray[np.float32]:
        """Return the downloaded charges, in the staging itself."""
        self._copied.wait()
        return self._charges

    def load(self, charges: NDArray) -> None:
        """Enqueue the upload of charges to the mesh."""
        if charges is not self.wait():
            np.copyto(self._charges, charges)
        self._staging.to_device()
        self._import(self._queue)
