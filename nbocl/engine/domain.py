"""The offload module: one domain's short-range forces, on two queues of one device."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..model.arrays import Floats, as_indices, as_output, as_positions
from ..model.errors import DeviceError, InputError
from ..model.particles import Particles
from ..model.result import Result
from ..model.settings import Settings
from ..opencl.devices import Device, choose_device, refuse_forked_child
from .cell import Cell, cell_for
from .constants import MOST_ATOMS
from .offload import Offload
from .potentials import self_energy
from .sums import terms_of, virial_of

STEPS = ("launch_local", "launch_nonlocal", "copy_back_nonlocal", "copy_back_local")


class Domain:
    """The real-space terms of some of a system's atoms, for codes that do their own domain decomposition.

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

    Only the two waits block, but for a call that has to allocate. docs/architecture.md has the timeline.

    Args:
        particles: Of the whole system.
        settings: The tail and the reciprocal sum are not a domain's business.
        device: An index, ``"gpu"``, ``"cpu"`` or part of a name.
        home: See :meth:`assign`; by default every atom.
        halo: Likewise.
    """

    def __init__(
        self,
        particles: Particles,
        settings: Settings,
        device: Device | int | str | None = None,
        home: ArrayLike | None = None,
        halo: ArrayLike = (),
    ) -> None:
        self._offload = Offload(choose_device(device), particles, settings)
        self._cell: Cell | None = None
        self._closed = False
        self.assign(np.arange(len(particles)) if home is None else home, halo)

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
        if max(len(home), len(halo)) > MOST_ATOMS:
            raise InputError(
                f"a domain takes {MOST_ATOMS:,} atoms, not {max(len(home), len(halo)):,}; use more domains"
            )
        times = np.bincount(np.concatenate([home, halo]), minlength=1)
        if times.max() > 1:
            raise InputError(f"atom {times.argmax()} is given more than once in home and halo; give it once")
        self._offload.assign(home, halo)
        self._counts = len(home), len(halo)
        self._self_energy = self_energy(self._offload.settings, self._offload.parameters.atoms[home])
        self._step = 0  # how many of STEPS have been taken

    def launch_local(
        self, positions: ArrayLike, box: ArrayLike | None = None, energy: bool = True, virial: bool = False
    ) -> None:
        """Start an evaluation: upload the home positions, in nm, and enqueue the home-home pairs."""
        self._check_open()
        positions = as_positions(positions, self._counts[0])
        self._cell = cell_for(self._offload.settings, box, self._cell)
        self._energy, self._virial, self._step = energy, virial, 0
        self._offload.launch_local(positions, self._cell, energy or virial, virial)
        self._step = 1

    def launch_nonlocal(self, positions: ArrayLike = ()) -> None:
        """Upload the halo positions, in any periodic image, and enqueue the home-halo pairs."""
        positions = as_positions(positions, self._counts[1], "halo positions")
        self._advance("launch_nonlocal")
        self._offload.launch_nonlocal(positions)

    def copy_back_nonlocal(self) -> None:
        """Enqueue the download of the halo forces."""
        self._advance("copy_back_nonlocal")
        self._offload.copy_back_nonlocal()

    def copy_back_local(self) -> None:
        """Enqueue the sum of both queues' home forces, and its download with the energies and the virial."""
        self._advance("copy_back_local")
        self._offload.copy_back_local()

    def wait_nonlocal(self) -> Floats:
        """Return the forces on the halo atoms, in kJ/mol/nm, without waiting for the local queue."""
        self._wait(self._offload.settle_halo)
        stages = self._offload.stages
        return stages[1].port.forces.astype(np.float64) if len(stages) > 1 else np.zeros((self._counts[1], 3))

    def wait_local(self, out: NDArray | None = None) -> Result:
        """Return the forces on the home atoms, and this domain's share of the energies and the virial.

        Summed over all domains, with the halo forces added to their owners', these give the whole system's.

        Args:
            out: A float32 or float64 array to hold the forces.
        """
        forces = np.empty((self._counts[0], 3)) if out is None else as_output(out, self._counts[0])
        self._wait(self._offload.settle)
        stages = self._offload.stages
        if stages:
            np.copyto(forces, stages[0].port.forces)
        if not (self._energy or self._virial):
            return Result(forces)
        sums = self._offload.sums()
        energy = terms = None
        if self._energy:
            terms = terms_of(sums, self._self_energy, self._offload.has_bonded)
            energy = math.fsum(terms.values())
        if not self._virial:
            return Result(forces, energy, terms)
        virial = virial_of(sums)
        assert self._cell is not None
        box = self._cell.box
        if box is None:
            return Result(forces, energy, terms, virial, np.zeros((3, 3)), np.zeros((3, 3)))
        shift_forces = np.linalg.solve(box.T, virial) - sum(stage.port.moments() for stage in stages)
        return Result(forces, energy, terms, virial, shift_forces, box.copy())

    def close(self) -> None:
        """Wait for the device and free its memory."""
        if not self._closed:
            self.assign(())
            self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        refuse_forked_child()
        if self._closed:
            raise DeviceError("this domain has been closed; make a new one")

    def _advance(self, step: str) -> None:
        due = STEPS[self._step % len(STEPS)]
        if step != due:
            raise DeviceError(f"{step} was called when {due} was due; the order is {', '.join(STEPS)}")
        self._step += 1

    def _wait(self, settle: Callable[[], None]) -> None:
        if self._step < len(STEPS):
            raise DeviceError(f"there is nothing to wait for: {STEPS[self._step]} has not been called")
        self._step = 0  # an error ends the evaluation
        settle()
        self._step = len(STEPS)
