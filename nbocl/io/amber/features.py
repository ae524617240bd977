"""The features of Amber topologies that nbocl lacks, and the sections that change no energy."""

import re
import warnings
from pathlib import Path

from ...model.errors import InputError
from .prmtop import Prmtop

FIXED_CHARGES = "nbocl computes fixed point charges only"
# By how a section's name starts: the feature, and the remedy.
REFUSED = {
    "AMOEBA_": ("AMOEBA", FIXED_CHARGES),
    "POL_GAUSS_": ("polarizable Gaussian multipoles", FIXED_CHARGES),
    "LES_": ("locally enhanced sampling", "give the topology from before addles"),
    "PERT_": ("a perturbed state", "save each end state with saveAmberParm"),
    "CAP_INFO": ("a solvent cap", "solvate it in a box"),
    "LENNARD_JONES_D": ("C4 terms for single pairs of atoms", "give C4 by atom type, with add12_6_4"),
}
KNOWN = re.compile(
    r"C?TITLE|POINTERS|FORCE_FIELD_TYPE|CHARGE|MASS|SOLTY|HBCUT|IROTAT|JOIN_ARRAY|RADII|RADIUS_SET|SCREEN|IPOL"
    r"|POLARIZABILITY|DIPOLE_DAMP_FACTOR|ATOMIC_NUMBER|AMBER_ATOM_TYPE|TREE_CHAIN_CLASSIFICATION|BOX_DIMENSIONS"
    r"|SOLVENT_POINTERS|ATOMS_PER_MOLECULE|NUMBER_EXCLUDED_ATOMS|EXCLUDED_ATOMS_LIST|NONBONDED_PARM_INDEX"
    r"|ATOM_(NAME|TYPE_INDEX|ELEMENT|OCCUPANCY|BFACTOR|NUMBER|ALTLOC)|RESIDUE_\w+|SC(EE|NB)_SCALE_FACTOR"
    r"|(BOND|ANGLE|DIHEDRAL)(S_(INC|WITHOUT)_HYDROGEN|_FORCE_CONSTANT|_EQUIL_VALUE|_PERIODICITY|_PHASE)"
    r"|(LENNARD_JONES(_14)?|HBOND)_[ABC]COEF|(CHARMM_)?CMAP_\w+|CHARMM_(UREY_BRADLEY|IMPROPER|NUM_IMPR)\w*"
    r"|VIRTUAL_SITE_\w+"
)


def check_features(path: Path, prmtop: Prmtop) -> None:
    """Refuse a topology that uses what nbocl lacks, or that has parameters in an unknown section."""
    used: dict[str, tuple[str, str]] = {}
    for flag in prmtop.flags:
        used |= {f"%FLAG {flag}": REFUSED[start] for start in REFUSED if flag.startswith(start)}
    for count, start in (("IFPERT", "PERT_"), ("IFCAP", "CAP_INFO"), ("NPARM", "LES_")):
        if prmtop.counts[count] > 0:
            used[f"{count} in %FLAG POINTERS"] = REFUSED[start]
    if prmtop.integers("IPOL").any() if "IPOL" in prmtop else "POLARIZABILITY" in prmtop:
        used["%FLAG POLARIZABILITY"] = "induced dipoles", FIXED_CHARGES
    for place, (feature, remedy) in used.items():
        raise InputError(f"{path} uses {feature} ({place}), which nbocl lacks; {remedy}")
    unknown = [flag for flag in prmtop.flags if not KNOWN.fullmatch(flag)]
    # A term needs parameters, so a section of only names, counts or zeros cannot add one.
    for flag in filter(prmtop.has_reals, unknown):
        raise InputError(
            f"{path} has numbers in %FLAG {flag}, which nbocl does not know, and which may add to the "
            "energy; delete that section if it does not"
        )
    if unknown:
        warnings.warn(
            f"{path} has %FLAG {', '.join(unknown)}, which nbocl does not know; it holds no parameters",
            stacklevel=2,
        )
