"""A small psf and its parameters, on the five atoms of ``samples.CHAIN``."""

CHARGES = [0.3, -0.2, 0.1, -0.4, 0.2]
TYPES = ["CA", "CB", "CB", "CB", "CC"]
WELLS = {"CA": (0.5, 1.9, 0.2, 1.7), "CB": (0.1, 2.0, 0.05, 1.6), "CC": (0.3, 1.4, 0.3, 1.4)}
SECTIONS = {
    "ATOMS": "MASS 1 CA 12.011\nMASS 2 CB 12.011\nMASS 3 CC 12.011",
    "BONDS": "CA CB 200 1.5\nCB CB 200 1.5\nCB CC 300 1.1",
    "ANGLES": "CA CB CB 50 110\nCB CB CB 50 110\nCB CB CC 50 110",
    "DIHEDRALS": "X CB CB X 0.1 3 0",
    "IMPROPER": "",
}


def write_psf(path, atoms=None, flags="PSF", tail="", **terms):
    """Write a psf. An atom has a segment, a residue's id and name, a name, a type, a charge and a mass."""
    atoms = atoms or [f"A 1 MOL C{index} {TYPES[index]} {CHARGES[index]} 12.011 0" for index in range(5)]
    chained = {"NBOND": 2, "NTHETA": 3, "NPHI": 4}
    lists = {
        name: [range(first, first + size) for first in range(1, 7 - size)] for name, size in chained.items()
    }
    lines = [flags, "", "       1 !NTITLE", "* sample", "", f"{len(atoms):8d} !NATOM"]
    lines += [f"{number:8d} {atom}" for number, atom in enumerate(atoms, start=1)]
    for name, rows in (lists | {"NIMPHI": []} | terms).items():
        lines += ["", f"{len(rows):8d} !{name}", *("".join(f"{atom:8d}" for atom in row) for row in rows)]
    path.write_text("\n".join([*lines, "", tail, ""]))
    return path


def parameter_text(options="nbxmod 5 e14fac 1.0", nonbonded="", tail="", **sections):
    """Return a parameter file. ``nonbonded`` has more lines of that section, and ``tail`` more sections."""
    wells = [
        f"{name} 0 -{one} {size} 0 -{other} {size14}" for name, (one, size, other, size14) in WELLS.items()
    ]
    parts = [f"{name}\n{lines}" for name, lines in (SECTIONS | sections).items()]
    return "\n".join(["* sample", "*", *parts, f"NONBONDED {options}", *wells, nonbonded, tail, "END", ""])
