"""Nonbonded forces of molecular dynamics on any OpenCL device.

Units are nm, ps, kJ/mol, e and K throughout.
"""

from . import first_use as _first_use
from . import reference
from .calculators.distributed import DistributedNonbonded
from .calculators.domain import Domain
from .calculators.nonbonded import Nonbonded
from .calculators.potential import Potential
from .dynamics.measurement import Measurement
from .io.loaded import select_atoms
from .io.loading import load
from .io.openmm.system import from_openmm
from .model.errors import Error
from .model.groups import GroupEnergies, Groups
from .model.particles import Exceptions, Particles
from .model.result import Result, Series
from .model.settings import Settings
from .model.system import System
from .model.term import Term
from .opencl import driver_list as _driver_list
from .opencl import trust as _trust
from .workflows.free_energy.function import free_energy
from .workflows.free_energy.result import FreeEnergy
from .workflows.prepare.function import prepare
from .workflows.replicas import Replicas
from .workflows.rerun.function import rerun
from .workflows.run.function import run
from .workflows.simulation import Simulation

_driver_list.keep_driver_list()
_trust.checks.append(_first_use.check_device)

__all__ = [
    "DistributedNonbonded",
    "Domain",
    "Error",
    "Exceptions",
    "FreeEnergy",
    "GroupEnergies",
    "Groups",
    "Measurement",
    "Nonbonded",
    "Particles",
    "Potential",
    "Replicas",
    "Result",
    "Series",
    "Settings",
    "Simulation",
    "System",
    "Term",
    "free_energy",
    "from_openmm",
    "load",
    "prepare",
    "reference",
    "rerun",
    "run",
    "select_atoms",
]
