"""Nonbonded forces from nbocl inside an OpenMM simulation. docs/plugins.md describes it."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import openmm
from numpy.typing import NDArray

from ..calculators.nonbonded import Nonbonded
from ..engine.pme.parameters import choose_pme_grid
from ..io.openmm.functions import read_parameters
from ..io.openmm.system import classify_forces, is_nonbonded, read_system
from ..io.openmm.values import default_box, describe, unitless
from ..model import InputError, Particles, Settings, uses_mesh
from ..opencl.devices import Choice, choose_devices

__all__ = ["offload"]


def offload(system: Any, device: int | str | None = None) -> Any:
    """Return a copy of an ``openmm.System`` whose nonbonded forces nbocl computes.

    In the copy, one ``PythonForce`` named ``"nbocl"`` replaces the NonbondedForce, every CustomNonbondedForce
    and the custom forces that hold 1-4 terms. The new force comes last. It takes over the force group of the
    replaced forces, and the global parameters of the CustomNonbondedForces.

    Args:
        system: The OpenMM System, which is not changed. Any force that :func:`nbocl.from_openmm` refuses is
            refused here too.
        device: The OpenCL device, as for :class:`nbocl.Nonbonded`.
    """
    if not isinstance(system, openmm.System):
        raise InputError(f"offload needs an openmm.System, not a {type(system).__name__}")
    main, customs, pair_forces, _ = classify_forces(system)
    read, periodic = read_system(system), main.usesPeriodicBoundaryConditions()
    particles, settings = read.particles, _with_fixed_mesh(read.settings, system)
    group = _shared_group([force for force in system.getForces() if is_nonbonded(force, system)], settings)
    _refuse_parameter_derivatives(customs)
    choose_devices(device)  # so that a wrong choice fails here, and not inside a Context

    parameters = {name: value for force in customs for name, value in read_parameters(force).items()}
    offloaded = openmm.PythonForce(_Computation(particles, settings, device, periodic), parameters)
    offloaded.setName("nbocl")
    offloaded.setForceGroup(group)
    offloaded.setUsesPeriodicBoundaryConditions(periodic)

    result = copy.deepcopy(system)
    for index in reversed(range(result.getNumForces())):
        if is_nonbonded(system.getForce(index), system):
            result.removeForce(index)
    if pair_forces or particles._direct is not None:
        result.addForce(_molecule_bonds(pair_forces, particles._direct, group))
    result.addForce(offloaded)
    return result


class _Computation:
    """The PythonForce's callback. Its calculator cannot be pickled, so it is made at the first call."""

    def __init__(self, particles: Particles, settings: Settings, device: Choice, periodic: bool) -> None:
        self._arguments, self._periodic = (particles, settings, device), periodic
        self._parameters = {} if particles._expression is None else particles._expression.parameters

    def __reduce__(self) -> tuple:
        return _Computation, (*self._arguments, self._periodic)

    @cached_property
    def _nonbonded(self) -> Nonbonded:
        return Nonbonded(*self._arguments)

    def __call__(self, state: Any) -> tuple[float | None, NDArray]:
        # OpenMM itself places virtual sites before this call, and passes their forces on after it.
        box = unitless(state.getPeriodicBoxVectors(asNumpy=True)) if self._periodic else None
        # Contexts in several threads may share this callback, each with its own parameters.
        with self._nonbonded._lock:
            if self._parameters:
                self._follow(state.getParameters())
            result = self._nonbonded.compute(unitless(state.getPositions(asNumpy=True)), box)
        return result.energy, result.forces

    def _follow(self, in_context: Any) -> None:
        """Take the Context's present values of the global parameters."""
        if (values := {name: in_context[name] for name in self._parameters}) != self._parameters:
            for call in self._nonbonded._calls():
                call.set_parameters(values)
            self._parameters = values


def _refuse_parameter_derivatives(customs: list[Any]) -> None:
    for force in customs:
        if force.getNumEnergyParameterDerivatives():
            raise InputError(
                f"{describe(force)} asks for the energy's derivative by "
                f"{force.getEnergyParameterDerivativeName(0)!r}, which nbocl does not give; add that force "
                "to the copy instead, and OpenMM computes it"
            )


def _with_fixed_mesh(settings: Settings, system: Any) -> Settings:
    """Fix the grid from the default box, as OpenMM does, so that a barostat's trial move keeps it."""
    if not uses_mesh(settings) or settings.pme_grid is not None:
        return settings
    mesh = choose_pme_grid(settings, np.diag(np.linalg.norm(default_box(system), axis=1)))
    return replace(settings, pme_grid=mesh.points, pme_order=mesh.order)


def _shared_group(forces: list[Any], settings: Settings) -> int:
    groups = [(describe(force), force.getForceGroup()) for force in forces]
    for force in forces:
        if isinstance(force, openmm.NonbondedForce) and uses_mesh(settings):
            reciprocal = force.getReciprocalSpaceForceGroup()
            groups += [("reciprocal space", reciprocal)] if reciprocal >= 0 else []
    if len({group for _, group in groups}) > 1:
        raise InputError(
            f"{', '.join(f'{name} is in force group {group}' for name, group in groups)}; nbocl computes "
            "these together, so put them in one group"
        )
    return groups[0][1]


def _molecule_bonds(pair_forces: list[Any], direct: NDArray | None, group: int) -> Any:
    """Return zero-energy bonds, so that OpenMM finds the same molecules and wraps no direct pair apart."""
    bonds = openmm.CustomBondForce("0")
    bonds.setName("nbocl molecules")
    bonds.setForceGroup(group)
    for force in pair_forces:
        for index in range(force.getNumBonds()):
            bonds.addBond(*force.getBondParameters(index)[:2])
    for first, second in [] if direct is None else direct.tolist():
        bonds.addBond(first, second)
    return bonds
