"""The force calculator."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .engine.cell import Cell, cell_for
from .engine.editor import Editor
from .model.arrays import check_kind
from .model.bonded import Bonded
from .model.draft import checked_changes
from .model.errors import DeviceError, InputError
from .model.groups import Groups
from .model.particles import Particles
from .model.result import Result
from .model.settings import Settings, ewald_alpha
from .opencl.arrays import DeviceArray, output_on, positions_on
from .opencl.devices import Choice, choose_devices, refuse_forked_child
from .opencl.faults import explains_faults
from .parallel.split import Split
from .pending import Pending
from .series import Series, series_of


@explains_faults
class Nonbonded:
    """The nonbonded forces of one system, on one OpenCL device or several.

    It keeps the atoms and their pair lists on the device, and renews the lists as the atoms move. Calls from
    several threads take turns. Use it in a ``with`` block, or :meth:`close` it, to free the device at once.

    Args:
        particles: The charges and Lennard-Jones parameters.
        settings: The method; by default ``Settings()``.
        device: An index, ``"gpu"``, ``"cpu"`` or part of a name; by default ``NBOCL_DEVICE``, or the best
            GPU, or the CPU. A list of devices of one platform gives each a slab of the system.
        domains: How many slabs each device takes. One is the fastest.
        memory: How positions and forces travel: ``"pinned"``, ``"mapped"``, ``"svm-coarse"`` or
            ``"svm-fine"``. By default they are copied if the device has memory of its own, and else shared.
    """

    def __init__(
        self,
        particles: Particles,
        settings: Settings | None = None,
        device: Choice | Sequence[Choice] = None,
        domains: int = 1,
        *,
        memory: str | None = None,
    ) -> None:
        settings = Settings() if settings is None else settings
        check_kind(particles, "particles", Particles)
        check_kind(settings, "settings", Settings)
        if not isinstance(domains, int | np.integer) or not 1 <= domains <= 64:
            raise InputError(f"domains is {domains!r}; give a whole number from 1 to 64")
        self._particles, self._settings = particles, settings
        self._devices = [each for each in choose_devices(device) for _ in range(domains)]
        self._split: Split | None = Split(self._devices, particles, settings, memory)
        self._memory = self._split.offloads[0].staging.mode
        self._choices: dict[str, Any] = {
            "device": self._devices[::domains],
            "domains": domains,
            "memory": memory,
        }
        self._edited_by: Editor | None = None  # set while _particles is out of date
        self._twin: Nonbonded | None = None  # takes every other frame of a series
        self._cell: Cell | None = None
        self._pending: Pending | None = None
        self._lock = threading.RLock()

    @property
    def particles(self) -> Particles:
        """The parameters as they now are, after any :meth:`update`."""
        with self._lock:
            if self._edited_by is not None:
                self._particles, self._edited_by = self._edited_by.particles(), None
            return self._particles

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def device(self) -> str:
        """The name of the device that does the work, or the names of all."""
        return " + ".join(map(str, dict.fromkeys(self._devices)))

    @property
    def memory(self) -> str:
        """The memory mode in use."""
        return self._memory

    @property
    def queue(self) -> cl.CommandQueue:
        """A queue on which to make ``pyopencl.array.Array`` objects for positions and ``out``."""
        return self._open().domains[0].queue

    def staging(self, dtype: DTypeLike = np.float64) -> NDArray:
        """Return the N × 3 array from which the device takes positions. Fill it and pass it to save a copy.

        Leave it alone while an evaluation is pending. A call with other positions overwrites it, and the
        float32 and float64 arrays share their memory.
        """
        if dtype not in (np.float32, np.float64, "float32", "float64", float):
            raise InputError(f"dtype is {dtype!r}; positions are staged as float32 or float64")
        shares = self._open().only_offload("a staging array").shares
        return shares[0].inlet.views[np.dtype(dtype).itemsize == 8] if shares else np.empty((0, 3), dtype)

    def settings_for(self, box: ArrayLike | None) -> Settings:
        """Return the settings with the α, grid and order that are used for this box."""
        mesh = cell_for(self._settings, box, self._cell).mesh
        if mesh is None:
            return self._settings
        alpha = ewald_alpha(self._settings)
        return replace(self._settings, ewald_alpha=alpha, pme_grid=mesh.grid, pme_order=mesh.order)

    def impulse_pressure(self, box: ArrayLike) -> float:
        """Return the mean pressure, in kJ/mol/nm³, from pairs that cross the cutoff of unmodified LJ.

        No force or virial holds it, so a barostat must add it to (2K + trace W) / 3V.
        """
        return self._open().long_range.tail.impulse_pressure(cell_for(self._settings, box, self._cell).volume)

    def compute(
        self,
        positions: ArrayLike | DeviceArray,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
        out: NDArray | DeviceArray | None = None,
        *,
        per_atom: bool = False,
        groups: Groups | None = None,
    ) -> Result:
        """Return the forces at these positions, and what else is asked for.

        Args:
            positions: N × 3, in nm, in any periodic images. Like ``out``, it may be on the device.
            box: Three lengths, three row vectors in any orientation, or ``None``.
            energy: Whether to give ``energy`` and ``terms``.
            virial: Whether to give ``virial``, ``shift_forces`` and ``shift_vectors``.
            out: An N × 3 array of float32 or float64 to hold the forces.
            per_atom: Whether to give ``atom_energies`` and ``potentials``.
            groups: Between which to give the energies, as ``groups``.
        """
        with self._lock:
            return self._launch(positions, box, energy, virial, out, per_atom, groups)()

    def submit(
        self,
        positions: ArrayLike | DeviceArray,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
        out: NDArray | DeviceArray | None = None,
        *,
        per_atom: bool = False,
        groups: Groups | None = None,
    ) -> Pending:
        """Start :meth:`compute` and return at once. The positions are copied, so they may be changed.

        The exception is the :meth:`staging` array, which is in use until the evaluation is done.
        One evaluation runs at a time: if the last is unfinished, this waits for it, and its result keeps.
        """
        with self._lock:
            wait = self._launch(positions, box, energy, virial, out, per_atom, groups)
            self._pending = Pending(self._lock, self._open().has_settled, wait)
            return self._pending

    def compute_frames(
        self,
        frames: Iterable[ArrayLike],
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
        *,
        boxes: Iterable[ArrayLike] | None = None,
        forces: bool = True,
        per_atom: bool = False,
        groups: Groups | None = None,
    ) -> Series:
        """Return what :meth:`compute` gives for each of many frames, stacked.

        Two sets of buffers take turns, so that the device works on one frame while the host readies the next.
        The second set is kept until :meth:`update`, :meth:`park` or :meth:`close`.

        Args:
            frames: An F × N × 3 array, or any iterable of N × 3 positions.
            box: The box of every frame.
            boxes: In place of that, a box for each frame.
            forces: Whether to keep the forces, which take 24 bytes an atom for each frame.
        """
        wanted: dict[str, Any] = {"energy": energy, "virial": virial, "per_atom": per_atom, "groups": groups}

        def submit(
            number: int, positions: ArrayLike, vectors: ArrayLike | None, out: NDArray | None
        ) -> Pending:
            with self._lock:
                return (self._second() if number % 2 else self).submit(positions, vectors, out=out, **wanted)

        return series_of(submit, len(self._particles), frames, box, boxes, forces)

    def update(
        self,
        atoms: ArrayLike,
        *,
        charges: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        epsilon: ArrayLike | None = None,
        types: ArrayLike | None = None,
    ) -> None:
        """Change some atoms' parameters, with no new kernel and no new list. It needs a single domain.

        The self, background and tail terms follow, and so do exceptions that have a scale.

        Args:
            atoms: Distinct indices.
            charges: In e: one for each of those atoms, or one for all. So are the others.
            sigma: In nm, under a mixing rule.
            epsilon: In kJ/mol, under a mixing rule.
            types: Rows of the table, for particles that have one.
        """
        given = {"charges": charges, "sigma": sigma, "epsilon": epsilon, "types": types}
        chosen, changes = checked_changes(self._particles, atoms, given)
        with self._lock:
            split = self._open()
            split.only_offload("a change of parameters")
            self._finish_pending()
            if len(chosen):
                self._drop_second()
                self._edited_by = split.editor
                split.change(chosen, changes)

    def park(self) -> None:
        """Finish what is pending, and move the buffers to the host. The next evaluation brings them back.

        The lists are kept, so later results are the same to the bit.
        """
        with self._lock:
            split = self._open()
            self._finish_pending()
            self._drop_second()
            split.park()

    def close(self) -> None:
        """Finish what is pending, and free the device's memory."""
        with self._lock:
            if self._split is not None:
                self._finish_pending()
                self._drop_second()
                split, self._split = self._open(), None  # half closed, it has no atoms but would still answer
                split.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _launch(
        self,
        positions: ArrayLike | DeviceArray,
        box: ArrayLike | None,
        energy: bool,
        virial: bool,
        out: NDArray | DeviceArray | None,
        per_atom: bool,
        groups: Groups | None,
    ) -> Callable[[], Result]:
        """Enqueue an evaluation, and return what waits for its result."""
        split, atoms = self._open(), len(self._particles)
        positions = positions_on(self._devices[0], positions, atoms)
        if out is not None:
            output_on(self._devices[0], out, atoms)
        if isinstance(positions, DeviceArray) or isinstance(out, DeviceArray):
            split.only_offload("an array on the device")
        wait = partial(split.wait, out)
        if per_atom or groups is not None:
            split.only_offload("an analysis by atom or by group")
            if groups is not None and (not isinstance(groups, Groups) or len(groups.labels) != atoms):
                raise InputError(f"groups must be an nbocl.Groups with a label for each of the {atoms} atoms")
            wait = partial(split.wait_and_analyse, out, per_atom, groups)
        self._cell = cell_for(self._settings, box, self._cell)
        self._finish_pending()
        split.launch(positions, self._cell, energy, virial)
        return wait

    def _add_bonded(self, bonded: Bonded) -> None:
        """Have one domain evaluate a system's bonded terms as well."""
        (offload,) = self._open().offloads
        offload.add_bonded(bonded)

    def _second(self) -> "Nonbonded":
        self._open()
        if self._twin is None:
            self._twin = Nonbonded(self.particles, self._settings, **self._choices)
        return self._twin

    def _drop_second(self) -> None:
        if self._twin is not None:
            twin, self._twin = self._twin, None
            twin.close()

    def _open(self) -> Split:
        refuse_forked_child()
        if self._split is None:
            raise DeviceError("this calculator has been closed; make a new one")
        return self._split

    def _finish_pending(self) -> None:
        if self._pending is not None:
            self._pending._finish()
            self._pending = None
