"""GROMACS's run parameters. docs/mdp.md says what becomes of each option."""

from .dynamics import run_options
from .file import Mdp, read_mdp
from .forces import force_settings

__all__ = ["Mdp", "force_settings", "read_mdp", "run_options"]
