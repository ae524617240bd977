"""GROMACS's run parameters. docs/mdp.md says what becomes of each option."""

from .dynamics import NEEDS_THERMOSTAT, box_relaxation, run_options
from .file import Mdp, read_mdp
from .forces import force_settings

__all__ = ["NEEDS_THERMOSTAT", "Mdp", "box_relaxation", "force_settings", "read_mdp", "run_options"]
