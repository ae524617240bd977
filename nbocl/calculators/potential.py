"""The whole force field as a calculator."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..engine.box import checked_box
from ..engine.diagnosis import check_usable
from ..model import Groups, InputError, Result, Settings, System, box_for
from ..model.arrays import check_kind
from ..model.molecules import Molecules
from ..model.parameters import Parameters
from ..opencl import Choice, DeviceArray, choose_device, explains_faults, output_on, positions_on
from .nonbonded import Nonbonded


@explains_faults
class Potential(Nonbonded):
    """All of a system's forces, for an integrator of your own. Its calls are those of :class:`Nonbonded`.

    Virtual sites are placed from their parents, which take their forces. A constrained bond has no energy, so
    hold ``system.constraints`` yourself, or load the system without any. ``atom_energies`` and ``groups``
    share out the nonbonded terms alone. A system with decoupling allows no :meth:`update`.

    Args:
        system: With any terms and restraints that it has been given.
        settings: The nonbonded method; by default the system's.
        device: An index, ``"gpu"``, ``"cpu"`` or part of a name.
        memory: As for :class:`Nonbonded`.
    """

    _system: System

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
        """The terms' named parameters. Assign to one, and it counts from the next evaluation on."""
        return Parameters(lambda: self._only_call("a Potential").parameter_values(), self._set_parameters)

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
            self._finish_frames()
            self._only_call("a Potential").set_parameters(changes)
            if self._evaluator is not None:
                self._evaluator.set_parameters(self.parameters)
            if isinstance(self._second_calculator, Potential):
                self._second_calculator._set_parameters(changes)

    def _batch_size(self) -> int:
        # Placing sites and joining molecules take the host longer than a frame takes the device.
        needs_host = len(self._system._sites.indices) or self._molecules is not None
        return 0 if needs_host or self._has_boxless_reference else super()._batch_size()

    def _twin(self) -> "Potential":
        system = replace(self._system, particles=self.particles)
        twin = Potential(system, self._settings, self._devices[0], memory=self.memory)
        twin.parameters.update(self.parameters)
        return twin

    def _joined(self, positions: NDArray, box: ArrayLike | None) -> NDArray:
        """Return the positions with whole molecules, if a term needs those."""
        if self._molecules is None:
            return positions
        return self._molecules.joined(positions, checked_box(self._settings, box, self._box).vectors)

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
        if virial and self._has_boxless_reference and box_for(self._settings, box) is not None:
            raise InputError(
                "the restraints' reference has no box with which to be strained, so a box has no virial; "
                "give the system its box before with_restraints"
            )
        if not len(system._sites.indices) and self._molecules is None:
            return super()._launch(positions, box, energy, virial, out, per_atom, groups)
        given = positions_on(device, positions, atoms)
        placed = given.get() if isinstance(given, DeviceArray) else given
        if not len(system._sites.indices):
            return super()._launch(self._joined(placed, box), box, energy, virial, out, per_atom, groups)
        target = None if out is None else output_on(device, out, atoms)
        parents = np.array(placed, np.float64)
        parents[system._sites.indices] = 0  # whatever the caller has there is ignored
        check_usable(np.arange(atoms), parents)
        vectors = box_for(self._settings, copy.deepcopy(box))
        placed = system.place_sites(parents, vectors)
        wait = super()._launch(self._joined(placed, box), box, energy, virial, None, per_atom, groups)

        def wait_and_pass_forces() -> Result:
            result = wait()
            forces = system.pass_site_forces(result.forces, placed, vectors, result.virial)
            if isinstance(target, DeviceArray):
                target.set(forces.astype(target.dtype), queue=self.queue)
            elif target is not None:
                np.copyto(target, forces)
            return replace(result, forces=forces if target is None else target)

        return wait_and_pass_forces
