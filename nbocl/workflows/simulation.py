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
    """A molecular dynamics simulation that takes every step on the device.

    By default the energy and the volume are constant. If the system came from an OpenMM System that holds a
    thermostat or a barostat, their values are the defaults instead.

    Leaving a ``with`` block closes the simulation. In the shapes below, N is the number of atoms.

    Args:
        system: A system with positions, from :func:`nbocl.load` or :func:`nbocl.from_openmm`. If it has no
            velocities, they are drawn at ``temperature``, or are zero if there is no temperature.
        settings: The nonbonded :class:`Settings`. The default is the system's own.
        dt: The time step in ps.
        temperature: The thermostat's target in K, or ``None`` for constant energy.
        pressure: The barostat's target in bar, or ``None`` for constant volume. A barostat needs a
            temperature and a box.
        friction: The Langevin friction in 1/ps, by default 1. For v-rescale it is the inverse of the coupling
            time, which GROMACS calls ``tau-t``.
        hydrogen_mass: The mass to give each hydrogen, in g/mol. The added mass is taken from the bonded heavy
            atom. Rigid water keeps its masses.
        drift_tolerance: The energy drift that pairs missing from the pair list may cause, in kJ/mol/ps per
            atom. Allowing some drift lets the list be built less often; GROMACS allows 0.005. It needs a
            temperature and a box. By default no pair is ever missed.
        seed: The seed of all random numbers. By default it is chosen at random.
        device: An index from ``nbocl devices``, ``"gpu"``, ``"cpu"`` or part of a device's name. The default
            is the same as for :class:`Nonbonded`.
        thermostat: ``"langevin"`` or ``"v-rescale"``. Unlike Langevin friction, v-rescale does not alter
            diffusion and viscosity.
        barostat: ``"isotropic"``, the default, scales all axes together. ``"semi-isotropic"`` scales x and y
            together and z separately. ``"anisotropic"`` scales each axis separately.
        surface_tension: The total tension of all surfaces in the box, in bar nm (10 bar nm = 1 mN/m). The
            default is 0. Any other value needs the semi-isotropic barostat.
        callbacks: A list of ``(function, atoms)`` pairs that add forces from Python, where ``atoms`` holds n
            atom indices. In each step, ``function(positions, box)`` gets the n × 3 positions of those atoms
            and the box, in nm. It returns an energy in kJ/mol and n × 3 forces in kJ/mol/nm. A function that
            uses the box must also return its 3 × 3 virial in kJ/mol.
        compressibility: The compressibility in 1/bar, as one number or one for each axis. The default is
            water's, 4.5e-5. It affects how fast the box relaxes but not the equilibrium volume, and needs no
            tuning. An axis whose compressibility is 0 keeps its length.
        pressure_time: The barostat's relaxation time in ps, for a system of that compressibility. The default
            is 2.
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
        """Write a checkpoint to ``path``, replacing any file of that name.

        If the name ends in ``.gro``, ``.rst7``, ``.pdb`` or ``.xml``, the present state is written in that
        format instead.
        """
        if Path(path).suffix.lower() not in STRUCTURE_FORMATS:
            return super().save(path)
        state = Snapshot(self.positions(wrap=True), self.box, self.velocities(), self.time, self.parameters)
        write_structure(Path(path), self._run.system, state)
