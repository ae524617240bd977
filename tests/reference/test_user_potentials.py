"""A pair potential given as an expression, in the reference: against the table, and against closed forms."""

import pickle

import numpy as np
import pytest

import nbocl
from nbocl.model.settings import LJ_MODIFIERS
from nbocl.reference import compute
from nbocl.reference.tail import impulse_pressure
from nbocl.validation.fluid import fluid_particles, fluid_positions

BOX = np.diag([1.9, 1.9, 2.2])
POSITIONS = fluid_positions(BOX, seed=1)
PAIR = [[0, 0, 0], [0.4, 0, 0]]


@pytest.mark.parametrize("convention", ["openmm", "gromacs"])
@pytest.mark.parametrize("modifier", LJ_MODIFIERS)
def test_lennard_jones_as_an_expression_is_the_table(modifier, convention):
    fluid = fluid_particles(len(POSITIONS) // 4, "12-6-4")
    c12 = fluid.c12 * (convention == "openmm")  # GROMACS's tail omits a table's repulsion
    listed = fluid.exclusions, fluid.exceptions
    table = nbocl.Particles.from_table(fluid.charges, fluid.types, fluid.c6, c12, fluid.c4, *listed)
    written = nbocl.Particles.from_expression(
        fluid.charges,
        "A/r^12 - B/r^6 - C/r^4",
        fluid.types,
        {"A": c12, "B": fluid.c6, "C": fluid.c4},
        *listed,
    )
    switch = 0.6 if modifier.endswith("switch") else None
    settings = nbocl.Settings(
        0.7, "cutoff", lj_modifier=modifier, switch_distance=switch, convention=convention, lj_cutoff=0.9
    )
    expected, result = (compute(particles, settings, POSITIONS, BOX) for particles in (table, written))
    assert result.terms == pytest.approx(expected.terms, rel=1e-10)
    np.testing.assert_allclose(result.forces, expected.forces, atol=1e-9)
    np.testing.assert_allclose(result.virial, expected.virial, rtol=1e-10)
    assert impulse_pressure(written, settings, BOX) == pytest.approx(impulse_pressure(table, settings, BOX))


def test_an_exponential_has_its_energy_force_and_tail():
    particles = nbocl.Particles.from_expression([0, 0], "A*exp(-B*r)", [0, 0], {"A": 5, "B": 3})
    result = compute(pickle.loads(pickle.dumps(particles)), nbocl.Settings(), PAIR, [3, 3, 3])
    assert result.terms["lj"] == pytest.approx(5 * np.exp(-1.2))
    assert result.forces[1, 0] == pytest.approx(15 * np.exp(-1.2))
    beyond = 4 * np.pi * 5 * np.exp(-3) * (1 / 3 + 2 / 9 + 2 / 27)
    assert result.terms["lj_tail"] == pytest.approx(2**2 / (2 * 27) * beyond, rel=1e-10)


def test_a_type_with_zeros_for_all_values_has_no_potential():
    tables = {"A": [[5, 0], [0, 0]], "rho": [[0.3, 0], [0, 0]]}
    particles = nbocl.Particles.from_expression([0, 0, 0], "A*exp(-r/rho)", [0, 0, 1], tables)
    result = compute(particles, nbocl.Settings(), [*PAIR, [0, 0, 0]], [3, 3, 3])
    assert result.terms["lj"] == pytest.approx(5 * np.exp(-0.4 / 0.3))
    assert result.terms["lj_tail"] > 0
    assert not result.forces[2].any()


@pytest.mark.parametrize(
    ("expression", "types", "tables", "message"),
    [
        ("A*exp(-b*r)", [0, 0], {"A": 1}, "character 8.*'b' has no value"),
        ("A/r^6", [0, 1], {"A": [[1, 2], [3, 1]]}, "table A.*must be symmetric"),
        ("A/r^6", [0, 2], {"A": np.ones((2, 2))}, "types holds 2"),
        ("A/r^6", [0], {"A": 1}, "one for each of the 2 charges"),
        (
            "A*B/r^6",
            [0, 1],
            {"A": np.ones((2, 2)), "B": np.ones((3, 3))},
            r"table B must have shape \(2, 2\)",
        ),
        ("A/r^6", [0, 1], {"A": [1, 2]}, r"table A must have shape \(2, 2\)"),
        ("A/r^6", [0, 0], {"A": np.nan}, "give finite numbers"),
        ("1/r^6", [0, 0], {"r": 1}, "other than r"),
        ("A/r^6", [0, 0], [1], "must be a dict"),
        ("1/r^6", [0, 10**9], None, "the limit is 1,024"),
        ("log(A)/r^6", [0, 1], {"A": [[1, 2], [2, -1]]}, "no finite value between types 1 and 1"),
    ],
)
def test_bad_input_is_refused(expression, types, tables, message):
    with pytest.raises(nbocl.Error, match=message):
        nbocl.Particles.from_expression([0, 0], expression, types, tables)


@pytest.mark.parametrize(
    ("expression", "settings", "message"),
    [
        ("1/r^3", nbocl.Settings(), "set tail_correction=False"),
        ("(r - 1)^2", nbocl.Settings(), "set tail_correction=False"),
        ("1/r^6", nbocl.Settings(lj_pme=True), "lj_pme needs each atom's C6"),
    ],
)
def test_settings_without_a_meaning_for_it_are_refused(expression, settings, message):
    with pytest.raises(nbocl.Error, match=message):
        compute(nbocl.Particles.from_expression([0, 0], expression, [0, 0]), settings, PAIR, [3, 3, 3])
