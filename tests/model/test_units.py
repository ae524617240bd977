"""OpenMM's quantities are converted, a wrong dimension is refused, and no unit is ever dropped."""

from dataclasses import replace

import numpy as np
import pytest
from models import gas
from openmm import Vec3, unit
from openmm.unit import Quantity, angstrom, nanometer
from pool import FIELD, lj_energy, lj_pair

import nbocl
from nbocl.model.arrays import as_positions
from nbocl.model.box import as_box
from nbocl.model.units import UNITS, without_unit

KCAL = unit.kilocalorie_per_mole
POINTS = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.5]])  # in Å


class Foreign(np.ndarray):
    """Like the arrays of unyt and astropy, whose unit np.asarray drops."""

    units = "angstrom"


@pytest.mark.parametrize(
    "given",
    [
        Quantity(POINTS, angstrom),
        Quantity(POINTS.astype(np.float32), angstrom),
        Quantity(POINTS.tolist(), angstrom),
        Quantity([Vec3(*row) for row in POINTS], angstrom),
        [Vec3(*row) * angstrom for row in POINTS],
        [Quantity(row, angstrom) for row in POINTS],
        tuple(Vec3(*(Quantity(x, angstrom) for x in row)) for row in POINTS),
        [POINTS[0] / 10, Quantity(POINTS[1] * 100, unit.picometer)],
        [[0.1, 0.2, 0.3], [0.4, 0.5, Quantity(np.float64(6.5), angstrom)]],
    ],
    ids=range(9),
)
def test_lengths_are_converted_however_they_are_nested(given):
    np.testing.assert_allclose(as_positions(given, 2), POINTS / 10, rtol=1e-15)


def test_an_array_in_nanometres_is_not_copied():
    assert as_positions(Quantity(POINTS, nanometer), 2) is POINTS


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("1/nm", 3 / angstrom, 30),
        ("ps", 2 * unit.femtosecond, 0.002),
        ("1/ps", 5 / unit.nanosecond, 0.005),
        ("nm/ps", 500 * unit.meter / unit.second, 0.5),
        ("g/mol", 0.004 * unit.kilogram / unit.mole, 4),
        ("e", 1.602176634e-19 * unit.coulomb, 1),
        ("K", 300 * unit.kelvin, 300),
        ("bar", 1 * unit.atmosphere, 1.01325),
        ("bar nm", 1e-3 * unit.newton / unit.meter, 10),
        ("kJ/mol/ps", 1 * KCAL / unit.nanosecond, 0.004184),
        ("kJ/mol/nm", 1 * KCAL / angstrom, 41.84),
        ("kJ/mol/nm²", 1 * KCAL / angstrom**2, 418.4),
    ],
)
def test_a_quantity_converts_to_its_own_unit_and_to_no_other(name, given, expected):
    assert without_unit(given, "it", name) == pytest.approx(expected, rel=1e-14)
    for other in [None, *UNITS.keys() - {name}]:
        with pytest.raises(nbocl.Error, match="it is in"):
            without_unit(given, "it", other)


def test_particles_take_quantities():
    c4, c6, c12 = (Quantity(np.ones((1, 1)), KCAL * angstrom**power) for power in (4, 6, 12))
    charges = [1 * unit.elementary_charge, -1 * unit.elementary_charge]
    ends = nbocl.Exceptions([[0, 1]], charges[0] * charges[1] / 2, c6[0], c12[0])
    mixed = nbocl.Particles(charges, Quantity(np.array([3.0, 4.0]), angstrom), 0.5 * KCAL)
    table = nbocl.Particles.from_table(charges, [0, 0], c6, c12, c4)
    for found, expected in [
        (mixed.charges, [1, -1]),
        (mixed.sigma, [0.3, 0.4]),
        (mixed.epsilon, 2.092),
        ([table.c4, table.c6, table.c12], np.reshape([4.184e-4, 4.184e-6, 4.184e-12], (3, 1, 1))),
        ([ends.charge_product, ends.c6, ends.c12], [[-0.5], [4.184e-6], [4.184e-12]]),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_settings_and_boxes_take_quantities():
    settings = nbocl.Settings(
        cutoff=9 * angstrom,
        lj_cutoff=12 * angstrom,
        lj_modifier="force-switch",
        switch_distance=1 * nanometer,
        ewald_alpha=0.3 / angstrom,
    )
    found = settings.cutoff, settings.lj_cutoff, settings.switch_distance, settings.ewald_alpha
    assert found == pytest.approx((0.9, 1.2, 1.0, 3.0))
    assert {type(value) for value in found} == {float}
    vectors = [Vec3(*row) * angstrom for row in 30 * np.eye(3)]
    for box in (vectors, Vec3(30, 30, 30) * angstrom):
        np.testing.assert_allclose(as_box(box), 3 * np.eye(3))


def test_an_expression_takes_quantities_of_any_dimension():
    values = {"k": [2 * KCAL / unit.radian**2], "r0": 5 * angstrom}
    term = nbocl.Term("t", "k*(distance(p1,p2)/r0-a)^2", [[0, 1]], values, {"a": 90 * unit.degree})
    assert (term.values["k"], term.values["r0"]) == (pytest.approx([8.368]), pytest.approx([0.5]))
    assert term.parameters["a"] == pytest.approx(np.pi / 2)

    tables = {"A": 1 * KCAL, "B": 2 / angstrom}
    particles = nbocl.Particles.from_expression([0, 0], "A*exp(-B*r)", [0, 0], tables)
    pair = Quantity(np.array([[0, 0, 0], [1.5, 0, 0]]), angstrom)
    result = nbocl.reference.compute(particles, nbocl.Settings(cutoff=None), pair)
    assert result.energy == pytest.approx(4.184 * np.exp(-3))


def test_a_calculator_takes_quantities():
    pair, box = Quantity(np.array([[1.0, 0, 0], [27, 0, 0]]), angstrom), Vec3(30, 30, 30) * angstrom
    with nbocl.Nonbonded(lj_pair(), FIELD) as nonbonded:
        assert nonbonded.compute(pair, box).energy == pytest.approx(lj_energy(0.4), rel=1e-5)
        nonbonded.update([0, 1], sigma=[2 * angstrom, 4 * angstrom], epsilon=1 * KCAL)
        frames = Quantity(np.array([pair._value] * 2), angstrom)
        for series in (nonbonded.compute_frames(frames, box), nonbonded.compute_frames([pair], boxes=[box])):
            np.testing.assert_allclose(series.energy, 4.184 * lj_energy(0.4), rtol=1e-5)
        for call in (
            lambda: nonbonded.compute_frames(frames._value.view(Foreign), box),
            lambda: nonbonded.compute(pair, box, out=np.zeros((2, 3)).view(Foreign)),
        ):
            with pytest.raises(nbocl.Error, match="only OpenMM's units"):
                call()


def test_a_system_takes_quantities():
    system = nbocl.from_openmm(gas([12, 16], edge=3), Quantity(POINTS, angstrom))
    system = replace(
        system, velocities=POINTS * (angstrom / unit.picosecond), box=np.eye(3) * (40 * angstrom)
    )
    np.testing.assert_allclose([system.positions, system.velocities], [POINTS / 10] * 2)
    np.testing.assert_allclose(system.box, 4 * np.eye(3))
    (term,) = system.with_restraints([1], 2 * KCAL / angstrom**2, [Vec3(1, 2, 3) * angstrom])._terms
    assert term.parameters["restraint_k"] == pytest.approx(836.8)
    np.testing.assert_allclose(term._reference.positions, [[0.1, 0.2, 0.3]])
    forces = system.pass_site_forces(POINTS * (KCAL / angstrom), Quantity(POINTS, angstrom), None)
    np.testing.assert_allclose(forces, 41.84 * POINTS)
    with pytest.raises(nbocl.Error, match="k is in kilocalorie/mole"):
        system.with_restraints([1], 2 * KCAL)
    with pytest.raises(nbocl.Error, match="positions is in picosecond"):
        nbocl.from_openmm(gas([12, 16]), POINTS * unit.picosecond)


def test_a_simulation_takes_quantities():
    system = nbocl.from_openmm(gas([12, 16], edge=3), POINTS)
    conditions = dict(dt=1 * unit.femtosecond, temperature=300 * unit.kelvin, friction=5 / unit.nanosecond)
    with nbocl.Simulation(system, **conditions) as simulation:
        assert (simulation.dt, simulation.temperature, simulation.friction) == pytest.approx(
            (0.001, 300, 0.005)
        )
        simulation.dt = 2 * unit.femtosecond
        speeds = POINTS * (unit.meter / unit.second)
        simulation.set_state(Quantity(POINTS, angstrom), speeds, Vec3(30, 30, 40) * angstrom)
        assert simulation.dt == pytest.approx(0.002)
        np.testing.assert_allclose(simulation.positions(), POINTS / 10)
        np.testing.assert_allclose(simulation.velocities(), POINTS / 1000, rtol=1e-6)
        np.testing.assert_allclose(simulation.box, np.diag([3, 3, 4]))
        simulation.draw_velocities(0 * unit.kelvin)
        assert not simulation.velocities().any()
        with pytest.raises(nbocl.Error, match="temperature is in bar"):
            simulation.temperature = 1 * unit.bar


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nbocl.Particles([0], 1 * KCAL, 1), "sigma is in kilocalorie/mole; .* converts to nm"),
        (lambda: nbocl.Particles([0], 1, 1 * unit.kilojoule), "epsilon is in kilojoule; .* kJ/mol"),
        (lambda: nbocl.Settings(tolerance=1e-4 * nanometer), "tolerance is in nanometer; .* no dimension"),
        (lambda: nbocl.Groups(Quantity(np.arange(2), nanometer)), "labels is in nanometer"),
        (lambda: nbocl.Term("t", "p*x1", [[0]], {"p": 1 * unit.bar}), "is in bar; .* per mole"),
        (lambda: as_positions(Quantity([[1, 2, 3], [1]], angstrom), 2), "rectangular"),
        (lambda: as_positions(Quantity([["a"] * 3] * 2, angstrom), 2), "numbers"),
        (lambda: as_positions(POINTS.view(Foreign), 2), "Foreign in 'angstrom'.* plain numbers in nm"),
        (lambda: as_positions(list(POINTS.view(Foreign)), 2), "Foreign in 'angstrom'"),
        (lambda: as_positions(Quantity(POINTS.view(Foreign), nanometer), 2), "Foreign in 'angstrom'"),
    ],
)
def test_a_wrong_dimension_or_a_foreign_unit_is_refused(call, message):
    with pytest.raises(nbocl.Error, match=message):
        call()
