"""The bonded terms of an Amber topology, with those that chamber adds for CHARMM's force fields."""

import numpy as np
from numpy.typing import NDArray

from ...model.arrays import Floats, Indices
from ...model.bonded import Terms
from ..bonded_tables import backbone_map
from ..units import ANGLE_STIFFNESS, ANGSTROM, BOND_STIFFNESS, KCAL
from .prmtop import Prmtop

# For each list: the atoms of a term, and the counts of its terms with and without hydrogen and of its types.
LISTS = {
    "BONDS": (2, "NBONH", "NBONA", "NUMBND"),
    "ANGLES": (3, "NTHETH", "NTHETA", "NUMANG"),
    "DIHEDRALS": (4, "NPHIH", "NPHIA", "NPTRA"),
}


def listed_terms(prmtop: Prmtop, name: str) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """Return the atoms and the type of each term, those with hydrogen first, and which have a minus sign.

    On a torsion's third or fourth atom, the sign says that its ends are no 1-4 pair.
    """
    width, with_hydrogen, others, types = LISTS[name]
    atoms, kinds, signs = [], [], []
    for flag, count in ((f"{name}_INC_HYDROGEN", with_hydrogen), (f"{name}_WITHOUT_HYDROGEN", others)):
        rows = prmtop.integers(flag, prmtop.counts[count] * (width + 1)).reshape(-1, width + 1)
        # An atom is given by its offset in an array of x, y and z.
        atoms.append(prmtop.indices(flag, np.abs(rows[:, :-1]) // 3 + 1, prmtop.counts["NATOM"]))
        kinds.append(prmtop.indices(flag, rows[:, -1], prmtop.counts[types]))
        signs.append((rows[:, 2:-1] < 0).any(axis=1))
    return np.vstack(atoms), np.concatenate(kinds), np.concatenate(signs)


def read_bonds(prmtop: Prmtop) -> Terms:
    """Return the bonds, those to hydrogen first."""
    atoms, kinds, _ = listed_terms(prmtop, "BONDS")
    types = _types(prmtop, prmtop.counts["NUMBND"], "BOND_EQUIL_VALUE", "BOND_FORCE_CONSTANT")
    return Terms(atoms, types[kinds] * [ANGSTROM, BOND_STIFFNESS])


def read_angles(prmtop: Prmtop) -> Terms:
    """Return the angles."""
    atoms, kinds, _ = listed_terms(prmtop, "ANGLES")
    types = _types(prmtop, prmtop.counts["NUMANG"], "ANGLE_EQUIL_VALUE", "ANGLE_FORCE_CONSTANT")
    return Terms(atoms, types[kinds] * [1, ANGLE_STIFFNESS])


def read_torsions(prmtop: Prmtop) -> Terms:
    """Return the proper torsions and Amber's impropers, which have the same form."""
    atoms, kinds, _ = listed_terms(prmtop, "DIHEDRALS")
    flags = "DIHEDRAL_PERIODICITY", "DIHEDRAL_PHASE", "DIHEDRAL_FORCE_CONSTANT"
    types = _types(prmtop, prmtop.counts["NPTRA"], *flags)
    all_atoms, all_kinds = [atoms], [kinds]
    while (goes_on := types[kinds, 0] < 0).any():  # the next type is a further term of the same torsion
        atoms, kinds = atoms[goes_on], prmtop.indices(flags[0], kinds[goes_on] + 2, len(types))
        all_atoms.append(atoms)
        all_kinds.append(kinds)
    periodicity, phase, height = types[np.concatenate(all_kinds)].T
    for value in periodicity[np.abs(periodicity - periodicity.round()) > 1e-3][:1]:
        raise ValueError(f"a torsion has the periodicity {value:g}; nbocl needs a whole number")
    return Terms(np.vstack(all_atoms), np.column_stack([np.abs(periodicity.round()), phase, KCAL * height]))


def read_urey_bradley(prmtop: Prmtop) -> list[Terms]:
    """Return the springs between the ends of angles, if the file has any."""
    flag = "CHARMM_UREY_BRADLEY"
    if flag not in prmtop:
        return []
    count, kinds = prmtop.integers(f"{flag}_COUNT", 2)
    types = _types(prmtop, kinds, f"{flag}_EQUIL_VALUE", f"{flag}_FORCE_CONSTANT")
    return [_numbered_terms(prmtop, flag, count, 2, types * [ANGSTROM, BOND_STIFFNESS])]


def read_impropers(prmtop: Prmtop) -> list[Terms]:
    """Return the harmonic impropers, if the file has any."""
    if "CHARMM_IMPROPERS" not in prmtop:
        return []
    (count,) = prmtop.integers("CHARMM_NUM_IMPROPERS", 1)
    (kinds,) = prmtop.integers("CHARMM_NUM_IMPR_TYPES", 1)
    phase, stiffness = _types(prmtop, kinds, "CHARMM_IMPROPER_PHASE", "CHARMM_IMPROPER_FORCE_CONSTANT").T
    phase = np.where(np.abs(phase) > 2 * np.pi, np.radians(phase), phase)  # early ParmEd wrote degrees
    return [_numbered_terms(prmtop, "CHARMM_IMPROPERS", count, 4, np.column_stack([phase, KCAL * stiffness]))]


def read_cmap(prmtop: Prmtop) -> tuple[list[Terms], list[Floats]]:
    """Return the CMAP terms and their maps, if the file has any."""
    prefix = "CHARMM_CMAP" if "CHARMM_CMAP_COUNT" in prmtop else "CMAP"
    count, kinds = prmtop.integers(f"{prefix}_COUNT", 2) if f"{prefix}_COUNT" in prmtop else (0, 0)
    if not count:
        return [], []
    maps = [
        backbone_map(KCAL * prmtop.reals(f"{prefix}_PARAMETER_{number:02d}", size**2))
        for number, size in enumerate(prmtop.integers(f"{prefix}_RESOLUTION", kinds), start=1)
    ]
    atoms, rows = _numbered_terms(prmtop, f"{prefix}_INDEX", count, 5, np.arange(float(kinds))[:, None])
    return [Terms(atoms[:, [0, 1, 2, 3, 1, 2, 3, 4]], rows)], maps


def _types(prmtop: Prmtop, count: int, *flags: str) -> Floats:
    return np.column_stack([prmtop.reals(flag, count) for flag in flags])


def _numbered_terms(prmtop: Prmtop, flag: str, count: int, width: int, types: Floats) -> Terms:
    """Return the terms of a list in which the atoms count from 1."""
    rows = prmtop.integers(flag, count * (width + 1)).reshape(-1, width + 1)
    atoms = prmtop.indices(flag, np.abs(rows[:, :-1]), prmtop.counts["NATOM"])
    return Terms(atoms, types[prmtop.indices(flag, rows[:, -1], len(types))])
