"""Virtual sites of every kind, on the five atoms of ``samples.CHAIN``."""

import numpy as np
import openmm
from samples import CHAIN, write_gro
from scipy.spatial.transform import Rotation

from nbocl.model.site_kinds import centre_sites, gromacs_sites
from nbocl.model.sites import Sites

CHAIN_MASSES = np.array([12.0, 14, 16, 19, 32])
TURN = Rotation.from_rotvec([0.3, -0.5, 0.9]).as_matrix()
FRAME = [0.5, 0.3, 0.1, 0.1], [-1, 0.6, 0.5, -0.1], [0.2, -1, 0.3, 0.5]
OPENMM_SITES = {
    "two": [openmm.TwoParticleAverageSite(1, 2, 0.25, 0.75)],
    "three": [openmm.ThreeParticleAverageSite(3, 0, 2, 1.4, -0.7, 0.3)],
    "weights that do not sum to 1": [openmm.TwoParticleAverageSite(1, 2, 0.25, 0.85)],
    "out of plane": [openmm.OutOfPlaneSite(2, 1, 4, 0.3, -0.2, 3.0)],
    "local coordinates": [openmm.LocalCoordinatesSite([3, 0, 1, 4], *FRAME, [0.05, -0.08, 0.11])],
    "symmetry": [openmm.SymmetrySite(2, *TURN, [0.9, 0.2, -0.3], False)],
    "fractional symmetry": [openmm.SymmetrySite(2, *np.diag([-1.0, 1, -1]), [0.75, 0.1, 0.5], True)],
    "on sites that come later": [
        openmm.LocalCoordinatesSite([6, 0, 7, 4], *FRAME, [0.05, -0.08, 0.11]),
        openmm.OutOfPlaneSite(2, 7, 4, 0.3, -0.2, 3.0),
        openmm.TwoParticleAverageSite(0, 3, 0.6, 0.4),
    ],
}


def gromacs_kinds():
    """Return a topology's lines for a site of each of GROMACS's kinds, and the same sites as nbocl's."""
    lines, parts = [], []
    for kind, function, parents, parameters in (
        ("1", 1, [3], []),
        ("2", 1, [0, 2], [0.3]),
        ("2fd", 2, [4, 3], [-0.12]),
        ("3", 1, [1, 0, 4], [0.7, -0.4]),
        ("3fd", 2, [2, 1, 3], [0.4, -0.1]),
        ("3fad", 3, [0, 1, 2], [115, 0.1]),
        ("3fad", 3, [4, 3, 2], [-60, 0.09]),
        ("3out", 4, [3, 2, 4], [-0.4, -0.3, 4.5]),
        ("3out", 4, [0, 6, 4], [0.2, 0.3, -2.5]),  # on the site of kind 2
        ("4fd", 1, [2, 0, 3, 4], [0.3, 0.25, -0.11]),
        ("4fdn", 2, [2, 1, 3, 4], [0.9, 1.1, 0.13]),
    ):
        site = 5 + len(parts)
        numbers = [site + 1, *np.add(parents, 1), function, *parameters]
        lines += [f"[ virtual_sites{len(parents)} ]", " ".join(map(str, numbers))]
        parts.append(gromacs_sites(kind, [site], [parents], [parameters]))
    for text, parents, weights in (
        ("1 1 2 4", [0, 1, 3], [1, 1, 1]),
        ("2 1 2 3 4 5", [0, 1, 2, 3, 4], CHAIN_MASSES),
        ("3 5 2.5 1 0.5", [4, 0], [2.5, 0.5]),
    ):
        site = 5 + len(parts)
        lines += ["[ virtual_sitesn ]", f"{site + 1} {text}"]
        parts.append(centre_sites([site], [parents], [weights]))
    return lines, Sites.joined(parts)


def write_lone_pair_files(folder):
    """Write CHARMM files of the chain with a colinear, a relative and a bisector lone pair, as CGenFF has."""

    def section(title, rows):
        return "\n".join(
            [f"{len(rows):8d} {title}", *("".join(f"{atom:8d}" for atom in row) for row in rows), ""]
        )

    names = ["C1", "C2", "C3", "C4", "C5", "LP1", "LP2", "LP3"]
    charges = [-0.2, 0.15, 0.1, 0.1, 0.1, 0.05, -0.15, -0.15]
    atoms = [
        f"{number:8d} LIG  1    LIG  {name:4} {kind:4} {charge:10.6f} {mass:13.4f}           0"
        for number, name, charge in zip(range(1, 9), names, charges, strict=True)
        for kind, mass in [("LPH", 0) if name.startswith("LP") else ("CT", 12.011)]
    ]
    sections = [
        "PSF\n\n       1 !NTITLE\n REMARKS lone pairs\n",
        "\n".join(["       8 !NATOM", *atoms, ""]),
        section("!NBOND: bonds", [(atom, atom + 1) for atom in range(1, 5)]),
        section("!NTHETA: angles", [range(atom, atom + 3) for atom in range(1, 4)]),
        section("!NPHI: dihedrals", [range(atom, atom + 4) for atom in range(1, 3)]),
        *(
            section(title, []) + "\n"
            for title in ("!NIMPHI: impropers", "!NDON: donors", "!NACC: acceptors", "!NNB")
        ),
        "       1       0 !NGRP NST2\n       0       0       0\n",
        """\
       3      11 !NUMLP NUMLPH
       2       1   F   1.64000       0.00000       0.00000
       3       4   F  0.300000       110.000       60.0000
       3       8   F -0.350000       120.000       90.0000
       6       1       2       7       5       4       3       8
       3       2       4
""",
    ]
    (folder / "ligand.psf").write_text("\n".join(sections) + "\n")
    (folder / "ligand.prm").write_text("""\
* lone pairs
*

ATOMS
MASS -1 CT 12.011
MASS -1 LPH 0.0

BONDS
CT CT 222.5 1.53

ANGLES
CT CT CT 58.35 113.6

DIHEDRALS
CT CT CT CT 0.15 3 0.0

NONBONDED nbxmod 5 e14fac 1.0
CT 0.0 -0.056 2.01
LPH 0.0 0.0 0.0

END
""")
    coordinates = write_gro(folder / "ligand.gro", np.vstack([CHAIN, np.zeros((3, 3))]), "4 4 4")
    return folder / "ligand.psf", folder / "ligand.prm", coordinates
