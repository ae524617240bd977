"""The force calculator."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast
from weakref import proxy

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ..engine.batch.evaluator import Wanted
from ..engine.batch.sizes import batch_size
from ..engine.box import Box, checked_box
from ..engine.domain.call import Call, check_count
from ..engine.domain.system_call import SystemCall
from ..engine.particle_parameters import ParticleParameters
from ..model import (
    DeviceError,
    Floats,
    Groups,
    Indices,
    InputError,
    Particles,
    Result,
    Settings,
    System,
    ewald_alpha,
)
from ..model.arrays import check_kind
from ..model.editing import checked_changes
from ..model.result import Series
from ..opencl import DeviceArray, explains_faults, output_on, positions_on, staging_for
from ..opencl.devices import Choice, choose_devices, refuse_forked_child
from ..parallel.multi_device import MultiDevice
from .pending import Pending
from .sampling import Sampler
from .series import blocks_of, joined
from .series_buffers import SeriesBuffers


@explains_faults
class Nonbonded:
    """Computes the nonbonded forces of one system, on one OpenCL device or several.

    The calculator keeps the atoms and their pair lists on the device, and rebuilds the lists as the atoms
    move. Calls from several threads run one after another. To free the device's memory promptly, use the
    calculator in a ``with`` block or call :meth:`close`.

    Args:
        particles: The charges and Lennard-Jones parameters, as :class:`Particles`.
        settings: The nonbonded method, as :class:`Settings`. The default is ``Settings()``.
        device: An index from ``nbocl devices``, ``"gpu"``, ``"cpu"`` or part of a device's name. The default
            is the device that ``NBOCL_DEVICE`` names, else the strongest GPU, else the CPU. Given a list of
            devices of one platform, each device computes a slab of the system.
        domains: The number of slabs on each device, from 1 to 64. One is the fastest.
        memory: How positions and forces pass between host and device: ``"pinned"``, ``"mapped"``,
            ``"svm-coarse"`` or ``"svm-fine"``. The default is ``"pinned"`` for a device with memory of its
            own, and a mode that shares the host's memory for any other device.
    """

    _system: System | None = None  # whose other terms are evaluated too
    _await_deferred_calls: Callable[[], None] | None = None
    """Set by a plugin whose library may evaluate a call after it has returned from it, as JAX does."""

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
        if len(self._devices) == 1:
            check_count(len(particles))
        self._parameters, self._particles_are_current = ParticleParameters(particles, settings), True
        self._staging = staging_for(self._devices[0], memory)
        self._engine: SystemCall | MultiDevice | None = (
            SystemCall(self._devices[0], self._parameters, self._staging, self._system)
            if len(self._devices) == 1
            else MultiDevice(self._devices, self._parameters, self._staging)
        )
        self._is_parked = False
        self._choices: dict[str, Any] = dict(device=self._devices[::domains], domains=domains, memory=memory)
        self._series = SeriesBuffers(proxy(self))
        self._staging_is_out = False  # whether the caller has been given the staging array
        self._box: Box | None = None
        self._pending: Pending | None = None
        self._sampler: Sampler | None = None
        self._lock = threading.RLock()

    @property
    def particles(self) -> Particles:
        """The current nonbonded parameters, including any changes made by :meth:`update`."""
        with self._lock:
            if not self._particles_are_current:
                self._particles, self._particles_are_current = self._parameters.current_particles(), True
            return self._particles

    @property
    def settings(self) -> Settings:
        """The :class:`Settings` in use."""
        return self._settings

    @property
    def device(self) -> str:
        """The name of the device in use. The names of several devices are joined by ``+``."""
        return " + ".join(map(str, dict.fromkeys(self._devices)))

    @property
    def memory(self) -> str:
        """The memory mode in use."""
        return self._staging.mode

    @property
    def queue(self) -> cl.CommandQueue:
        """The OpenCL queue on which to create ``pyopencl.array.Array`` objects for positions and ``out``."""
        return self._calls()[0].pipeline.queues.main

    def staging(self, dtype: DTypeLike = np.float64) -> NDArray:
        """Return the N × 3 host array from which the device reads positions, in nm.

        Fill this array and pass it to :meth:`compute` to save a copy. Do not change it while an evaluation is
        pending. A call with other positions overwrites the array. The calculator must have a single domain.

        Args:
            dtype: float32 or float64. The two arrays share their memory.
        """
        if dtype not in (np.float32, np.float64, "float32", "float64", float):
            raise InputError(f"dtype is {dtype!r}; positions are staged as float32 or float64")
        with self._lock:
            call = self._only_call("a staging array")
            self._finish_pending()
            self._staging_is_out = True
            return call.staging_array(dtype)

    def settings_for(self, box: ArrayLike | None) -> Settings:
        """Return a copy of the settings with the Ewald α, PME grid and PME order used for a box.

        Args:
            box: Three lengths or three row vectors in nm, or ``None``.
        """
        grid = checked_box(self._settings, box, self._box).pme_grid
        if grid is None:
            return self._settings
        alpha = ewald_alpha(self._settings)
        return replace(self._settings, ewald_alpha=alpha, pme_grid=grid.points, pme_order=grid.order)

    def impulse_pressure(self, box: ArrayLike) -> float:
        """Return the mean pressure, in kJ/mol/nm³, from pairs that cross the cutoff of unmodified LJ.

        The forces and the virial do not include this pressure, so a barostat must add it to (2K + trace W) /
        3V.

        Args:
            box: Three lengths or three row vectors, in nm.
        """
        volume = checked_box(self._settings, box, self._box).volume
        self._open()
        return self._parameters.tail.impulse_pressure(volume)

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
        """Compute the forces, and any other quantities requested, and return a :class:`Result`.

        Args:
            positions: N × 3 positions in nm, in any periodic images. They may be a ``pyopencl.array.Array``.
            box: Three lengths or three row vectors in any orientation, in nm, or ``None`` for no box.
            energy: Whether to compute the result's ``energy`` and ``terms``.
            virial: Whether to compute the result's ``virial``, ``shift_forces`` and ``shift_vectors``.
            out: An N × 3 array of float32 or float64 that receives the forces, in kJ/mol/nm. It may be a
                ``pyopencl.array.Array``.
            per_atom: Whether to compute the result's ``atom_energies`` and ``potentials``.
            groups: A :class:`Groups`. The result's ``groups`` then holds the energies between these groups.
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
        """Start an evaluation and return without waiting. The arguments are those of :meth:`compute`.

        The positions are copied, so you may change them at once. The exception is the :meth:`staging` array,
        which is in use until the evaluation is done. A calculator runs one evaluation at a time, so this call
        first waits for any unfinished evaluation, whose result stays available.

        Returns:
            A pending evaluation, which can be awaited. Its ``result()`` waits and returns the
            :class:`Result`, ``done()`` says whether it has finished, and ``add_done_callback(callback)``
            arranges a call of ``callback(pending)`` when it finishes.
        """
        with self._lock:
            wait = self._launch(positions, box, energy, virial, out, per_atom, groups)
            self._pending = Pending(self._lock, self._open().is_accepted, wait)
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
        """Evaluate many frames, and return their results stacked in a :class:`Series`.

        A small system's frames are evaluated in batches. Otherwise the frames alternate between two sets of
        buffers. The extra device memory is kept until :meth:`update`, :meth:`park` or :meth:`close`.

        Args:
            frames: An F × N × 3 array of positions in nm, or any iterable of N × 3 arrays.
            box: One box for all frames: three lengths or three row vectors in nm, or ``None``.
            energy: Whether to compute ``energy`` and ``terms``.
            virial: Whether to compute ``virial``, ``shift_forces`` and ``shift_vectors``.
            boxes: One box for each frame, in nm. Give either ``box`` or ``boxes``.
            forces: Whether to keep the forces, which take 24 bytes per atom and frame.
            per_atom: Whether to compute ``atom_energies`` and ``potentials``.
            groups: A :class:`Groups`, to compute the energies between these groups.
        """
        atoms, size = len(self._particles), 0 if per_atom or groups is not None else self._batch_size()
        is_counted = forces and isinstance(frames, Sized) and getattr(frames, "ndim", 1) > 0
        kept = np.empty((len(cast(Sized, frames)), atoms, 3)) if is_counted else None
        scratch, numbers = None if forces else np.empty((atoms, 3), np.float32), itertools.count()

        def alone(positions: ArrayLike, box: ArrayLike | None) -> Pending:
            # Without batches every frame comes here, so two calculators can take turns and write in place.
            number = None if size else next(numbers)
            out = scratch if kept is None or number is None else kept[number]
            # The second calculator also leaves the caller's staging array alone.
            calculator = self._series.second() if self._staging_is_out or (number or 0) % 2 else self
            return calculator.submit(positions, box, energy, virial, out, per_atom=per_atom, groups=groups)

        with self._series.queue(size, Wanted(energy, virial, forces, virial), alone) as queue:
            return joined(queue.outcomes(blocks_of(atoms, size, frames, box, boxes)), forces, kept)

    def update(
        self,
        atoms: ArrayLike,
        *,
        charges: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        epsilon: ArrayLike | None = None,
        types: ArrayLike | None = None,
    ) -> None:
        """Change some atoms' parameters, without recompiling the pair kernels or rebuilding the pair list.

        The self, background and tail terms are recomputed, as are exceptions that have a scale factor. Give
        each parameter as one value for each of ``atoms``, or as one value for all of them. The calculator
        must have a single domain.

        Args:
            atoms: The indices of the atoms to change, without repeats.
            charges: The new charges, in e.
            sigma: The new σ in nm, for particles with a mixing rule.
            epsilon: The new ε in kJ/mol, for particles with a mixing rule.
            types: The new type indices, for particles made from a table or an expression.
        """
        self._finish_deferred_calls()
        self._update(atoms, charges=charges, sigma=sigma, epsilon=epsilon, types=types)

    def _update(self, atoms: ArrayLike, **given: ArrayLike | None) -> None:
        chosen, changes = checked_changes(self._particles, atoms, given)
        with self._lock:
            call = self._only_call("a change of parameters")
            self._finish_pending()
            if len(chosen):
                self._series.drop()
                self._particles_are_current = False
                call.update(chosen, changes)
                self._outdate_sampler()

    def try_moves(
        self,
        atoms: ArrayLike,
        positions: ArrayLike,
        *,
        charges: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        epsilon: ArrayLike | None = None,
        types: ArrayLike | None = None,
    ) -> Floats:
        """Return the energy change, in kJ/mol, for each of K trial moves of some atoms.

        Every trial starts from the current state: the positions of the last :meth:`compute`, with any moves
        accepted since. Trials do not change that state. A trial in which atoms clash gives ``inf``.

        The keywords give the atoms new parameters in every trial, with the same shapes as in :meth:`update`.
        To remove an atom, set its charge and ε to 0. To insert it again, restore them.

        Args:
            atoms: The indices of the atoms to move, without repeats.
            positions: The trial positions, K × len(atoms) × 3, in nm, in any periodic images.
            charges: The atoms' charges in the trials, in e.
            sigma: The atoms' σ in the trials, in nm.
            epsilon: The atoms' ε in the trials, in kJ/mol.
            types: The atoms' type indices in the trials.
        """
        given = {"charges": charges, "sigma": sigma, "epsilon": epsilon, "types": types}
        with self._lock:
            given = {name: values for name, values in given.items() if values is not None}
            return self._sampling("a trial move").try_moves(atoms, positions, given)

    def accept(self, trial: int = 0) -> None:
        """Make a trial of the last :meth:`try_moves` the current state, including any new parameters.

        Args:
            trial: The index of the trial, from 0 to K − 1.
        """
        with self._lock:
            self._sampling("a trial move").accept(trial)

    def field_at(self, points: ArrayLike) -> tuple[Floats, Floats]:
        """Return the electrostatic potential (M values, in kJ/mol/e) and field (M × 3, in kJ/mol/nm/e).

        The atoms are at the positions of the last :meth:`compute`, with any moves accepted since. If a point
        lies on an atom, that atom is left out.

        Args:
            points: The M × 3 points at which to evaluate them, in nm.
        """
        with self._lock:
            return self._sampling("the field at points").field_at(points)

    def _sampling(self, purpose: str) -> Sampler:
        call = self._only_call(purpose)
        if self._pending is not None:
            self._finish_pending()
        if self._is_parked:
            self._set_parked(False)
        self._sampler = self._sampler or Sampler(proxy(self), call)
        return self._sampler

    @contextmanager
    def _keeping_staging(self) -> Iterator[None]:
        """Give the caller's staging array its numbers back after an evaluation that was not the caller's."""
        staged = self.staging() if self._staging_is_out else np.empty(0)
        kept = staged.copy()
        try:
            yield
        finally:
            staged[...] = kept

    def _outdate_sampler(self) -> None:
        if self._sampler is not None:
            self._sampler.outdate()

    def _atoms_beyond_trials(self) -> NDArray[np.bool_]:
        """Mark the atoms whose moves the host has a part in, so that a trial needs a whole evaluation."""
        return np.zeros(len(self._particles), bool)

    def _with_sites(self, atoms: Indices, trials: Floats, sampler: Sampler) -> tuple[Indices, Floats]:
        """Return the atoms and their trial positions, followed by any virtual sites that they move."""
        return atoms, trials

    def park(self) -> None:
        """Finish any pending evaluation, and move the calculator's buffers from the device to the host.

        The next evaluation moves them back. The pair lists are kept, so later results are bitwise the same as
        without parking.
        """
        with self._lock:
            self._finish_pending()
            self._series.drop()
            self._set_parked(True)

    def close(self) -> None:
        """Finish any pending evaluation, and free the device's memory."""
        self._finish_deferred_calls()
        with self._lock:
            if self._engine is not None:
                self._finish_pending()
                self._series.drop()
                self._sampler = None
                calls, self._engine = self._calls(), None  # first, in case closing is interrupted
                for call in calls:
                    call.close()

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
        engine, atoms = self._open(), len(self._particles)
        positions = positions_on(self._devices[0], positions, atoms)
        if out is not None:
            output_on(self._devices[0], out, atoms)
        if isinstance(positions, DeviceArray) or isinstance(out, DeviceArray):
            self._only_call("an array on the device")
        wait: Callable[[], Result] = partial(engine.wait_local, out)
        if per_atom or groups is not None:
            call = self._only_call("an analysis by atom or by group")
            if groups is not None and (not isinstance(groups, Groups) or len(groups.labels) != atoms):
                raise InputError(f"groups must be an nbocl.Groups with a label for each of the {atoms} atoms")
            wait = lambda: call.decompose(call.wait_local(out), per_atom, groups)  # noqa: E731
        self._box = checked_box(self._settings, box, self._box)
        self._finish_pending()
        if self._is_parked:
            self._set_parked(False)
        engine.launch_local(positions, self._box, energy, virial, out is None)
        return wait

    def _twin(self) -> "Nonbonded":
        return Nonbonded(self.particles, self._settings, **self._choices)

    def _batch_size(self) -> int:
        """Return how many frames share a launch, or 0 if they go one at a time."""
        return batch_size(self._devices[0], len(self._particles)) if len(self._devices) == 1 else 0

    def _open(self) -> SystemCall | MultiDevice:
        refuse_forked_child()
        if self._engine is None:
            raise DeviceError("this calculator has been closed; make a new one")
        return self._engine

    def _calls(self) -> list[Call]:
        return engine.calls if isinstance(engine := self._open(), MultiDevice) else [engine]

    def _only_call(self, purpose: str) -> SystemCall:
        """Return the call of the only domain, for a purpose that several cannot serve."""
        if isinstance(engine := self._open(), MultiDevice):
            raise InputError(
                f"{purpose} needs a single domain, and this calculator shares the atoms out among "
                f"{len(engine.calls)} on the host; do without it, or use one device and one domain"
            )
        return engine

    def _set_parked(self, is_parked: bool) -> None:
        for call in reversed(self._calls()):  # the first has the mesh, which the others may still be using
            call.migrate(to_host=is_parked)
        self._is_parked = is_parked

    def _finish_deferred_calls(self) -> None:
        """Wait for the calls that a plugin's library has accepted. They need the lock, so it must be free."""
        if self._await_deferred_calls is not None and self._engine is not None:
            self._await_deferred_calls()

    def _finish_pending(self) -> None:
        if self._pending is not None:
            self._pending._finish()
            self._pending = None
