"""The reference's "gromacs" convention is GROMACS's, on a system so small that every 1/N term shows."""

import numpy as np
import pytest
from gromacs import needs_gromacs, rerun_terms

import nbocl
from nbocl.validation.fluid import fluid_particles, fluid_positions

BOX = np.diag([1.9, 1.9, 2.2])
MESH = {"ewald_alpha": 3.0, "pme_grid": (48, 48, 48), "pme_order": 6}


def topology_text(particles):
    """Describe the particles as one molecule, in which every atom has a type of its own."""
    exceptions = particles.exceptions
    numbers = range(1, len(particles) + 1)
    types = zip(numbers, particles.sigma, particles.epsilon, strict=True)
    sigma_14, epsilon_14 = (exceptions.c12 / exceptions.c6) ** (1 / 6), exceptions.c6**2 / exceptions.c12 / 4
    pairs = zip(exceptions.pairs + 1, sigma_14, epsilon_14, strict=True)
    sections = {
        "defaults": [f"1 2 no 1 {1 / 1.2}"],
        "atomtypes": [f"T{number} 12 0 A {sigma} {epsilon}" for number, sigma, epsilon in types],
        "moleculetype": ["fluid 0"],
        "atoms": [f"{number} T{number} 1 R X {number} {particles.charges[number - 1]}" for number in numbers],
        "bonds": [],  # grompp reads exclusions only after this section
        "pairs": [f"{first} {second} 1 {sigma} {epsilon}" for (first, second), sigma, epsilon in pairs],
        "exclusions": [f"{first} {second}" for first, second in particles.exclusions + 1],
        "system": ["fluid"],
        "molecules": ["fluid 1"],
    }
    return "".join("\n".join([f"[ {name} ]", *lines, "\n"]) for name, lines in sections.items())


@needs_gromacs
@pytest.mark.parametrize(
    "method",
    [
        {"coulomb": "pme", **MESH},
        {"coulomb": "reaction-field", "dielectric": 5.0, "lj_modifier": "potential-shift"},
        {"coulomb": "cutoff", "lj_modifier": "potential-switch", "switch_distance": 0.6},
        {"coulomb": "reaction-field", "lj_modifier": "force-switch", "switch_distance": 0.6},
        {"coulomb": "pme", **MESH, "lj_pme": True},
        {"coulomb": "pme", **MESH, "lj_pme": True, "lj_modifier": "potential-shift"},
        {"coulomb": "pme", **MESH, "lj_cutoff": 0.7, "relative_permittivity": 2.5},
        {"coulomb": "reaction-field", "dielectric": 5.0, "relative_permittivity": 2.5},
        {"coulomb": "cutoff", "relative_permittivity": 2.5},
    ],
    ids=lambda method: "-".join(f"{name}={value}" for name, value in method.items() if name not in MESH),
)
def test_terms_are_those_of_a_rerun(tmp_path, method):
    positions = fluid_positions(BOX, seed=1)
    particles = fluid_particles(len(positions) // 4, "lorentz-berthelot")
    settings = nbocl.Settings(cutoff=0.9, convention="gromacs", **method)
    (tmp_path / "fluid.top").write_text(topology_text(particles))

    expected = rerun_terms(tmp_path, "fluid.top", positions, BOX, settings)

    # GROMACS works in single precision, and in its short-range Coulomb term self and exclusion parts of
    # 10,000 kJ/mol cancel.
    terms = nbocl.reference.compute(particles, settings, positions, BOX).terms
    assert terms.pop("coulomb_short") == pytest.approx(expected.pop("coulomb_short"), abs=0.02)
    assert terms == pytest.approx(expected, rel=2e-5)
