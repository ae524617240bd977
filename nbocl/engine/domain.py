"""The offload module: one domain's forces, on two queues of one device."""

from collections.abc import Callable
from typing import Self

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ..model.arrays import Floats, as_indices, as_numbers
from ..model.errors import DeviceError, InputError
from ..model.particles import Particles
from ..model.result import Result
from ..model.settings import Settings, uses_pme
from ..opencl.arrays import DeviceArray, output_on, positions_on
from ..opencl.devices import Choice, choose_device, refuse_forked_child
from ..opencl.faults import explains_faults
from ..opencl.staging import staging_for
from .cell import Cell, cell_for
from .constants import MOST_ATOMS
from .longrange import LongRange
from .offload import Offload
from .readout import read_result

STEPS = ("launch_local", "launch_nonlocal", "copy_back_nonlocal", "copy_back_local")


@explains_faults
class Domain:
    """The forces on some of a system's atoms, for codes that do their own domain decomposition.

    A domain evaluates the pairs among its home atoms on a local queue, and those between home and halo atoms
    on a nonlocal queue. It looks after its own lists. One evaluation is::

        domain.launch_local(home_positions, box)
        ...  # the halo's positions arrive
        domain.launch_nonlocal(halo_positions)
        domain.copy_back_nonlocal()
        domain.copy_back_local()
        halo_forces = domain.wait_nonlocal()
        ...  # send them to their owners
        result = domain.wait_local()

    With ``long_range``, these come anywhere between ``launch_local`` and ``copy_back_local``::

        charges = domain.wait_charges()
        ...  # add up all the domains' grids
        domain.launch_mesh(charges)

    Only the waits block, but for a call that has to allocate. docs/parallel.md has the protocol.

    Args:
        particles: Of the whole system.
        settings: The same for every domain.
        device: An index, ``"gpu"``, ``"cpu"`` or part of a name.
        home: See :meth:`assign`; by default every atom.
        halo: Likewise.
        memory: ``"pinned"``, ``"mapped"``, ``"svm-coarse"`` or ``"svm-fine"``; see :class:`Nonbonded`.
        long_range: Whether to add the mesh forces, and the home atoms' share of the reciprocal sum and the
            tail. Without it a domain has the real-space terms only.
    """

    def __init__(
        self,
        particles: Particles,
        settings: Settings,
        device: Choice = None,
        home: ArrayLike | None = None,
        halo: ArrayLike = (),
        *,
        memory: str | None = None,
        long_range: bool = False,
    ) -> None:
        if home is None:
            check_count(len(particles))
        self._device = device = choose_device(device)
        self._offload = Offload(device, particles, settings, staging_for(device, memory))
        self._long_range = LongRange(device, particles, settings) if long_range else None
        self._mesh_is_due = False
        self._cell: Cell | None = None
        self._closed = False
        self.assign(np.arange(len(particles)) if home is None else home, halo)

    @property
    def queue(self) -> cl.CommandQueue:
        """The local queue. Positions and ``out`` may be ``pyopencl.array.Array`` objects of its context."""
        return self._offload.local_queue

    def assign(self, home: ArrayLike, halo: ArrayLike = ()) -> None:
        """Say which atoms, by index in the whole system, are at home here and which are in the halo.

        Each pair of atoms in two domains that is within the cutoff, or excluded, must be a home-halo pair in
        exactly one of the two.
        """
        self._check_open()
        home, halo = (
            as_indices(atoms, name, len(self._offload.particles)).ravel()
            for atoms, name in ((home, "home"), (halo, "halo"))
        )
        check_count(max(len(home), len(halo)))
        times = np.bincount(np.concatenate([home, halo]), minlength=1)
        if times.max() > 1:
            raise InputError(f"atom {times.argmax()} is given more than once in home and halo; give it once")
        self._abandon_mesh()
        self._offload.assign(home, halo)
        if self._long_range is not None:
            self._long_range.serve(self._offload)
        self._counts = len(home), len(halo)
        self._step = 0  # how many of STEPS have been taken

    def launch_local(
        self,
        positions: ArrayLike | DeviceArray,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
    ) -> None:
        """Start an evaluation: upload the home positions, in nm, and enqueue the home-home pairs."""
        self._check_open()
        positions = positions_on(self._device, positions, self._counts[0])
        self._cell = cell_for(self._offload.settings, box, self._cell)
        self._energy, self._virial, self._step = energy, virial, 0
        self._abandon_mesh()
        self._offload.place_local(positions, self._cell, energy or virial, virial)
        if self._long_range is not None and self._cell.mesh is not None:
            self._mesh_is_due = True
            self._long_range.spread([self._offload], self._cell)
            self._long_range.grid(self._offload.staging).copy_back()
        self._offload.launch_pairs()
        self._step = 1

    def wait_charges(self) -> NDArray[np.float32]:
        """Return the home atoms' charges on the PME grid, in e, without waiting for the pairs.

        The array is the domain's own, and lasts until :meth:`launch_mesh`. Add the other domains' to it in
        place, and nothing has to be copied.
        """
        return self._due_mesh("wait_charges").grid(self._offload.staging).wait()

    def launch_mesh(self, charges: ArrayLike) -> None:
        """Upload the sum of all domains' grids, and enqueue the solve and the home atoms' mesh forces."""
        long_range = self._due_mesh("launch_mesh")
        grid, charges = long_range.grid(self._offload.staging), as_numbers(charges, "charges")
        if charges.shape != grid.shape:
            raise InputError(
                f"charges must have the grid's shape, {grid.shape}, but has shape {charges.shape}"
            )
        if self._offload.stages:
            grid.load(charges)
        long_range.solve(self._energy or self._virial)
        self._mesh_is_due = False

    def launch_nonlocal(self, positions: ArrayLike | DeviceArray = ()) -> None:
        """Upload the halo positions, in any periodic image, and enqueue the home-halo pairs."""
        positions = positions_on(self._device, positions, self._counts[1], "halo positions")
        self._advance("launch_nonlocal", self._offload.launch_nonlocal, positions)

    def copy_back_nonlocal(self) -> None:
        """Enqueue the download of the halo forces."""
        self._advance("copy_back_nonlocal", self._offload.copy_back_nonlocal)

    def copy_back_local(self) -> None:
        """Enqueue the sum of both queues' home forces, and its download with the energies and the virial."""
        if self._mesh_is_due:
            raise DeviceError(
                "copy_back_local needs the mesh forces; call wait_charges and launch_mesh first"
            )
        self._advance("copy_back_local", self._offload.copy_back_local)

    def wait_nonlocal(self) -> Floats:
        """Return the forces on the halo atoms, in kJ/mol/nm, without waiting for the local queue."""
        self._wait(self._offload.settle_halo)
        stages = self._offload.stages
        return stages[1].port.forces.astype(np.float64) if len(stages) > 1 else np.zeros((self._counts[1], 3))

    def wait_local(self, out: NDArray | DeviceArray | None = None) -> Result:
        """Return the forces on the home atoms, and this domain's share of the energies and the virial.

        Summed over all domains, with the halo forces added to their owners', these give the whole system's.

        Args:
            out: A float32 or float64 array to hold the forces.
        """
        forces = (
            np.empty((self._counts[0], 3)) if out is None else output_on(self._device, out, self._counts[0])
        )
        self._wait(self._offload.settle)
        assert self._cell is not None
        result = read_result(self._offload, self._cell, forces, self._energy, self._virial)
        if self._long_range is None:
            return result
        return self._long_range.complete(
            result, self._cell, len(forces) / max(len(self._offload.particles), 1)
        )

    def close(self) -> None:
        """Wait for the device and free its memory."""
        if not self._closed:
            self.assign(())
            if self._long_range is not None:
                self._long_range.start_afresh()
            self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        refuse_forked_child()
        if self._closed:
            raise DeviceError("this domain has been closed; make a new one")

    def _due_mesh(self, step: str) -> LongRange:
        if self._long_range is None or not uses_pme(self._offload.settings):
            raise DeviceError(f"{step} needs a domain with PME and long_range=True; leave this step out")
        if not self._mesh_is_due:
            raise DeviceError(
                f"{step} was called out of turn; the order is launch_local, wait_charges, launch_mesh"
            )
        return self._long_range

    def _abandon_mesh(self) -> None:
        """Let the mesh finish with the atoms of an evaluation that may have been left half-way."""
        if self._long_range is not None:
            if self._mesh_is_due:  # charges may be left on it
                self._long_range.start_afresh()
            self._long_range.queue.finish()
        self._mesh_is_due = False

    def _advance(self, step: str, enqueue: Callable[..., None], *arguments: object) -> None:
        due = STEPS[self._step % len(STEPS)]
        if step != due:
            raise DeviceError(f"{step} was called when {due} was due; the order is {', '.join(STEPS)}")
        taken, self._step = self._step, 0  # an error ends the evaluation
        enqueue(*arguments)
        self._step = taken + 1

    def _wait(self, settle: Callable[[], None]) -> None:
        if self._step < len(STEPS):
            raise DeviceError(f"there is nothing to wait for: {STEPS[self._step]} has not been called")
        self._step = 0  # an error ends the evaluation
        settle()
        self._step = len(STEPS)


def check_count(atoms: int) -> None:
    """Refuse more atoms than a domain can hold."""
    if atoms > MOST_ATOMS:
        raise InputError(f"a domain takes {MOST_ATOMS:,} atoms, not {atoms:,}; use more domains")
