"""Scores one frame with `gmx mdrun -rerun`, at the GROMACS options that stand for given settings."""

import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from nbocl.model.result import term_names

needs_gromacs = pytest.mark.skipif(shutil.which("gmx") is None, reason="GROMACS's gmx is not on PATH")

TERM_NAMES = {
    "LJ (SR)": "lj",
    "LJ-14": "lj_14",
    "Disper. corr.": "lj_tail",
    "Coulomb (SR)": "coulomb_short",
    "Coulomb-14": "coulomb_14",
    "Coul. recip.": "coulomb_reciprocal",
    "LJ recip.": "lj_reciprocal",
}


def rerun_terms(folder, topology, positions, box, settings):
    """Return GROMACS's energies under nbocl's names. Its files are written to the folder."""
    (folder / "run.mdp").write_text("".join(f"{key} = {value}\n" for key, value in options(settings).items()))
    (folder / "frame.g96").write_text(frame_text(positions, box))
    # The warnings concern dynamics: a net charge under PME, a plain cutoff, no pair-list buffer.
    gmx(
        folder, "grompp", "-f", "run.mdp", "-c", "frame.g96", "-p", topology, "-o", "run.tpr", "-maxwarn", "5"
    )
    gmx(folder, "mdrun", "-deffnm", "run", "-rerun", "frame.g96", "-nb", "cpu", "-notunepme", "-nt", "1")
    gmx(folder, "energy", "-f", "run.edr", "-o", "run.xvg", "-dp", answer="LJ\nCoul\nDisper\n\n")
    lines = (folder / "run.xvg").read_text().splitlines()
    names = [line.split('"')[1] for line in lines if line.startswith("@ s") and " legend " in line]
    energies = dict(zip(names, map(float, lines[-1].split()[1:]), strict=True))
    return {
        ours: energies.get(theirs, 0.0) for theirs, ours in TERM_NAMES.items() if ours in term_names(settings)
    }


def options(settings):
    chosen = {
        "continuation": "yes",
        "verlet-buffer-tolerance": -1,
        "rlist": max(settings.cutoff, settings.lj_cutoff or 0),
        "rcoulomb": settings.cutoff,
        "rvdw": settings.lj_cutoff or settings.cutoff,
        "vdwtype": "PME" if settings.lj_pme else "cut-off",
        "ewald-rtol-lj": 2 * settings.tolerance,
        "epsilon-r": settings.relative_permittivity,
        "coulombtype": {"cutoff": "cut-off"}.get(settings.coulomb, settings.coulomb),
        "epsilon-rf": settings.dielectric,
        "vdw-modifier": settings.lj_modifier,
        "rvdw-switch": settings.switch_distance or 0,
        "dispcorr": "EnerPres" if settings.tail_correction and not settings.lj_pme else "no",
    }
    if settings.coulomb == "pme":
        chosen["ewald-rtol"] = math.erfc(settings.ewald_alpha * settings.cutoff)
    if settings.pme_grid:
        chosen["pme-order"] = settings.pme_order
        chosen |= {f"fourier-n{axis}": points for axis, points in zip("xyz", settings.pme_grid, strict=True)}
    return chosen


def frame_text(positions, box):
    """Return a GROMOS-96 frame, the one text format of GROMACS that keeps more than single precision."""

    def line(numbers):
        return "".join(f"{number:15.9f}" for number in numbers)

    cell = [*np.diag(box), *np.asarray(box)[~np.eye(3, dtype=bool)]]
    blocks = {"TITLE": ["frame"], "POSITIONRED": map(line, positions), "BOX": [line(cell)]}
    return "".join("\n".join([name, *lines, "END\n"]) for name, lines in blocks.items())


def gmx(folder, *arguments, answer=""):
    done = subprocess.run(
        ["gmx", *arguments], cwd=folder, input=answer, capture_output=True, encoding="latin-1"
    )
    assert done.returncode == 0, done.stderr


def library_folder():
    """Return the folder of the installed GROMACS's force fields."""
    return Path(
        os.environ.get("GMXLIB") or Path(shutil.which("gmx")).resolve().parents[1] / "share/gromacs/top"
    )
