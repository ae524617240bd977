"""The reference's "openmm" convention is OpenMM's, on a system so small that every 1/N term shows."""

import numpy as np
import openmm
import pytest

import nbocl
from nbocl.validation.fluid import fluid_particles, fluid_positions

BOX = np.diag([1.9, 1.9, 2.2])
POSITIONS = fluid_positions(BOX, seed=1)
CUTOFF = 0.9


def evaluate(force, switch_distance):
    force.setCutoffDistance(CUTOFF)
    if switch_distance is not None:
        force.setUseSwitchingFunction(True)
        force.setSwitchingDistance(switch_distance)
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*BOX)
    for _ in POSITIONS:
        system.addParticle(1)
    system.addForce(force)
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(POSITIONS)
    state = context.getState(getEnergy=True, getForces=True)
    units = openmm.unit.md_unit_system
    energy, forces = state.getPotentialEnergy(), state.getForces(asNumpy=True)
    return energy.value_in_unit_system(units), forces.value_in_unit_system(units)


def settings_for(coulomb, switch_distance):
    modifier = "none" if switch_distance is None else "potential-switch"
    return nbocl.Settings(
        CUTOFF, coulomb, ewald_alpha=3.0, lj_modifier=modifier, switch_distance=switch_distance
    )


@pytest.mark.parametrize("switch_distance", [None, 0.6])
@pytest.mark.parametrize("coulomb", ["pme", "reaction-field"])
def test_nonbonded_force(coulomb, switch_distance):
    particles = fluid_particles(len(POSITIONS) // 4, "lorentz-berthelot")
    force = openmm.NonbondedForce()
    force.setNonbondedMethod(force.PME if coulomb == "pme" else force.CutoffPeriodic)
    force.setPMEParameters(3.0, 96, 96, 96)
    for parameters in zip(particles.charges, particles.sigma, particles.epsilon, strict=True):
        force.addParticle(*parameters)
    for pair in particles.exclusions.tolist():
        force.addException(*pair, 0, 1, 0)
    exceptions = particles.exceptions
    sigma, epsilon = (exceptions.c12 / exceptions.c6) ** (1 / 6), exceptions.c6**2 / exceptions.c12 / 4
    for pair, *parameters in zip(
        exceptions.pairs.tolist(), exceptions.charge_product, sigma, epsilon, strict=True
    ):
        force.addException(*pair, *parameters, replace=True)

    energy, forces = evaluate(force, switch_distance)

    # What remains is the error of OpenMM's mesh.
    result = nbocl.reference.compute(particles, settings_for(coulomb, switch_distance), POSITIONS, BOX)
    assert result.energy == pytest.approx(energy, abs=1e-4)
    np.testing.assert_allclose(result.forces, forces, atol=2e-3)


@pytest.mark.parametrize("switch_distance", [None, 0.6])
def test_custom_nonbonded_force_with_three_powers(switch_distance):
    table = fluid_particles(len(POSITIONS) // 4, "12-6-4")
    particles = nbocl.Particles.from_table(
        np.zeros(len(table)), table.types, table.c6, table.c12, table.c4, table.exclusions
    )
    force = openmm.CustomNonbondedForce("c12(type1,type2)/r^12 - c6(type1,type2)/r^6 - c4(type1,type2)/r^4")
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setUseLongRangeCorrection(True)
    force.addPerParticleParameter("type")
    for name in ("c12", "c6", "c4"):
        force.addTabulatedFunction(name, openmm.Discrete2DFunction(4, 4, getattr(particles, name).ravel()))
    for kind in particles.types.tolist():
        force.addParticle([kind])
    for pair in particles.exclusions.tolist():
        force.addExclusion(*pair)

    energy, forces = evaluate(force, switch_distance)

    # OpenMM integrates this tail numerically, to 1e-5.
    result = nbocl.reference.compute(particles, settings_for("cutoff", switch_distance), POSITIONS, BOX)
    assert result.energy == pytest.approx(energy, abs=1e-5 * abs(result.terms["lj_tail"]))
    np.testing.assert_allclose(result.forces, forces, atol=1e-9)
