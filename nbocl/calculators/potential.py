"""The whole force field as a calculator."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..dynamics.constrainer import Constrainer
from ..engine.box import checked_box
from ..engine.diagnosis import check_usable
from ..model import Floats, Groups, Indices, InputError, Result, Settings, System
from ..model.arrays import as_positions, check_kind
from ..model.molecules import Molecules
from ..model.parameters import Parameters
from ..opencl import Choice, DeviceArray, choose_device, explains_faults, positions_on
from .nonbonded import Nonbonded
from .sampling import Sampler


@explains_faults
class Potential(Nonbonded):
    """Computes all of a system's forces, bonded and nonbonded, for an integrator of your own.

    A ``Potential`` has all the methods of :class:`Nonbonded`. It places virtual sites from their parent
    atoms, and passes the sites' forces on to the parents. A constrained bond has no energy, so call
    :meth:`constrain` after each step, or load the system without constraints. A result's ``atom_energies``
    and ``groups`` cover only the nonbonded terms. A system with decoupling does not allow :meth:`update`,
    ``per_atom`` or ``groups``.

    Args:
        system: The :class:`System`, including any terms and restraints that have been added to it.
        settings: The nonbonded method. The default is ``system.settings``.
        device: An index from ``nbocl devices``, ``"gpu"``, ``"cpu"`` or part of a device's name.
        memory: The memory mode, as for :class:`Nonbonded`.
    """

    _system: System
    _constrainer: Constrainer | None = None

    def __init__(
        self,
        system: System,
        settings: Settings | None = None,
        device: Choice = None,
        *,
        memory: str | None = None,
    ) -> None:
        check_kind(system, "system", System)
        system._sites.require_complete()
        self._system, self._molecules = system, Molecules.where_needed(system)
        references = [term._reference for term in system._terms if term._reference is not None]
        self._has_boxless_reference = system.box is None and any(each.box is None for each in references)
        settings = system.settings if settings is None else settings
        super().__init__(system.particles, settings, choose_device(device), memory=memory)

    @property
    def parameters(self) -> Parameters:
        """A mapping of the terms' named parameters. A value that you assign applies from the next call."""
        return Parameters(lambda: self._only_call("a Potential").parameter_values(), self._set_parameters)

    def constrain(self, new: ArrayLike, old: ArrayLike, box: ArrayLike | None = None) -> Floats:
        """Return a step's new positions, N × 3 in nm, corrected to satisfy ``system.constraints``.

        As in SHAKE, atoms are moved along their old bonds, in proportion to their inverse masses. Each atom
        stays in its periodic image, so a leapfrog step's velocities are ``(constrained - old) / dt``.

        Args:
            new: The N × 3 positions after an unconstrained step, in nm.
            old: The N × 3 positions before the step, in nm. They must satisfy the constraints.
            box: Three lengths or three row vectors in nm, or ``None``.
        """
        atoms = len(self._particles)
        after, before = as_positions(new, atoms, "new"), as_positions(old, atoms, "old")
        with self._lock:
            call = self._only_call("a Potential")
            self._finish_pending()
            call.dismiss()
            checked = checked_box(self._settings, box, self._box)
            if not len(self._system.constraints.pairs):
                return after.astype(np.float64)
            self._constrainer = self._constrainer or Constrainer(
                self._system, self._settings, self._devices[0]
            )
            return self._constrainer.constrain(after, before, checked)

    def close(self) -> None:
        super().close()
        self._constrainer = None

    def _update(self, atoms: ArrayLike, **given: ArrayLike | None) -> None:
        if self._system._solute is not None:
            raise InputError(
                "charges and Lennard-Jones parameters cannot be changed under decoupling; set coulomb_off or "
                "lj_off, or make a new Potential from other particles"
            )
        super()._update(atoms, **given)

    def _set_parameters(self, changes: Mapping[str, float]) -> None:
        self._finish_deferred_calls()
        with self._lock:
            self._finish_pending()
            self._series.finish_frames()
            self._only_call("a Potential").set_parameters(changes)
            self._outdate_sampler()
            self._series.set_parameters(self.parameters)

    def _atoms_beyond_trials(self) -> NDArray[np.bool_]:
        marks = super()._atoms_beyond_trials()
        if self._molecules is not None:
            marks |= self._molecules.is_needed
        return marks

    def _with_sites(self, atoms: Indices, trials: Floats, sampler: Sampler) -> tuple[Indices, Floats]:
        if not len((sites := self._system._sites).indices):
            return atoms, trials
        is_site = np.isin(atoms, sites.indices)
        check_usable(np.tile(atoms[~is_site], len(trials)), trials[:, ~is_site].reshape(-1, 3))
        return sites.following(atoms, trials, sampler.positions, sampler.box.vectors)

    def _batch_size(self) -> int:
        # A batch places no sites, and joining molecules takes the host longer than a frame takes the device.
        needs_host = len(self._system._sites.indices) or self._molecules is not None
        return 0 if needs_host or self._has_boxless_reference else super()._batch_size()

    def _twin(self) -> "Potential":
        system = replace(self._system, particles=self.particles)
        twin = Potential(system, self._settings, self._devices[0], memory=self.memory)
        twin.parameters.update(self.parameters)
        return twin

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
        system, device, atoms = self._system, self._devices[0], len(self._particles)
        if system._solute is not None and (per_atom or groups is not None):
            raise InputError(
                "energies by atom or by group, and derivatives by the charges, cannot be had under "
                "decoupling; leave them out, or use the system as it was before with_decoupling"
            )
        if virial and self._has_boxless_reference and checked_box(self._settings, box).vectors is not None:
            raise InputError(
                "the restraints' reference has no box with which to be strained, so a box has no virial; "
                "give the system its box before with_restraints"
            )
        if self._molecules is not None:  # a term needs whole molecules, which only the host can make
            given, vectors = (
                positions_on(device, positions, atoms),
                checked_box(self._settings, box, self._box).vectors,
            )
            positions = given.get() if isinstance(given, DeviceArray) else given
            if len(system._sites.indices):  # whatever the caller has in their rows is ignored
                positions = np.array(positions, np.float64)
                positions[system._sites.indices] = 0
                check_usable(np.arange(atoms), positions)
                system._sites.place(positions, vectors)
            positions = self._molecules.joined(positions, vectors)
        return super()._launch(positions, box, energy, virial, out, per_atom, groups)
