"""OpenMM systems of a small liquid, with LJPME and with CustomNonbondedForces of every kind."""

import numpy as np
import openmm

from nbocl.validation.fluid import fluid_particles, fluid_positions

BOX = np.diag([1.9, 1.9, 2.2])
POSITIONS = fluid_positions(BOX, seed=1)
FLUID = fluid_particles(len(POSITIONS) // 4, "lorentz-berthelot")
KINDS = np.arange(len(FLUID)) % 4
SIZES = {"sigma": FLUID.sigma, "eps": FLUID.epsilon}
MIXED = "s = (sigma1 + sigma2)/2; e = sqrt(eps1*eps2)"
BUCKINGHAM = f"e*(7e5*exp(-12.3*r/s) - 4*s^6/(r^6 + 1e-5)); {MIXED}"
SOFT_CORE = f"lambda*4*e*x*(x - 1); x = 1/(0.5*(1 - lambda) + (r/s)^6); {MIXED}"


def liquid(own_lj=False, method="CutoffPeriodic"):
    """Return a system and its NonbondedForce, which has the charges and perhaps Lennard-Jones terms."""
    system, main = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*BOX)
    for charge, sigma, epsilon in zip(FLUID.charges, FLUID.sigma, FLUID.epsilon, strict=True):
        system.addParticle(12)
        main.addParticle(charge, sigma, epsilon * own_lj)
    for first, second in FLUID.exclusions.tolist():
        main.addException(first, second, *((-0.08, 0.15, 0.2) if second - first == 3 else (0, 1, 0)))
    main.setNonbondedMethod(getattr(main, method))
    main.setCutoffDistance(0.8)
    system.addForce(main)
    return system, main


def add_custom(
    system, expression, values, cutoff=0.8, switch=None, tail=True, method="CutoffPeriodic", **parameters
):
    force = openmm.CustomNonbondedForce(expression)
    for name in values:
        force.addPerParticleParameter(name)
    for atom in range(len(FLUID)):
        force.addParticle([float(column[atom]) for column in values.values()])
    for pair in FLUID.exclusions.tolist():
        force.addExclusion(*pair)
    for name, value in parameters.items():
        force.addGlobalParameter(name, value)
    force.setNonbondedMethod(getattr(force, method))
    force.setCutoffDistance(cutoff)
    force.setUseSwitchingFunction(switch is not None)
    force.setSwitchingDistance(switch or 0)
    force.setUseLongRangeCorrection(tail)
    system.addForce(force)
    return force


def buckingham():
    system, _ = liquid()
    add_custom(system, BUCKINGHAM, SIZES, cutoff=0.9, switch=0.7)
    return system


def tabulated():
    system, _ = liquid()
    force = add_custom(system, "depth(kind1, kind2)*shape(r)", {"kind": KINDS}, tail=False)
    force.addTabulatedFunction(
        "depth", openmm.Discrete2DFunction(4, 4, np.hypot(*np.indices((4, 4))).ravel())
    )
    force.addTabulatedFunction("shape", openmm.Continuous1DFunction(np.cos(np.linspace(0, 9, 30)), 0, 0.9))
    return system


def everything():
    """Three forces, each with its own cutoff, switch and correction, and one with a parameter and groups."""
    system, _ = liquid(own_lj=True)
    add_custom(system, "k*exp(-(r/0.4)^2)", {}, cutoff=0.9, tail=False, k=0.3)
    force = add_custom(system, SOFT_CORE, SIZES, cutoff=0.7, switch=0.5, **{"lambda": 0.6})
    force.addInteractionGroup(range(8), range(4, len(FLUID)))
    force.addInteractionGroup(range(4), range(40))
    return system


def computed_values():
    system, _ = liquid()
    force = add_custom(system, "-c1*c2/(r^6 + 1e-4)", SIZES, scale=1.5)
    force.addComputedValue("c", "2*scale*sqrt(eps)*sigma^3")
    return system


def known_form_with_its_own_cutoff():
    system, _ = liquid()
    add_custom(
        system, "A1*A2/r^12-C1*C2/r^6", {"C": 0.04 * FLUID.epsilon, "A": 1e-3 * FLUID.epsilon}, 0.93, 0.6
    )
    return system


def no_box():
    system, _ = liquid(method="NoCutoff")
    add_custom(system, BUCKINGHAM, SIZES, switch=0.6, method="CutoffNonPeriodic")
    return system


def lj_pme(beta=3.2, coulomb_stated=True):
    system, main = liquid(own_lj=True, method="LJPME")
    main.setEwaldErrorTolerance(1e-6)
    main.setLJPMEParameters(beta, 48, 48, 54)
    if coulomb_stated:
        main.setPMEParameters(3.0, 48, 48, 54)
    main.setUseSwitchingFunction(True)  # which OpenMM ignores, as it does the dispersion correction
    main.setSwitchingDistance(0.6)
    return system
