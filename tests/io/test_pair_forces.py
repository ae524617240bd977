"""from_openmm takes LJPME and any CustomNonbondedForce that types and tables can hold."""

import numpy as np
import openmm
import pair_forces
import pytest
from pair_forces import BOX, FLUID, POSITIONS, SIZES, add_custom, liquid
from samples import openmm_state

import nbocl


def reference_result(system):
    loaded = nbocl.from_openmm(system)
    return loaded, nbocl.reference.compute(loaded.particles, loaded.settings, POSITIONS, loaded.box)


@pytest.mark.parametrize(
    ("name", "mixing"),
    [
        *(
            (name, "expression")
            for name in ("buckingham", "tabulated", "everything", "computed_values", "no_box")
        ),
        ("known_form_with_its_own_cutoff", "geometric"),
    ],
)
def test_custom_forces_give_openmms_answer(name, mixing):
    system = getattr(pair_forces, name)()
    loaded, result = reference_result(system)
    energy, forces = openmm_state(system, POSITIONS)
    assert loaded.particles.mixing == mixing
    # OpenMM integrates its tail numerically, to 1e-5.
    assert result.energy == pytest.approx(energy, abs=1e-8 + 1e-5 * abs(result.terms["lj_tail"]))
    np.testing.assert_allclose(result.forces, forces, atol=1e-8)


@pytest.mark.parametrize(("beta", "coulomb_stated"), [(3.2, True), (3.2, False), (0, False)])
def test_lj_pme_gives_openmms_answer(beta, coulomb_stated):
    system = pair_forces.lj_pme(beta, coulomb_stated)
    loaded, result = reference_result(system)
    energy, forces = openmm_state(system, POSITIONS, BOX)
    assert loaded.settings.lj_pme and result.terms["lj_reciprocal"] < -100
    # What remains is the error of OpenMM's meshes.
    assert result.energy == pytest.approx(energy, abs=5e-3)
    np.testing.assert_allclose(result.forces, forces, atol=0.05)


def test_global_parameters_keep_their_names():
    assert nbocl.from_openmm(pair_forces.everything()).particles._expression.parameters == {
        "k": 0.3,
        "lambda": 0.6,
    }


def two_defaults(system, _):
    for value in (1, 2):
        add_custom(system, "k/r^6", {}, k=value)


def beside_lj_pme(system, main):
    main.setNonbondedMethod(main.LJPME)
    add_custom(system, "1/r^8", {})


def steep_lj_pme(_, main):
    main.setNonbondedMethod(main.LJPME)
    main.setLJPMEParameters(9, 40, 40, 40)


REFUSALS = {
    r"\(sigma1/r\^6\) gives atoms \d+ and \d+ another energy": lambda s, _: add_custom(
        s, "sigma1/r^6", SIZES
    ),
    r"(?s)in CustomNonbondedForce \(q1\*q2/r\).*'q1' has no value": lambda s, _: add_custom(
        s, "q1*q2/r", SIZES
    ),
    r"\(1/r\^2\).*faster than 1/r³": lambda s, _: add_custom(s, "1/r^2", {}),
    r"\(1/r\^8\) has no cutoff": lambda s, _: add_custom(s, "1/r^8", {}, method="NoCutoff"),
    "interaction group 0.*to 999": lambda s, _: add_custom(s, "1/r^8", {}).addInteractionGroup([0], [999]),
    "'k' starts at 2": two_defaults,
    r"LJPME, and nbocl cannot add CustomNonbondedForce \(1/r\^8\)": beside_lj_pme,
    "setLJPMEParameters gave α = 9": steep_lj_pme,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_put_so_is_refused_by_name(message):
    system, main = liquid(own_lj=True)
    REFUSALS[message](system, main)
    with pytest.raises(nbocl.Error, match=message):
        nbocl.from_openmm(system)


def test_too_many_distinct_particles_are_refused():
    system, force = openmm.System(), openmm.CustomNonbondedForce("((size1 + size2)/r)^12")
    force.addPerParticleParameter("size")
    for size in np.linspace(0.1, 0.2, 10 * len(FLUID)):
        system.addParticle(1)
        force.addParticle([size])
    system.addForce(force)
    with pytest.raises(nbocl.Error, match=r"3,200 types, and the limit is 1,024.*size1"):
        nbocl.from_openmm(system)
