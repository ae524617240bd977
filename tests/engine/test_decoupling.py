"""Decoupling on the device: against the reference, against GROMACS, and at all states at once."""

import json
import warnings
from dataclasses import replace

import cases
import numpy as np
import pytest
from bounds import Expected
from pool import FIELD, LJ_PME, PME, SKEWED, TURN
from solutes import CUBE, SOLUTE, SWITCHED_PME, THIN, all_states, chain_in_gas, overlapping

import nbocl
from nbocl.model.errors import ClashError, InputError
from nbocl.opencl import devices
from nbocl.reference import decoupling

exhaustive = pytest.mark.exhaustive
WITH_TAIL = replace(SWITCHED_PME, tail_correction=True)
FORCE_SWITCH = replace(
    FIELD, lj_modifier="force-switch", switch_distance=0.6, lj_cutoff=0.8, tail_correction=True
)
SHIFTED = replace(FIELD, lj_modifier="potential-shift", cutoff=0.8, lj_cutoff=1.0, convention="gromacs")
FLAVOURS = [
    pytest.param(WITH_TAIL, "lorentz-berthelot", THIN, id="pme"),
    pytest.param(WITH_TAIL, "lorentz-berthelot", SKEWED @ TURN, id="pme in a turned box"),
    pytest.param(FORCE_SWITCH, "table", CUBE, id="field", marks=exhaustive),
    pytest.param(
        replace(SHIFTED, relative_permittivity=2), "geometric", CUBE, id="shifted", marks=exhaustive
    ),
    pytest.param(replace(PME, tail_correction=True), "table", CUBE, id="unmodified", marks=exhaustive),
    pytest.param(nbocl.Settings(cutoff=None), "geometric", None, id="vacuum", marks=exhaustive),
]
STATES = [(0, 0), (0.3, 0), (1, 0), (0.6, 0.05), (1, 0.2), (1, 0.5), (1, 0.7), (0, 0.8), (1, 0.95), (1, 1)]


def charged_chain(settings, mixing="lorentz-berthelot", box=CUBE):
    with warnings.catch_warnings(action="ignore"):
        return chain_in_gas(settings, mixing, box, charge=1).with_decoupling(SOLUTE)


def at_state(potential, state, positions, box, **outputs):
    potential.parameters.update(coulomb_off=state[0], lj_off=state[1])
    return potential.compute(positions, box, **outputs)


def check_states(system, states, device=None):
    """The soft core weakens every pair, so the bounds of the coupled system serve."""
    expected = Expected(system.particles, system.settings, system.positions, system.box)
    with nbocl.Potential(system, device=device) as potential:
        for state in states:
            result = at_state(potential, state, system.positions, system.box, virial=True)
            expected.result = decoupling.compute(system, system.positions, system.box, *state)
            expected.check(
                replace(result, terms={name: result.terms[name] for name in expected.result.terms})
            )


@pytest.mark.parametrize(("settings", "mixing", "box"), FLAVOURS)
def test_forces_energies_and_virial_are_the_references(settings, mixing, box):
    system = charged_chain(settings, mixing, box)
    check_states(system, [(0, 0), (0.3, 0.6), (1, 1)])


@exhaustive
def test_the_portable_kernels_agree_too():
    system, device = charged_chain(WITH_TAIL, box=THIN), replace(devices.choose_device(), kernels="portable")
    check_states(system, [(0.3, 0.6), (1, 1)], device)


@pytest.mark.parametrize(("settings", "mixing", "box"), FLAVOURS)
def test_all_states_at_once_are_each_state_in_turn(settings, mixing, box):
    system = charged_chain(settings, mixing, box)
    with nbocl.Potential(system) as potential:
        in_turn = np.array([at_state(potential, state, system.positions, box).energy for state in STATES])
        at_once = all_states(potential, STATES)
        assert potential.compute(system.positions, box).energy == in_turn[-1]  # nothing was left behind
    assert np.ptp(in_turn) > 100
    # Either sum rounds terms of several thousand kJ/mol to single precision.
    np.testing.assert_allclose(at_once - at_once[0], in_turn - in_turn[0], atol=5e-3)


def test_atoms_may_lie_exactly_on_a_solute_whose_charges_are_off():
    system = charged_chain(WITH_TAIL)
    positions = overlapping(system)
    with nbocl.Potential(system) as potential:
        for state in [(1, 0.05), (1, 0.5), (1, 1)]:
            found = at_state(potential, state, positions, CUBE)
            expected = decoupling.compute(system, positions, CUBE, *state)
            for name, energy in expected.terms.items():  # in one state they all but cancel
                assert found.terms[name] == pytest.approx(energy, rel=1e-5), name
            np.testing.assert_allclose(found.forces, expected.forces, atol=2e-5 * abs(expected.forces).max())
        energies = all_states(potential, [(0, 0), (1, 0), (1, 0.05), (1, 1)])
        assert np.isfinite(energies).all() and (energies[:2] > 1e20).all()
        softest = decoupling.compute(system, positions, CUBE, 1, 0.05).energy - expected.energy
        assert energies[2] - energies[3] == pytest.approx(softest, rel=1e-5)
        with pytest.raises(ClashError, match="are 0 nm apart"):
            at_state(potential, (0, 0), positions, CUBE)


@pytest.mark.parametrize(
    "name",
    [
        "phenol",
        *(
            pytest.param(n, marks=exhaustive)
            for n in ("methane", "methanol", "toluene", "acetamide", "3-methylindole")
        ),
    ],
)
def test_the_energies_along_freesolvs_path_are_gromacss(name):
    folder = cases.folder("freesolv") / name
    stored, system = (
        json.loads((folder / "hydration.json").read_text()),
        nbocl.load(folder / "topol.top", folder / "conf.gro"),
    )
    system = system.with_decoupling(system.topology.select("not water"))
    path = list(zip(stored["coulomb_off"], stored["lj_off"], strict=True))
    with nbocl.Potential(system, SWITCHED_PME) as potential:
        in_turn = np.array(
            [at_state(potential, state, system.positions, system.box).energy for state in path]
        )
        at_once = all_states(potential, path)
    # GROMACS mixes the two ends' energies, where nbocl scales the charges; between the ends the two differ.
    alike = np.isin(stored["coulomb_off"], (0, 1))
    for energies in (in_turn, at_once):
        errors = energies - energies[0] - stored["gromacs_energy_minus_state_0"]
        assert abs(errors[alike]).max() < 0.02


def test_the_impulse_follows_lj_off():
    system = charged_chain(replace(PME, tail_correction=True))
    particles = system.particles
    rest = nbocl.Particles(
        *(values[len(SOLUTE) :] for values in (particles.charges, particles.sigma, particles.epsilon))
    )
    on, off = (nbocl.reference.tail.impulse_pressure(each, PME, CUBE) for each in (particles, rest))
    with nbocl.Potential(system) as potential:
        potential.parameters["lj_off"] = 0.25
        assert potential.impulse_pressure(CUBE) == pytest.approx(0.75 * on + 0.25 * off, rel=1e-9)


def test_what_cannot_go_with_decoupling_is_refused_by_name():
    system = charged_chain(WITH_TAIL)
    with pytest.raises(InputError, match="lj_pme cannot go with decoupling"):
        nbocl.Potential(system, LJ_PME)
    with nbocl.Potential(system) as potential:
        for name, value in (("lj_off", 1.5), ("coulomb_off", -0.1)):
            with pytest.raises(InputError, match=f"{name} is {value}; give a number from 0"):
                potential.parameters[name] = value
        assert dict(potential.parameters) == {"coulomb_off": 0, "lj_off": 0}
        with pytest.raises(InputError, match="cannot be changed under decoupling"):
            potential.update([40], charges=0.1)
        with pytest.raises(InputError, match="by atom or by group"):
            potential.compute(system.positions, CUBE, per_atom=True)
