"""Pair expressions on the device, against OpenMM's Reference platform and the reference."""

from dataclasses import replace

import numpy as np
import pair_forces
import pytest
from pair_forces import BOX, POSITIONS
from pool import FOR_EXPRESSION, TYPES, scattered, softened_lj
from samples import openmm_state

import nbocl
from nbocl.model.errors import ClashError
from nbocl.reference.tail import impulse_pressure


@pytest.mark.parametrize("name", ["tabulated", "everything", "no_box"])
def test_custom_forces_give_openmms_answer(name):
    source = getattr(pair_forces, name)()
    system, (energy, forces) = nbocl.from_openmm(source), openmm_state(source, POSITIONS)
    expected = nbocl.reference.compute(system.particles, system.settings, POSITIONS, system.box)
    with nbocl.Nonbonded(system.particles, system.settings) as nonbonded:
        result = nonbonded.compute(POSITIONS, system.box, virial=True)
        if system.box is not None:
            assert nonbonded.impulse_pressure(BOX) == pytest.approx(
                impulse_pressure(system.particles, system.settings, BOX)
            )
    assert result.energy == pytest.approx(energy, abs=1e-5 * sum(map(abs, expected.terms.values())))
    assert result.terms["lj"] == pytest.approx(expected.terms["lj"], rel=1e-5)
    assert result.terms["lj_tail"] == pytest.approx(expected.terms["lj_tail"], rel=1e-9)
    assert np.linalg.norm(result.forces - forces) < 3e-5 * np.linalg.norm(forces)
    assert np.linalg.norm(result.virial - expected.virial) < 3e-5 * np.linalg.norm(expected.virial)


def test_a_type_with_zeros_for_all_values_has_no_potential():
    tables = {"A": [[5, 0], [0, 0]], "rho": [[0.3, 0], [0, 0]]}
    particles = nbocl.Particles.from_expression([0, 0, 0], "A*exp(-r/rho)", [0, 0, 1], tables)
    with nbocl.Nonbonded(particles, nbocl.Settings(cutoff=None)) as nonbonded:
        result = nonbonded.compute([[0, 0, 0], [0.4, 0, 0], [0, 0.2, 0]])
    assert result.terms["lj"] == pytest.approx(5 * np.exp(-0.4 / 0.3), rel=1e-6)
    assert not result.forces[2].any()


def test_a_clash_is_named():
    particles, positions = softened_lj(np.zeros(TYPES), np.arange(TYPES)), scattered(TYPES, apart=0.3)
    positions[7] = positions[4] + 0.01
    with (
        nbocl.Nonbonded(particles, FOR_EXPRESSION) as nonbonded,
        pytest.raises(ClashError, match="atoms 4 and 7"),
    ):
        nonbonded.compute(positions, [3, 3, 3])


def test_a_distance_at_which_the_expression_has_no_value_is_named():
    particles = nbocl.Particles.from_expression([0, 0, 0], "sqrt(r - 0.5)", [0, 0, 0])
    refused = pytest.raises(nbocl.Error, match=r"no value for atoms 1 and 2, which are 0\.4 nm apart")
    with nbocl.Nonbonded(particles, nbocl.Settings(cutoff=None)) as nonbonded, refused:
        nonbonded.compute([[0, 0, 0], [1, 0, 0], [1.4, 0, 0]])


@pytest.mark.parametrize(
    ("expression", "changes", "message"),
    [
        ("1/r^6", {"lj_pme": True}, "lj_pme needs each atom's C6"),
        ("1/r^2", {}, "set tail_correction=False"),
        ("1/(1 - r)", {"tail_correction": False}, "no finite value at the cutoff, 1 nm"),
        ("step(0.5 - r)*(0.5 - r)^2.5", {}, "no finite value at the cutoff"),
        ("1/(r - 1.7)^6", {}, "beyond the cutoff does not converge"),
        ("A^2/r^6", {}, "needs the number 1e\\+60 for types 0 and 0"),
    ],
)
def test_what_the_device_cannot_compute_is_refused_at_once(expression, changes, message):
    particles = nbocl.Particles.from_expression([0, 0], expression, [0, 0], {"A": 1e30})
    with pytest.raises(nbocl.Error, match=message):
        nbocl.Nonbonded(particles, replace(nbocl.Settings(), **changes))
