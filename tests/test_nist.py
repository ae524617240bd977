"""NIST's reference calculations for the Lennard-Jones fluid and for SPC/E water."""

import dataclasses

import cases
import numpy as np
import pytest

import nbocl
from nbocl.reference.ewald import reciprocal_vectors, sum_over_waves, waves_within
from nbocl.validation.allowance import cutoff_allowance

LJ_SIGMA = 0.25
"""In nm. A power of two, so that NIST's reduced lengths are scaled without rounding."""


def lj_case(number):
    """Return NIST's entry, and the arguments of a calculation with ε = 1 kJ/mol."""
    stored = cases.expected("nist-lj")["cases"][number]
    positions = np.loadtxt(cases.folder("nist-lj") / stored["file"], skiprows=2, usecols=(1, 2, 3))
    particles = nbocl.Particles(np.zeros(len(positions)), LJ_SIGMA, 1.0)
    settings = nbocl.Settings(cutoff=LJ_SIGMA * stored["cutoff"], coulomb="cutoff")
    return stored, particles, settings, LJ_SIGMA * positions, LJ_SIGMA * np.array(stored["box"])


def lj_quantities(result):
    """NIST's virial leaves out the tail's, which is the tail energy on each diagonal element."""
    tail = result.terms["lj_tail"]
    return {"U_pair": result.terms["lj"], "W_pair": np.trace(result.virial) - 3 * tail, "U_lrc": tail}


def water_case(number):
    """Return NIST's entry, and the arguments of a calculation in nbocl's units."""
    everything = cases.expected("nist-spce")
    stored, model = everything["cases"][number], everything["model"]
    header = 2 if stored["k_rule"] == "cubic" else 3
    positions = np.loadtxt(cases.folder("nist-spce") / stored["file"], skiprows=header, usecols=(1, 2, 3))
    molecules = stored["molecules"]
    particles = nbocl.Particles(
        charges=np.tile([model["q_O"], model["q_H"], model["q_H"]], molecules),
        sigma=model["sigma_O"] / 10,
        epsilon=np.tile([model["epsilon_O_over_kB"] * kelvin(), 0, 0], molecules),
        exclusions=(3 * np.arange(molecules)[:, None, None] + [(0, 1), (0, 2), (1, 2)]).reshape(-1, 2),
    )
    settings = nbocl.Settings(
        cutoff=stored["cutoff"] / 10, ewald_alpha=stored["alpha"] * 10, tolerance=1e-5, tail_correction=False
    )
    return stored, particles, settings, positions / 10, np.array(stored["box"]) / 10


def kelvin():
    """Return NIST's unit of energy in kJ/mol."""
    return cases.expected("nist-spce")["constants"]["kJ_per_mol_per_K"]


def nist_waves(stored, box):
    """Return one of each pair ±n of NIST's wave vectors."""
    most = stored["kmax"]
    waves = waves_within(box, 2 * most * np.linalg.norm(reciprocal_vectors(box), axis=1).max())
    if stored["k_rule"] == "cubic":
        return waves[(waves**2).sum(axis=1) < most**2 + 2]
    lengths = np.linalg.norm(waves @ reciprocal_vectors(box), axis=1)
    return waves[(abs(waves).max(axis=1) <= most) & (lengths <= 2 * np.pi * most / np.diag(box).min() + 1e-9)]


def assert_rounds_to(value, published, figures):
    last_digit = 10 ** (np.floor(np.log10(abs(published))) + 1 - figures)
    # A little over half a digit, because NIST prints one sum of 44409.451 as 44409.4.
    assert value == pytest.approx(published, abs=0.52 * last_digit)


def converged_total_without_tail(stored):
    terms = stored["recomputed"]
    return kelvin() * sum(terms[name] for name in ("Edisp", "Ereal", "Efourier_all_k", "Eself", "Eintra"))


@pytest.mark.parametrize("number", range(9))
def test_the_reference_gives_the_published_lennard_jones_values(number):
    stored, *arguments = lj_case(number)
    found = lj_quantities(nbocl.reference.compute(*arguments))
    for name, published in stored["published"].items():
        assert_rounds_to(found[name], published, figures=5)
    assert found == pytest.approx(stored["recomputed"], rel=1e-10)


@pytest.mark.parametrize("number", range(12))
def test_the_reference_gives_the_published_water_terms(number):
    stored, particles, settings, positions, box = water_case(number)
    result = nbocl.reference.compute(particles, settings, positions, box)

    def term(name, some_particles, *frame, **changes):
        changed = dataclasses.replace(settings, **changes)
        return nbocl.reference.compute(some_particles, changed, *frame, box).terms[name]

    # nbocl reports NIST's three short-range Coulomb terms as one. A cutoff too short for any pair leaves the
    # self and exclusion terms, and dropping the exclusions then leaves the self term.
    corrections = term("coulomb_short", particles, positions, cutoff=0.01)
    self_term = term("coulomb_short", nbocl.Particles(particles.charges, 0, 0), positions, cutoff=0.01)
    # NIST's tail counts N² pairs of oxygens, as OpenMM's average does when there is one kind of atom.
    oxygens = nbocl.Particles(particles.charges[::3], particles.sigma[::3], particles.epsilon[::3])
    waves = nist_waves(stored, box)
    found = {
        "Edisp": result.terms["lj"],
        "ELRC": term("lj_tail", oxygens, positions[::3], coulomb="cutoff", tail_correction=True),
        "Ereal": result.terms["coulomb_short"] - corrections,
        "Efourier": sum_over_waves(particles.charges, positions, box, settings.ewald_alpha, waves)[0],
        "Eself": self_term,
        "Eintra": corrections - self_term,
    }

    for name, energy in found.items():
        if name in stored["published"]:
            assert_rounds_to(energy / kelvin(), stored["published"][name], figures=6)
        # NIST's Coulomb constant is that of CODATA 2010, which differs from ours by 1.4e-9.
        assert energy / kelvin() == pytest.approx(stored["recomputed"][name], rel=1e-8)
    assert result.energy == pytest.approx(converged_total_without_tail(stored), rel=1e-8)


@pytest.mark.parametrize("number", range(9))
def test_the_device_gives_the_lennard_jones_values(number):
    stored, particles, settings, positions, box = lj_case(number)
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        found = lj_quantities(nonbonded.compute(positions, box, virial=True))
    expected = stored["recomputed"]
    assert found["U_pair"] == pytest.approx(expected["U_pair"], rel=2e-5)
    assert found["U_lrc"] == pytest.approx(expected["U_lrc"], rel=1e-10)
    # Repulsion and attraction nearly cancel in the virial, so its rounding goes by the size of the energy.
    assert found["W_pair"] == pytest.approx(expected["W_pair"], abs=2e-5 * abs(expected["U_pair"]))


@pytest.mark.parametrize("number", range(12))
def test_the_device_gives_the_converged_water_energy(number):
    stored, particles, settings, positions, box = water_case(number)
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        energy = nonbonded.compute(positions, box).energy
    # In the largest cube, one pair is within a rounding of the 1 nm cutoff, where NIST's small α
    # leaves it 0.4 kJ/mol.
    allowed = sum(cutoff_allowance(particles, settings, positions, box).terms.values())
    expected = converged_total_without_tail(stored)
    assert energy == pytest.approx(expected, abs=2e-5 * abs(expected) + allowed)
