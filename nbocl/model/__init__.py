"""Particles, settings, boxes and results. No OpenCL. The names that every part needs are gathered here."""

from .arrays import Floats, Indices, as_floats, as_indices, as_numbers, as_positions, check_kind, frozen
from .box import box_for, nearest_image, shortest_translation, volume
from .constants import BAR, BOLTZMANN, COULOMB
from .errors import BlowUpError, ClashError, DeviceError, Error, InputError, OutOfRangeError
from .groups import GroupEnergies, Groups
from .particles import Particles
from .result import TERMS, Result, summed, term_names
from .settings import Settings, coulomb_constant, ewald_alpha, lj_cutoff, longest_cutoff, uses_mesh, uses_pme
from .system import System
from .units import without_unit
