"""The force calculator."""

import threading
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Self

from numpy.typing import ArrayLike, NDArray

from .engine.cell import Cell, cell_for
from .model.arrays import as_output, as_positions
from .model.bonded import Bonded
from .model.errors import DeviceError, InputError
from .model.particles import Particles
from .model.result import Result
from .model.settings import Settings, ewald_alpha
from .opencl.devices import Device, choose_device, refuse_forked_child
from .parallel.split import Split
from .pending import Pending


class Nonbonded:
    """The nonbonded forces of one system, on an OpenCL device.

    It keeps the atoms and their pair lists on the device, and renews the lists as the atoms move. Calls from
    several threads take turns. Use it in a ``with`` block, or :meth:`close` it, to free the device at once.

    Args:
        particles: The charges and Lennard-Jones parameters.
        settings: The method; by default ``Settings()``.
        device: An index, ``"gpu"``, ``"cpu"`` or part of a name; by default ``NBOCL_DEVICE``, or the best GPU,
            or the CPU.
        domains: Into how many slabs to split the system on that device. One is the fastest.
    """

    def __init__(
        self,
        particles: Particles,
        settings: Settings | None = None,
        device: Device | int | str | None = None,
        domains: int = 1,
    ) -> None:
        settings = Settings() if settings is None else settings
        for name, value, kind in (("particles", particles, Particles), ("settings", settings, Settings)):
            if not isinstance(value, kind):
                raise InputError(f"{name} must be an nbocl.{kind.__name__}, not a {type(value).__name__}")
        if not isinstance(domains, Integral) or not 1 <= domains <= 64:
            raise InputError(f"domains is {domains!r}; give a whole number from 1 to 64")
        self._particles, self._settings = particles, settings
        self._device = choose_device(device)
        self._split: Split | None = Split(self._device, particles, settings, domains)
        self._cell: Cell | None = None
        self._pending: Pending | None = None
        self._lock = threading.RLock()

    @property
    def particles(self) -> Particles:
        return self._particles

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def device(self) -> str:
        """The name of the device that does the work."""
        return str(self._device)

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
        positions: ArrayLike,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
        out: NDArray | None = None,
    ) -> Result:
        """Return the forces at these positions, and what else is asked for.

        Args:
            positions: N × 3, in nm, in any periodic images.
            box: Three lengths, three row vectors in any orientation, or ``None``.
            energy: Whether to give ``energy`` and ``terms``.
            virial: Whether to give ``virial``, ``shift_forces`` and ``shift_vectors``.
            out: An N × 3 array of float32 or float64 to hold the forces.
        """
        return self.submit(positions, box, energy, virial, out).result()

    def submit(
        self,
        positions: ArrayLike,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
        out: NDArray | None = None,
    ) -> Pending:
        """Start :meth:`compute` and return at once. The positions are copied, so they may be changed.

        One evaluation runs at a time: if the last is unfinished, this waits for it, and its result keeps.
        """
        positions = as_positions(positions, len(self._particles))
        if out is not None:
            as_output(out, len(self._particles))
        with self._lock:
            split = self._open()
            self._cell = cell_for(self._settings, box, self._cell)
            self._finish_pending()
            split.launch(positions, self._cell, energy, virial)
            self._pending = Pending(self._lock, split.has_settled, partial(split.wait, out))
            return self._pending

    def close(self) -> None:
        """Finish what is pending, and free the device's memory."""
        with self._lock:
            if self._split is not None:
                self._finish_pending()
                self._open().close()
                self._split = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_bonded(self, bonded: Bonded) -> None:
        """Have one domain evaluate a system's bonded terms as well."""
        (offload,) = self._open().offloads
        offload.add_bonded(bonded)

    def _open(self) -> Split:
        refuse_forked_child()
        if self._split is None:
            raise DeviceError("this calculator has been closed; make a new one")
        return self._split

    def _finish_pending(self) -> None:
        if self._pending is not None:
            self._pending._finish()
            self._pending = None
