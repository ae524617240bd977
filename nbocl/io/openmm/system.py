"""An nbocl System out of an OpenMM System. OpenMM supplies parameters only; it computes nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...model.arrays import as_floats, as_positions, frozen
from ...model.box import as_box
from ...model.errors import InputError
from ...model.system import System
from ...opencl.devices import restore_driver_list
from .bonded import STANDARD_FORCES, read_bonded, read_constraints, read_sites
from .nonbonded import acts_between_pairs, read_nonbonded, read_settings, refusal, uncharged_like
from .values import bare, in_md_units

# Forces that leave the nonbonded energy alone. Any force that is neither here nor a coupling is refused.
BONDED_FORCES = {
    *STANDARD_FORCES,
    "AmoebaTorsionTorsionForce",
    "CMAPTorsionForce",
    "CustomAngleForce",
    "CustomBondForce",
    "CustomCentroidBondForce",
    "CustomCompoundBondForce",
    "CustomExternalForce",
    "CustomTorsionForce",
    "OrientationRestraintForce",
    "RGForce",
    "RMSDForce",
}
PAIR_CLASSES = ("NonbondedForce", "CustomNonbondedForce", "CustomBondForce")
COUPLINGS = ("Barostat", "Thermostat", "CMMotionRemover")


def from_openmm(system: Any, positions: ArrayLike | None = None, topology: Any = None) -> System:
    """Return the nbocl System that an ``openmm.System`` describes, with the settings that its forces state.

    Args:
        system: Left unchanged. A force that would change the nonbonded answer, and that nbocl cannot
            compute, is refused by name.
        positions: N × 3, in nm or with an OpenMM unit.
        topology: OpenMM's or mdtraj's.
    """
    import openmm

    restore_driver_list()
    if not isinstance(system, openmm.System):
        raise InputError(
            f"from_openmm needs an openmm.System, not a {type(system).__name__}; for files, use nbocl.load"
        )
    atoms = system.getNumParticles()
    main, customs, pair_forces, bonded = sort_forces(system)
    particles, carriers = read_nonbonded(main, customs, pair_forces)
    masses = as_floats([bare(system.getParticleMass(index)) for index in range(atoms)], "masses")
    periodic = main.usesPeriodicBoundaryConditions()
    unplaced = System(
        particles=particles,
        settings=read_settings(main, carriers),
        positions=None,
        box=as_box([bare(vector) for vector in system.getDefaultPeriodicBoxVectors()]) if periodic else None,
        topology=_as_mdtraj(topology, atoms),
        masses=masses,
        velocities=None,
        _bonded=read_bonded(bonded, atoms),
        _constraints=read_constraints(system),
        _sites=read_sites(system),
    )
    return unplaced if positions is None else with_positions(unplaced, in_md_units(positions))


def with_positions(system: System, positions: ArrayLike) -> System:
    """Return the system at these positions, in nm, with every site placed that nbocl knows how to place."""
    atoms = len(system.particles)
    placed = np.array(as_floats(as_positions(positions, atoms), "positions", (atoms, 3)))
    system._sites.place(placed, system.box)
    return replace(system, positions=frozen(placed))


def is_nonbonded(force: Any) -> bool:
    """Say whether a force is of a kind from which nbocl takes its particles or its 1-4 pairs."""
    name = type(force).__name__
    return name in PAIR_CLASSES and (name != "CustomBondForce" or acts_between_pairs(force))


def sort_forces(system: Any) -> tuple[Any, list[Any], list[Any], list[Any]]:
    """Return the NonbondedForce, the custom nonbonded forces, the forces on listed pairs and the bonded."""
    kinds: tuple[list[Any], ...] = [], [], [], []
    mains, customs, pair_forces, bonded = kinds
    for force in system.getForces():
        name = type(force).__name__
        if is_nonbonded(force):
            kinds[PAIR_CLASSES.index(name)].append(force)
        elif _is_bonded(force):
            bonded.append(force)
        elif not name.endswith(COUPLINGS):
            raise refusal(force)
    if len(mains) > 1 or not (mains or customs):
        raise InputError(
            f"the system has {len(mains)} forces of class NonbondedForce; nbocl needs exactly one"
        )
    main, atoms = mains[0] if mains else uncharged_like(customs[0]), system.getNumParticles()
    if main.getNumParticles() != atoms:
        raise InputError(
            f"the system has {atoms} particles, but its nonbonded force {main.getNumParticles()}"
        )
    return main, customs, pair_forces, bonded


def _is_bonded(force: Any) -> bool:
    if type(force).__name__ == "CustomCVForce":
        return all(
            map(_is_bonded, map(force.getCollectiveVariable, range(force.getNumCollectiveVariables())))
        )
    return type(force).__name__ in BONDED_FORCES


def _as_mdtraj(topology: Any, atoms: int) -> Any:
    if topology is None:
        return None
    import mdtraj
    from openmm import app

    if isinstance(topology, app.Topology):
        topology = mdtraj.Topology.from_openmm(topology)
    if not isinstance(topology, mdtraj.Topology):
        raise InputError(f"topology must be OpenMM's or mdtraj's Topology, not a {type(topology).__name__}")
    if topology.n_atoms != atoms:
        raise InputError(f"the topology has {topology.n_atoms} atoms but the system has {atoms}")
    return topology
