"""Molecular dynamics of a loaded system."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from ..dynamics.callbacks import GivenCallbacks
from ..dynamics.conditions import AS_IN_SYSTEM, PRESSURE_TIME, SETTABLE, Unstated
from ..dynamics.run import Run
from ..dynamics.views import Trajectory
from ..io.structures import STRUCTURE_FORMATS, Snapshot, write_structure
from ..model import Settings, System
from ..opencl import Device, explains_faults
from .runnable import Runnable


@explains_faults
class Simulation(Trajectory, Runnable):
    """A trajectory, with every step on the device. docs/dynamics.md describes the methods.

    A thermostat or a barostat that an OpenMM System holds gives the defaults of the arguments that describe
    it. For any other system the energy and the volume are constant by default.

    Args:
        system: From :func:`nbocl.load` or :func:`nbocl.from_openmm`, with positions. If it has no velocities,
            they are drawn at the temperature, or are zero without one.
        settings: In place of the system's.
        dt: The time step in ps.
        temperature: Of the thermostat, in K; ``None`` for constant energy.
        pressure: Of the barostat, in bar; ``None`` for constant volume.
        friction: Of the thermostat, in 1/ps; by default 1. For v-rescale, 1 over the coupling time.
        hydrogen_mass: In g/mol, taken from the bonded heavy atoms. Rigid water is left alone.
        drift_tolerance: Let lists miss pairs worth this much, in kJ/mol/ps an atom, so that they are
            built less often. GROMACS uses 0.005. By default no pair is ever missed.
        seed: Of all random numbers; by default a random one.
        device: As for :class:`Nonbonded`.
        thermostat: ``"langevin"``, or ``"v-rescale"``, which leaves diffusion and viscosity as they are.
        barostat: ``"isotropic"``, the default; ``"semi-isotropic"``, which scales x and y alike and z by
            itself; or ``"anisotropic"``, which scales each axis by itself.
        surface_tension: For the semi-isotropic barostat, in bar nm, of all surfaces in the box together.
        callbacks: Pairs of a function and some atoms' indices. ``function(positions, box)`` returns an energy
            and the forces on those atoms, which are added to the rest.
        compressibility: In 1/bar, for all axes or for each; by default water's. With ``pressure_time`` it
            sets how fast the box relaxes, and not where. An axis with 0 keeps its length.
        pressure_time: In ps: the time in which a system of that compressibility reaches its volume.
    """

    _settable = SETTABLE

    def __init__(
        self,
        system: System,
        settings: Settings | None = None,
        *,
        dt: float = 0.002,
        temperature: float | Unstated | None = AS_IN_SYSTEM,
        pressure: float | Unstated | None = AS_IN_SYSTEM,
        friction: float | Unstated = AS_IN_SYSTEM,
        hydrogen_mass: float | None = None,
        drift_tolerance: float | None = None,
        seed: int | None = None,
        device: Device | int | str | None = None,
        thermostat: str = "langevin",
        barostat: str | Unstated = AS_IN_SYSTEM,
        surface_tension: float | Unstated = AS_IN_SYSTEM,
        callbacks: GivenCallbacks | None = None,
        compressibility: ArrayLike | Unstated = AS_IN_SYSTEM,
        pressure_time: float = PRESSURE_TIME,
    ) -> None:
        self._run = Run(system, locals())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, in place of any that is there.

        A name that ends in .gro, .rst7, .pdb or .xml gets the present state in that format instead.
        """
        if Path(path).suffix.lower() not in STRUCTURE_FORMATS:
            return super().save(path)
        state = Snapshot(self.positions(wrap=True), self.box, self.velocities(), self.time, self.parameters)
        write_structure(Path(path), self._run.system, state)
