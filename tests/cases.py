"""The public reference cases, which are kept outside the repository. Their tests skip without them."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import nbocl

ROOT = Path(os.environ.get("NBOCL_CASES") or Path(__file__).resolve().parents[2] / "shared" / "cases")

_PERIODIC = ("pme_tight", "pme_default", "reaction_field")
_RELAXED = ("pme_tight_relaxed", "pme_default_relaxed")
_RUNS = {
    "amber-ala2-tip3p": (*_PERIODIC, "pme_switch"),
    "amber-ala2-vacuum": ("no_cutoff", "cutoff_nonperiodic"),
    "amber-ff14ipq-nbfix": _PERIODIC,
    "amber-mg-1264-charged": _PERIODIC,
    "amber-tz2-truncoct": _PERIODIC,
    "charmm-ala3-nbfix": _PERIODIC + _RELAXED,
    "dhfr": _PERIODIC,
    "gromacs-opls-ionic-liquid": _PERIODIC,
    "gromacs-tip4pew-dodecahedron": _PERIODIC + _RELAXED,
}
MOLECULAR = tuple(_RUNS)
RUNS = tuple((case, name) for case, names in _RUNS.items() for name in names)


@dataclass(frozen=True)
class Run:
    """One stored calculation. `settings` has the stored alpha, grid and order; `forces` may be None."""

    system: nbocl.System
    settings: nbocl.Settings
    positions: np.ndarray
    box: np.ndarray | None
    energy: float
    total_energy: float
    forces: np.ndarray | None

    def force_error(self, forces):
        """Return the relative RMS error over real atoms, with the sites' forces passed on."""
        real = self.system.masses > 0
        passed = self.system.pass_site_forces(forces, self.positions, self.box)
        return np.linalg.norm((passed - self.forces)[real]) / np.linalg.norm(self.forces[real].astype(float))


def folder(case):
    if not (ROOT / case).is_dir():
        pytest.skip(f"the reference case {case} is not in {ROOT}; set NBOCL_CASES to the folder of cases")
    return ROOT / case


@functools.cache
def expected(case):
    return json.loads((folder(case) / "expected.json").read_text())


def files(case):
    return [folder(case) / name for name in expected(case)["files"]]


@functools.cache
def system(case):
    stored = expected(case)
    box = stored["box"] if stored["loader"] == "charmm" else None  # CHARMM's files hold none
    return nbocl.load(*files(case), forcefield=stored.get("force_field"), box=box)


def run(case, name):
    loaded, stored = system(case), expected(case)["runs"][name]
    positions = np.load(folder(case) / stored["positions_file"]) if "positions_file" in stored else None
    return Run(
        system=loaded,
        settings=_settings(stored["settings"]),
        positions=loaded.positions if positions is None else loaded.place_sites(positions, loaded.box),
        box=loaded.box,
        energy=stored["nonbonded_energy"],
        total_energy=stored["total_potential_energy"],
        forces=np.load(folder(case) / stored["forces_file"]) if "forces_file" in stored else None,
    )


def _settings(stored):
    switch = stored.get("switch_distance")
    return nbocl.Settings(
        cutoff=stored.get("cutoff"),
        coulomb="reaction-field" if stored["method"].startswith("Cutoff") else "pme",
        tolerance=stored.get("ewald_tolerance", 5e-4),
        ewald_alpha=stored.get("pme_alpha"),
        pme_grid=stored.get("pme_grid"),
        pme_order=stored.get("pme_order"),
        dielectric=stored.get("reaction_field_dielectric", 78.3),
        lj_modifier="none" if switch is None else "potential-switch",
        switch_distance=switch,
        tail_correction=stored.get("dispersion_correction", False),
    )
