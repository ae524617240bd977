"""Real topologies give GROMACS's terms and degrees of freedom: a public corpus, and what pdb2gmx makes."""

import json
from pathlib import Path

import cases
import numpy as np
import pytest
from gromacs import library_folder, needs_gromacs
from grompp import by_gromacs, degrees_of_freedom, gmx, on_host, renamed, settings_at

import nbocl

STORED = cases.ROOT / "gromacs-corpus" / "terms.json"
CORPUS = json.loads(STORED.read_text())["cases"] if STORED.exists() else {"absent": None}
LARGE = ("Octane", "argon5832", "martini-bilayer")
AMBER = ["amber" + name for name in ("03", "14sb", "19sb", "94", "96", "99", "99sb", "99sb-ildn", "GS")]
GROMOS = ["gromos" + name for name in ("43a1", "43a2", "45a3", "53a5", "53a6", "54a7")]
FORCE_FIELDS = [*AMBER, "charmm27", *GROMOS, "oplsaa"]
BUILDS = [(name, "none") for name in FORCE_FIELDS]
BUILDS += [(name, "hydrogens") for name in ("amber99sb-ildn", "charmm27", "gromos54a7", "oplsaa")]
IN_EVERY_RUN = [("amber19sb", "none"), ("gromos54a7", "none"), ("charmm27", "hydrogens")]
CUTOFF = 0.9


def assert_same_terms(found, expected):
    """GROMACS sums in single precision, and so is off by a share of the magnitudes that it adds up."""
    allowed = 6e-5 * sum(map(abs, expected.values())) + 0.02
    names = found | expected
    assert {name: found.get(name, 0) for name in names} == pytest.approx(
        {name: expected.get(name, 0) for name in names}, abs=allowed
    )
    for name in expected.keys() - {"lj", "coulomb_short"}:  # the short sums are far more exact
        assert found.get(name, 0) == pytest.approx(expected[name], rel=2e-4, abs=0.02), name


def load_case(name):
    folder, stored = cases.folder("gromacs-corpus"), CORPUS[name]
    system = nbocl.load(folder / name, folder / stored["coordinates"], include_dir=library_folder())
    expected = {term: energy for term, energy in stored["terms"].items() if term not in ("dof", "total")}
    return system, stored["cutoff"], renamed(expected), stored["terms"]["dof"]


@needs_gromacs
@pytest.mark.parametrize("name", [name for name in CORPUS if not any(part in name for part in LARGE)])
def test_a_topology_of_the_corpus_is_read_as_gromacs_reads_it(name):
    system, cutoff, expected, freedom = load_case(name)
    assert_same_terms(on_host(system, cutoff).terms, expected)
    assert degrees_of_freedom(system) == freedom


@needs_gromacs
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", CORPUS)
def test_a_topology_of_the_corpus_has_gromacs_terms_on_the_device(name):
    system, cutoff, expected, freedom = load_case(name)
    with nbocl.Potential(system, settings_at(cutoff)) as potential:
        assert_same_terms(renamed(potential.compute(system.positions, system.box).terms), expected)
    assert degrees_of_freedom(system) == freedom


def solvated_peptide(folder, force_field, sites):
    """Build the project's peptide in water, and return it with GROMACS's result."""
    lines = (Path(__file__).parents[2] / "data" / "peptide.pdb").read_text().splitlines()
    # Force fields name the caps in different ways, so the cap's nitrogen becomes the second oxygen.
    oxygen = [line[:12] + " OXT ASP A   6" + line[26:66] for line in lines if line[12:20] == " N   NME"]
    chain = [line for line in lines if line.startswith("ATOM") and line[17:20] not in ("ACE", "NME", "HOH")]
    (folder / "peptide.pdb").write_text("\n".join(chain + oxygen) + "\n")
    water = "spc" if force_field in GROMOS else "tip3p"
    gmx(folder, "pdb2gmx", "-f", "peptide.pdb", "-ff", force_field, "-water", water, "-ignh", "-vsite", sites)
    gmx(folder, "editconf", "-f", "conf.gro", "-o", "boxed.gro", "-box", 2.6)
    gmx(folder, "solvate", "-cp", "boxed.gro", "-p", "topol.top", "-o", "conf.gro")
    constraints = "h-bonds" if sites == "none" else "all-bonds"
    expected = by_gromacs(folder, CUTOFF, constraints=constraints)
    files = folder / "topol.top", folder / "conf.gro"
    return nbocl.load(*files, include_dir=library_folder(), constraints=constraints), expected


def assert_same_forces(system, found, expected):
    real = system.masses > 0
    # Single precision, and a few pairs at the cutoff, where the force of a shifted potential jumps.
    assert np.abs(found - expected)[real].max() < 0.3 + 1e-4 * np.abs(expected).max()


@needs_gromacs
@pytest.mark.parametrize(("force_field", "sites"), IN_EVERY_RUN)
def test_what_pdb2gmx_makes_is_read_as_gromacs_reads_it(tmp_path, force_field, sites):
    system, expected = solvated_peptide(tmp_path, force_field, sites)
    found = on_host(system, CUTOFF)
    assert_same_terms(found.terms, expected.terms)
    assert_same_forces(system, found.forces, expected.forces)
    assert found.degrees_of_freedom == expected.degrees_of_freedom


@needs_gromacs
@pytest.mark.exhaustive
@pytest.mark.parametrize(("force_field", "sites"), BUILDS)
def test_what_pdb2gmx_makes_has_gromacs_forces_on_the_device_and_runs(tmp_path, force_field, sites):
    system, expected = solvated_peptide(tmp_path, force_field, sites)
    with nbocl.Potential(system, settings_at(CUTOFF)) as potential:
        result = potential.compute(system.positions, system.box)
    assert_same_terms(renamed(result.terms), expected.terms)
    assert_same_forces(system, result.forces, expected.forces)

    dt = 0.002 if sites == "none" else 0.004
    with nbocl.Simulation(system, settings_at(CUTOFF), dt=dt, temperature=300, friction=10, seed=1) as run:
        assert run.degrees_of_freedom == expected.degrees_of_freedom
        run.minimize(max_steps=100)
        run.draw_velocities(300)
        run.step(round(1 / dt))
        assert run.measure().temperature == pytest.approx(300, abs=40)  # five standard deviations
