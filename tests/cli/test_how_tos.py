"""The how-to pages' commands and programs run as they are written, with the steps cut down."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mdtraj
import pytest
from manual import STEPS, blocks, follow, shortened
from runs import log
from samples import CHAIN, DATA, bare_peptide, gromacs_top, write_gro, write_pdb

import nbocl

pytestmark = pytest.mark.slow

RESTRAINTS = "#ifdef POSRES\n[ position_restraints ]\n1 1 1000 1000 1000\n#endif\n"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(DATA)


def test_the_port_of_an_openmm_script_is_shorter_and_has_its_energy():
    (_, theirs), (_, ours), (_, kept) = blocks("how-to/from-openmm.md", "", "Keep your System")
    assert len(ours.splitlines()) <= len(theirs.splitlines())
    on_cpu = theirs.replace("integrator)", 'integrator, openmm.Platform.getPlatformByName("CPU"))')
    original, port = {}, {}
    exec(
        on_cpu.replace("minimizeEnergy()", "minimizeEnergy(maxIterations=5)").replace("(500)", "(100)"),
        original,
    )
    exec(ours, port)
    assert len(mdtraj.load("md.dcd", top="run.pdb")) == 1 and len(mdtraj.load("run.dcd", top="run.pdb")) == 6

    context = original["simulation"].context
    context.setPeriodicBoxVectors(*port["system"].box)
    context.setPositions(port["system"].positions)
    expected = context.getState(energy=True).getPotentialEnergy()._value
    with nbocl.Potential(port["system"].with_terms(port["spring"])) as potential:
        found = potential.compute(port["system"].positions, port["system"].box)
    assert found.terms["spring"] > 20 and found.energy == pytest.approx(expected, abs=2)  # PME's grids differ

    exec(kept, original)
    rows = log("ported.csv")
    assert rows[0]["CustomBondForce"] > 0 and rows[-1]["volume"] != rows[0]["volume"]


def test_gromacs_stages_run_from_their_mdp_files(command):
    Path("topol.top").write_text(gromacs_top(molecule=RESTRAINTS))
    write_gro(Path("conf.gro"), CHAIN)
    coupled = f"nsteps = {STEPS}\ntcoupl = v-rescale\ntc-grps = System\ntau-t = 0.1\nref-t = 300\n"
    pressure = "pcoupl = C-rescale\nref-p = 1\ncompressibility = 4.5e-5\nrefcoord-scaling = com\n"
    stages = {
        "em": "integrator = steep\nnsteps = 50\n",
        "nvt": coupled + "define = -DPOSRES\ngen-vel = yes\n",
    }
    stages |= {"npt": coupled + pressure + "define = -DPOSRES\n", "md": coupled + pressure}
    for name, text in stages.items():
        Path(name + ".mdp").write_text(text + "nstenergy = 5\n")
    printed, _ = follow(command, "how-to/from-gromacs.md", "")
    assert printed.count("Restrained: 1 atom") == 2 and "7 rows" in printed and Path("md.gro").exists()


def test_a_slurm_job_submits_itself_until_the_run_has_ended(command):
    write_pdb(Path("protein.pdb"), bare_peptide())
    follow(command, "prepare.md", "")
    ((_, script),) = blocks("how-to/slurm.md", "")
    Path("job.sh").write_text(shortened(script).replace("23.5", '"$HOURS"'))
    Path("sbatch").write_text('#!/bin/sh\necho "$@" >> submitted\nHOURS=1 exec sh "$@"\n')
    Path("sbatch").chmod(0o755)
    path = os.pathsep.join([os.getcwd(), str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", "job.sh"], env=os.environ | {"HOURS": "1e-9", "PATH": path}, check=True)
    assert Path("submitted").read_text() == "job.sh\n" and log("md.csv")[-1]["step"] == STEPS
    assert "density" in follow(command, "how-to/slurm.md", "Watch it")[0]


ACETAMIDE = {
    "C1": (0.0, 0.0, 0.0),
    "C2": (1.51, 0.0, 0.0),
    "O1": (2.15, 1.05, 0.0),
    "N1": (2.09, -1.23, 0.1),
    "H1": (-0.36, 1.03, 0.0),
    "H2": (-0.38, -0.51, 0.89),
    "H3": (-0.38, -0.51, -0.89),
    "H4": (3.10, -1.29, 0.0),
    "H5": (1.54, -2.07, 0.0),
}


@pytest.mark.skipif(not shutil.which("antechamber"), reason="needs AmberTools")
def test_a_ligand_gets_parameters_and_keeps_its_energy(command):
    write_pdb(Path("protein.pdb"), bare_peptide())
    atoms = enumerate(ACETAMIDE.items(), 1)
    lines = [
        f"HETATM{n:5}  {name:3} MOL A   1    {x:8.3f}{y:8.3f}{z:8.3f}\n" for n, (name, (x, y, z)) in atoms
    ]
    Path("ligand.pdb").write_text("".join(lines))
    page = "how-to/ligands.md"
    follow(command, page, "Make the parameters")
    ((_, program),) = blocks(page, "Turn them into a force-field file")
    subprocess.run([Path(shutil.which("antechamber")).with_name("python"), "-c", program], check=True)
    follow(command, page, "Prepare the complex")
    amber, converted = (Path(name).read_text().split(",")[-2] for name in ("amber.csv", "converted.csv"))
    assert float(converted) == pytest.approx(float(amber), abs=0.01)
    assert len(nbocl.load("system.xml", "system.pdb").topology.select("resname LIG")) == len(ACETAMIDE)
