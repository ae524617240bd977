"""Small Amber topologies, written from the format's description."""

import numpy as np

CHARGES = [0.3, -0.2, 0.1, -0.4, 0.2]
LISTS = ("BONDS", "ANGLES", "DIHEDRALS")


def write_prmtop(path, atoms, bonds=(), angles=(), torsions=(), exclusions=None, residues=None, **sections):
    """Write a prmtop with one Lennard-Jones type, which has A = 9e5 and B = 600. Atoms count from 0.

    Args:
        atoms: Each has a name, an atomic number, a mass and a charge.
        bonds: Each has its atoms, then k and r₀. Those to an atomic number of 1 go in the first list.
        angles: Each has its atoms, then k and θ₀ in degrees.
        torsions: Each has its atoms, with Amber's signs, then k, the periodicity and the phase.
        exclusions: By default the ends of every term.
        residues: Each has its name and its first atom.
        sections: Further flags, or other values for these; and any of the counts in POINTERS.
    """
    names, numbers, masses, charges = map(list, zip(*atoms, strict=True))
    labels, starts = zip(*residues or [("MOL", 0)], strict=True)
    lists, sizes, ends = {}, [], set()
    for name, terms, width in zip(LISTS, (bonds, angles, torsions), (2, 3, 4), strict=True):
        ends |= {tuple(sorted((term[0], abs(term[width - 1])))) for term in terms}
        for ending, wanted in (("INC", True), ("WITHOUT", False)):
            rows = [
                [*(3 * atom for atom in term[:width]), kind]
                for kind, term in enumerate(terms, start=1)
                if any(numbers[abs(atom)] == 1 for atom in term[:width]) == wanted
            ]
            lists[f"{name}_{ending}_HYDROGEN"] = [number for row in rows for number in row]
            sizes.append(len(rows))
    pairs = sorted(ends if exclusions is None else exclusions)
    partners = [[other + 1 for one, other in pairs if one == atom] or [0] for atom in range(len(atoms))]
    counts = {name: sections.pop(name, 0) for name in ("NPARM", "IFPERT", "IFBOX", "IFCAP")}
    pointers = [len(atoms), 1, *sizes, 0, counts["NPARM"], sum(map(len, partners)), len(labels), *sizes[1::2]]
    pointers += [len(bonds), len(angles), len(torsions), 1, 0, counts["IFPERT"], *[0] * 6]
    flags = {
        "POINTERS": [*pointers, counts["IFBOX"], len(atoms), counts["IFCAP"], 0],
        "ATOM_NAME": names,
        "CHARGE": [18.2223 * charge for charge in charges],
        "ATOMIC_NUMBER": numbers,
        "MASS": list(map(float, masses)),
        "ATOM_TYPE_INDEX": [1] * len(atoms),
        "NUMBER_EXCLUDED_ATOMS": list(map(len, partners)),
        "NONBONDED_PARM_INDEX": [1],
        "RESIDUE_LABEL": list(labels),
        "RESIDUE_POINTER": [start + 1 for start in starts],
        "BOND_FORCE_CONSTANT": [float(term[2]) for term in bonds],
        "BOND_EQUIL_VALUE": [float(term[3]) for term in bonds],
        "ANGLE_FORCE_CONSTANT": [float(term[3]) for term in angles],
        "ANGLE_EQUIL_VALUE": [np.radians(term[4]) for term in angles],
        "DIHEDRAL_FORCE_CONSTANT": [float(term[4]) for term in torsions],
        "DIHEDRAL_PERIODICITY": [float(term[5]) for term in torsions],
        "DIHEDRAL_PHASE": [np.radians(term[6]) for term in torsions],
        "LENNARD_JONES_ACOEF": [9e5],
        "LENNARD_JONES_BCOEF": [600.0],
        **lists,
        "EXCLUDED_ATOMS_LIST": [partner for row in partners for partner in row],
        "AMBER_ATOM_TYPE": ["X"] * len(atoms),
    }
    lines = ["%VERSION  VERSION_STAMP = V0001.000"]
    for flag, values in (flags | sections).items():
        if values is None:
            continue
        kind = type(values[0]) if values else int
        count, layout, field = {int: (10, "I8", "8d"), str: (20, "a4", "4s")}.get(kind, (5, "E16.8", "16.8E"))
        fields = [format(value, field) for value in values] or [""]
        lines += [f"%FLAG {flag}", f"%FORMAT({count}{layout})"]
        lines += ["".join(fields[start : start + count]) for start in range(0, len(fields), count)]
    path.write_text("\n".join(lines) + "\n")
    return path


def chain(path, last=("C5", 6, 12.01), fourth=("C4", 6, 12.01), **changes):
    """Write the five atoms of ``samples.CHAIN``."""
    kinds = [("C1", 6, 12.01), ("C2", 6, 12.01), ("C3", 6, 12.01), fourth, last]
    terms = {
        "bonds": [(atom, atom + 1, 300, 1.4) for atom in range(4)],
        "angles": [(atom, atom + 1, atom + 2, 50, 110) for atom in range(3)],
        "torsions": [(0, 1, 2, 3, 0.5, 3, 0), (1, 2, 3, 4, 0.7, 2, 180)],
    }
    atoms = [(*kind, charge) for kind, charge in zip(kinds, CHARGES, strict=True)]
    return write_prmtop(path, atoms, **(terms | changes))
