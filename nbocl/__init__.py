"""Nonbonded forces of molecular dynamics on any OpenCL device.

Units are nm, ps, kJ/mol, e and K throughout.
"""

from . import reference
from .model.errors import Error
from .model.particles import Exceptions, Particles
from .model.result import Result
from .model.settings import Settings

__all__ = [
    "Error",
    "Exceptions",
    "Particles",
    "Result",
    "Settings",
    "reference",
]
