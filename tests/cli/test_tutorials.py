"""The tutorials' commands and Python run as they are written, with the steps cut down."""

from pathlib import Path

import mdtraj
import numpy as np
import pytest
from gromacs import gmx, needs_gromacs
from manual import STEPS, follow
from runs import log
from samples import DATA

pytestmark = pytest.mark.slow

SCORING = """\
continuation = yes
constraints = h-bonds
coulombtype = PME
ewald-rtol = 1e-6
fourierspacing = 0.08
vdw-modifier = none
DispCorr = EnerPres
"""


def test_a_protein_goes_from_a_bare_file_to_production(command):
    Path("data").symlink_to(DATA)
    printed, names = follow(command, "tutorial-protein.md", "Build the system", "Run it", "Look at it")
    assert printed.count("Restrained: ") == 1 and "Note:" not in printed
    assert log("equil.csv")[-1]["restraint"] > 0 and 0 < names["rmsd"][-1] < 0.1
    assert log("md.csv")[0]["volume"] == log("equil.csv")[-1]["volume"] and Path("residues.png").exists()


@needs_gromacs
def test_a_protein_goes_from_pdb2gmx_to_production_and_gromacs_gives_its_last_energy(command):
    Path("data").symlink_to(DATA)
    printed, _ = follow(command, "tutorial-protein.md", "With GROMACS's tools")
    assert printed.count("Restrained: 37 atoms") == 2 and "Note:" not in printed  # the heavy atoms
    assert log("npt.csv")[-1]["restraint"] > 0

    Path("score.mdp").write_text(SCORING)
    row = log("free.csv")[-1]
    command("run", "topol.top", "npt.chk", "-o", "free.xtc", "--resume", "--final", "end.pdb")
    # A PDB file rounds to 1e-4 nm, which scatters the sum of 36 bonds' energies by about 1%.
    # A gro file rounds to 1e-3 nm, which also adds k δ²/2 of about 0.03 kJ/mol to each.
    for name, rounding in (("free.gro", 0.2), ("end.pdb", 6e-2)):
        gmx(".", "grompp", "-f", "score.mdp", "-c", name, "-o", "score.tpr")  # any warning would stop it
        gmx(".", "mdrun", "-deffnm", "score", "-rerun", name, "-nb", "cpu", "-nt", "1")
        gmx(
            ".",
            "energy",
            "-f",
            "score.edr",
            "-o",
            "score.xvg",
            answer="Bond\nAngle\nCoulomb-14\nPotential\n\n",
        )
        _, *terms, potential = np.loadtxt("score.xvg", comments=["#", "@"])
        np.testing.assert_allclose(terms, [row["bond"], row["angle"], row["coulomb_14"]], rtol=rounding)
        assert potential == pytest.approx(row["potential"], rel=5e-4)  # nbocl's tolerance for PME
    columns = [
        [line[:20] for line in Path(name).read_text().splitlines()[2:-1]]
        for name in ("start.gro", "free.gro")
    ]
    assert columns[0] == columns[1]


@pytest.mark.exhaustive
def test_a_solvated_pdb_file_goes_to_production(command):
    Path("data").symlink_to(DATA)
    printed, _ = follow(command, "tutorial-protein.md", "Other files")
    assert printed.count("Restrained: 37 atoms") == 2 and "Note:" not in printed
    assert log("relax.csv")[0]["restraint"] == pytest.approx(0, abs=1e-3) == log("relax.csv")[-1]["restraint"]
    assert log("relax.csv")[STEPS // 2]["restraint"] > 0.01 and "HOH" not in Path("dry.pdb").read_text()


BILAYER = """\
[ defaults ]
1 2 no 1 1
[ atomtypes ]
B 6 72.0 0.0 A 0.47 3.5
[ moleculetype ]
POPC 1
[ atoms ]
1 B 1 POPC P  1 0
2 B 1 POPC C1 2 0
3 B 1 POPC C2 3 0
[ bonds ]
1 2 1 0.47 1250
2 3 1 0.47 1250
#ifdef POSRES
[ position_restraints ]
1 1 0 0 POSRES_FC_LIPID
#endif
[ moleculetype ]
W 1
[ atoms ]
1 B 1 W W 1 0
[ system ]
A toy bilayer
[ molecules ]
POPC 50
W 50
"""
STAGE = f"""\
define = -DPOSRES -DPOSRES_FC_LIPID=400.0
dt = 0.002
nsteps = {STEPS}
coulombtype = PME
tcoupl = v-rescale
tc-grps = MEMB SOLV
tau-t = 1.0 1.0
ref-t = 303.15 303.15
pcoupl = C-rescale
pcoupltype = semiisotropic
compressibility = 4.5e-5 4.5e-5
ref-p = 1.0 1.0
refcoord-scaling = com
"""


def write_bilayer():
    """Write a stand-in for a builder's files: 25 lipids of three beads in each leaflet, 0.52 nm apart."""
    grid = 0.52 * np.indices((5, 5)).reshape(2, -1).T
    leaflets = [("POPC", ["P", "C1", "C2"], heights) for heights in ([0.8, 1.3, 1.8], [3.3, 2.8, 2.3])]
    molecules = [
        (*kind, place) for kind in [*leaflets, ("W", ["W"], [0.3]), ("W", ["W"], [3.8])] for place in grid
    ]
    rows = []
    for number, (residue, names, heights, (x, y)) in enumerate(molecules, start=1):
        for name, z in zip(names, heights, strict=True):
            rows.append(f"{number:5d}{residue:<5}{name:>5}{len(rows) + 1:5d}{x:8.3f}{y:8.3f}{z:8.3f}")
    Path("membrane.gro").write_text("\n".join(["bilayer", str(len(rows)), *rows, "2.6 2.6 4.0", ""]))
    Path("topol.top").write_text(BILAYER)
    Path("stage2.mdp").write_text(STAGE)
    groups = {"MEMB": range(1, 151), "SOLV": range(151, 201)}
    Path("index.ndx").write_text(
        "".join(f"[ {name} ]\n{' '.join(map(str, atoms))}\n" for name, atoms in groups.items())
    )


def test_a_membrane_goes_to_production(command):
    write_bilayer()
    headings = "Run it", "Area per lipid and surface tension", "With a builder's own protocol"
    printed, names = follow(command, "tutorial-membrane.md", *headings)
    assert printed.count("Restrained: 50 atoms") == 3 and printed.count("semi-isotropic") == 4
    assert names["area"] == pytest.approx(0.52**2, rel=0.03) and np.isfinite(names["tension"])
    last = log("stretched.csv")[-1]
    assert last["box_x"] == last["box_y"] != pytest.approx(last["box_z"] * 2.6 / 4.0, rel=1e-6)


def test_a_water_is_solvated_and_two_ions_get_a_profile(command):
    pytest.importorskip("pymbar", reason="pymbar is not installed")
    Path("data").symlink_to(DATA)
    headings = "Solvation", "Check it", "A potential of mean force"
    printed, names = follow(command, "tutorial-free-energy.md", *headings, may_warn=True)  # of so few samples
    assert "20 decouple 3 atoms" in printed and f"Resuming at step {STEPS}" in printed
    assert names["result"]["delta_g"] < 0 and any(
        "independent" in text for text in names["result"]["warnings"]
    )
    assert "23 are umbrellas" in printed and Path("water.png").exists() and Path("ions.png").exists()
    ions = mdtraj.load_topology("data/peptide.pdb")
    assert [ions.residue(number).name for number in (820, 822)] == ["NA", "CL"]
