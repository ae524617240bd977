"""One device's part of a mesh that is spread over several, and the force term that puts a domain on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ...model import Floats, Indices, OutOfRangeError, Settings
from ...model.box import edge_lengths, inverse
from ...opencl import Events, Executor, Launch, PinnedPair, Stage, Staging, explains_faults
from ...opencl.staging import NOTHING
from ..box import GEOMETRY, Box
from ..constants import CLUSTER, COORDINATE_BITS, FAR_AWAY, FIXED_PER_UNIT
from ..energies import SUMS
from ..forces.term import ForceRequest, Locality, MeshOutput
from . import fft
from .exchange import SplitPme
from .mesh import Mesh, MeshAtoms, Meshes
from .parameters import PmeGrid, sharpest_split

ENERGY_SLOT = 6  # in the part's own sums, after the virial
NEGLIGIBLE_DECAY = 14  # a wave that is damped by e to this power is lost in rounding


class Share(NamedTuple):
    """What one device holds of a grid. The grid is turned so that ``axis`` becomes its x."""

    axis: int
    planes: range  # along x, for the charges, the potential and the transforms along z and y
    columns: range  # along y, for the transforms along x


def turned(grid: PmeGrid, axis: int) -> PmeGrid:
    """Return the same grid with this axis and x swapped."""
    x, y, z = (grid.points[each] for each in _swapping(axis))
    return replace(grid, box=grid.box[_swapping(axis)], points=(x, y, z))


def _swapping(axis: int) -> list[int]:
    return [axis, *(0 if each == axis else each for each in (1, 2))]


def axes_to_cut(settings: Settings, grid: PmeGrid) -> int:
    """Return how many of the grid's axes, from the first, may be turned into x without changing a result.

    The FFT keeps half of the waves along z, which decides the sign of those at the Nyquist frequency. So z
    must stay where it is on a grid so coarse that those waves count.
    """
    lowest_nyquist = min(np.divide(grid.points, edge_lengths(grid.box))) / 2
    return 3 if (np.pi * lowest_nyquist / sharpest_split(settings)) ** 2 > NEGLIGIBLE_DECAY else 2


@explains_faults
class MeshPart:
    """Some planes of a mesh. *Visitors* are the atoms of other domains whose splines may reach them.

    Each atom is spread on the planes that are here, and gets their part of its force, so no planes are ever
    sent. Between the steps, the caller transposes the spectrum among the devices::

        part.spread_visitors(positions, box)
        ...  # the domain's local launch spreads the home atoms
        part.wait_planes()        # then: by_planes → by_columns
        part.convolve(with_sums)  # then: by_columns → by_planes
        part.gather()

    Attributes:
        by_planes: The spectrum, as layers × the planes here × y × the floats of a row.
        by_columns: The spectrum, as layers × x × the columns here × the floats of a row.
        row_order: Where a row has each frequency's real and imaginary part.
    """

    def __init__(
        self, meshes: Meshes, mode: type[Staging], grid: PmeGrid, share: Share, visitors: Indices
    ) -> None:
        workspace, self._queue, self._axis = meshes.workspace, meshes.queue, share.axis
        grid, device = turned(grid, share.axis), workspace.device
        self.mesh = mesh = Mesh(workspace, grid, meshes.parameters, (share.planes, share.columns))
        x, y, z = grid.points
        self.row_order, row = fft.row_order(device, z), fft.row_floats(device, z)
        self._planes, self.by_planes = _staged(mode, meshes, (mesh.layers, len(share.planes), y, row))
        self._columns, self.by_columns = _staged(mode, meshes, (mesh.layers, x, len(share.columns), row))
        self._geometry, self._sums = PinnedPair(workspace, self._queue, GEOMETRY), workspace.zeros(SUMS)
        self.geometry = geometry = self._geometry.buffer
        for_sums = {"sums": None, "energy_slot": ENERGY_SLOT, "share": 1}
        self._convolution = mesh.convolution(spectrum=self._columns.buffer, geometry=geometry, **for_sums)

        slots, parameters = -(-len(visitors) // CLUSTER) * CLUSTER, meshes.parameters.atoms[visitors]
        (self._xq, xq), (self._forces, forces) = (_staged(mode, meshes, (slots, 4)) for _ in range(2))
        xq[:] = FAR_AWAY, FAR_AWAY, FAR_AWAY, 0
        xq[: len(visitors), 3] = parameters["charge"]
        self._positions, self._on_visitors = xq[: len(visitors), :3], forces[: len(visitors), :3]
        lj = workspace.shared("float2", np.pad(parameters["lj"], [(0, slots - len(visitors)), (0, 0)]))
        atoms = MeshAtoms(geometry, self._xq.buffer, workspace.shared("int", np.arange(slots)), slots, lj)
        spreading = mesh.spreading(atoms) if slots else []
        forward, back = mesh.plane_passes(self._planes.buffer)
        back.append(mesh.gathering(atoms, MeshOutput(self._forces.buffer)))
        executors = (Executor.in_order(self._queue, *each) for each in (spreading, forward, back))
        self._spreading, self._forward, self._back = executors
        self._box: Box | None = None

    def spread_visitors(self, positions: Floats, box: Box) -> None:
        """Begin an evaluation. The positions are in nm, in any periodic image."""
        assert box.pme_grid is not None
        vectors = box.pme_grid.box
        if box is not self._box:
            self._box, self._inverse_box = box, inverse(vectors)
            self._geometry.wait()
            self._geometry.host["pme_reciprocal"][0, :, :3] = self._inverse_box.T[_swapping(self._axis)]
            self._geometry.host["volume"] = box.volume
            self._geometry.upload()
        # A position beyond the limit could not be wrapped, and would leave the grid. Its owner refuses it.
        positions = positions.clip(-(2.0**COORDINATE_BITS), 2.0**COORDINATE_BITS)
        boxes = np.rint(positions @ self._inverse_box)
        np.subtract(positions, boxes @ vectors, out=self._positions)
        self._xq.to_device()
        self._spreading.run()
        self._transformed: cl.Event | None = None

    def transform(self) -> cl.Event:
        """Enqueue the transforms of the planes, now that all atoms have been spread, unless that is done."""
        if self._transformed is None:
            self._planes.to_device(NOTHING)
            self._transformed = self._planes.to_host(self._forward.run())
            self._queue.flush()
        return self._transformed

    def wait_planes(self) -> None:
        self.transform().wait()

    def convolve(self, with_sums: bool) -> None:
        """Do the work on the columns, and wait for it."""
        self._columns.to_device()
        self._convolution.set(sums=self._sums if with_sums else None)
        self._columns.to_host(self._convolution(self._queue)).wait()

    def gather(self) -> None:
        """Enqueue the transforms back to the potential, and the visitors' forces."""
        self._planes.to_device()
        self._forces.to_device(NOTHING)
        gathered = self._back.run()
        self._xq.to_host(gathered, NOTHING)
        self._gathered = self._forces.to_host(gathered)
        self._queue.flush()

    def wait_forces(self) -> NDArray[np.float32]:
        """Return these planes' part of the forces on the visitors, in kJ/mol/nm."""
        self._gathered.wait()
        return self._on_visitors

    def take_sums(self) -> Floats:
        """Return the columns' part of the virial's six elements and of each layer's energy, in kJ/mol."""
        sums = self._sums.read(self._queue)[0, 0]
        self._sums.clear(self._queue)
        if sums["out_of_range"]:
            raise OutOfRangeError("the mesh's energy is out of range; check that the charges are in e")
        return sums["totals"].sum(axis=0)[: ENERGY_SLOT + self.mesh.layers] / FIXED_PER_UNIT


def _staged(mode: type[Staging], meshes: Meshes, shape: tuple[int, ...]) -> tuple[Staging, NDArray]:
    size = 4 * int(np.prod(shape))
    staging = mode(meshes.workspace, meshes.queue, size)
    return staging, staging.host[:size].view(np.float32).reshape(shape)


class PartPme(SplitPme):
    """Spreads a domain's home atoms on a part, and gathers their forces from it. The part has the sums.

    The domain must be assigned anew whenever it gets another part.
    """

    part: MeshPart

    def reset(self) -> None:  # a part is not used again after a failure, so it needs no clearing
        self._gathering: Launch | None = None

    def early_stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        home, part = locality.i, self.part
        atoms = MeshAtoms(part.geometry, home.xq, home.atom_at, home.slots, home.lj)
        gathering = part.mesh.gathering(atoms, locality.mesh_output)

        def transform(_queue: cl.CommandQueue, _wait_for: Events) -> cl.Event:
            self._gathering = gathering
            return part.transform()

        return [*map(Stage, part.mesh.spreading(atoms)), Stage(transform)]

    def finish(self, box: Box, charges: ArrayLike) -> cl.Event | None:
        """Enqueue the gathering, once the part's own has been."""
        return self._gathering and self._gathering(self.meshes.queue)
