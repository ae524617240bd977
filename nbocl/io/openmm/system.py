"""Conversion of an OpenMM System to an nbocl System."""

import warnings
from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...model import System, as_floats, as_positions, frozen
from ...model.box import as_box
from ...model.errors import InputError, explains_shortage
from .bonded import STANDARD_FORCES, read_bonded, read_constraints
from .couplings import read_couplings
from .custom import CUSTOM_FORCES, holds_1_4_pairs
from .far_pairs import direct_pairs
from .functions import read_parameters
from .nonbonded import empty_nonbonded_force, read_nonbonded, unsupported_error
from .sites import read_sites
from .values import default_box, unitless

# Forces that do not affect the nonbonded energy. A force in none of these three lists is refused.
BONDED_FORCES = {
    *STANDARD_FORCES,
    *CUSTOM_FORCES,
    "AmoebaTorsionTorsionForce",
    "CMAPTorsionForce",
    "OrientationRestraintForce",
    "RGForce",
    "RMSDForce",
}
PAIR_CLASSES = ("NonbondedForce", "CustomNonbondedForce", "CustomBondForce")
IGNORED_FORCES = ("Barostat", "Thermostat", "CMMotionRemover")


@explains_shortage
def from_openmm(system: Any, positions: ArrayLike | None = None, topology: Any = None) -> System:
    """Convert an ``openmm.System`` to a :class:`System`, with the settings that its forces state.

    Args:
        system: The OpenMM System, which is not changed. If it has a force that affects the nonbonded result
            and that nbocl cannot compute, the error names that force.
        positions: N × 3 positions, in nm or with an OpenMM unit.
        topology: An OpenMM or mdtraj topology, which supplies the names of the atoms and residues.
    """
    import openmm

    if not isinstance(system, openmm.System):
        raise InputError(
            f"from_openmm needs an openmm.System, not a {type(system).__name__}; for files, use nbocl.load"
        )
    unplaced = read_system(system)
    for force in system.getForces() if unplaced.box is None else ():
        if _is_bonded(force) and force.usesPeriodicBoundaryConditions():
            warnings.warn(
                f"{force.getName()} is periodic, but the nonbonded forces are not, so nbocl takes no images "
                "in it; keep its atoms within half a box of each other, or make those periodic too",
                stacklevel=3,
            )
    unplaced = replace(unplaced, topology=as_mdtraj(topology, len(unplaced.masses)))
    return unplaced if positions is None else with_positions(unplaced, positions)


def read_system(system: Any) -> System:
    """Return an ``openmm.System`` as nbocl's, without positions or names."""
    main, customs, pair_forces, bonded = classify_forces(system)
    particles, settings = read_nonbonded(main, customs, pair_forces, default_box(system))
    masses = as_floats(list(map(unitless, map(system.getParticleMass, range(len(particles))))), "masses")
    periodic, constraints = main.usesPeriodicBoundaryConditions(), read_constraints(system)
    standard, terms = read_bonded(bonded, masses, constraints)
    with_parameters = [force for force in system.getForces() if hasattr(force, "getNumGlobalParameters")]
    read = System(
        particles=particles,
        settings=settings,
        positions=None,
        box=as_box(default_box(system)) if periodic else None,
        topology=None,
        masses=masses,
        velocities=None,
        _bonded=standard,
        constraints=constraints,
        _sites=read_sites(system),
        _terms=terms,
        _couplings=read_couplings(system, {}),
        _state_parameters=dict(ChainMap(*map(read_parameters, with_parameters))),
    )
    if periodic:
        particles._direct = direct_pairs(read, main, pair_forces)
    return read


def with_positions(system: System, positions: ArrayLike) -> System:
    """Return the system at these positions, in nm, with every site placed that nbocl knows how to place."""
    atoms = len(system.particles)
    placed = np.array(as_floats(as_positions(positions, atoms), "positions", (atoms, 3)))
    system._sites.place(placed, system.box)
    return replace(system, positions=frozen(placed))


def is_nonbonded(force: Any, system: Any) -> bool:
    """Say whether a force of this system is one from which nbocl takes its particles or its 1-4 pairs."""
    name = type(force).__name__
    return name in PAIR_CLASSES and (name != "CustomBondForce" or holds_1_4_pairs(force, system))


def classify_forces(system: Any) -> tuple[Any, list[Any], list[Any], list[Any]]:
    """Return the NonbondedForce, and lists of the custom nonbonded, custom 1-4 and bonded forces."""
    kinds: tuple[list[Any], ...] = [], [], [], []
    mains, customs, pair_forces, bonded = kinds
    for force in system.getForces():
        name = type(force).__name__
        if is_nonbonded(force, system):
            kinds[PAIR_CLASSES.index(name)].append(force)
        elif _is_bonded(force):
            bonded.append(force)
        elif not name.endswith(IGNORED_FORCES):
            raise unsupported_error(force)
    if len(mains) > 1 or not (mains or customs):
        raise InputError(
            f"the system has {len(mains)} forces of class NonbondedForce; nbocl needs exactly one"
        )
    main = mains[0] if mains else empty_nonbonded_force(customs[0])
    atoms, particles = system.getNumParticles(), main.getNumParticles()
    if particles != atoms:
        raise InputError(f"the system has {atoms} particles, but its nonbonded force {particles}")
    return main, customs, pair_forces, bonded


def _is_bonded(force: Any) -> bool:
    if type(force).__name__ == "CustomCVForce":
        variables = map(force.getCollectiveVariable, range(force.getNumCollectiveVariables()))
        return all(map(_is_bonded, variables))
    return type(force).__name__ in BONDED_FORCES


def as_mdtraj(topology: Any, atoms: int) -> Any:
    """Return OpenMM's or mdtraj's Topology of this many atoms as mdtraj's."""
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
