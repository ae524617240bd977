"""Seeded random expressions in x, y and z, and what OpenMM makes of them."""

import numpy as np
import openmm

# Each function with its argument inside its domain, and away from its poles.
FORMS = [
    *(f"{name}({{}})" for name in ("sin", "cos", "atan", "tanh", "erf", "erfc", "abs", "square", "cube")),
    *(f"{name}(2*sin({{}}))" for name in ("exp", "sinh", "cosh")),
    *(f"{name}(1.5+cos({{}}))" for name in ("sqrt", "log", "recip")),
    *(f"{name}(0.9*sin({{}}))" for name in ("asin", "acos", "tan", "sec")),
    *(f"{name}(1.5+sin({{}}))" for name in ("csc", "cot")),
    *(f"{name}(0.123+{{}})" for name in ("floor", "ceil", "step", "delta")),
    *(f"(1+sin({{}})/4)^{power}" for power in ("-3", "-1", "0.5", "-1.5", "2.3", "7", "cos({})", "-2^-1")),
    "atan2({}, 0.3+{})",
    "min({}, {})",
    "max({}, {})",
    "select(step(0.123+{}), {}, {})",
    "-{}",
    "({})^2",
    "-({})^3",
    "{}/(1.2+({})^2)",
    "{}/3/(2-cos({}))*{}",
    *["{}+{}", "{} - {}", "{}*{}", "({})*({})", "{}*-{}", "{}-{}-{}", "({}+{})*{}"] * 3,
]
NUMBERS = ["2", "0.5", ".25", "3.", "1e-1", "1.5E+0", "0", "1"]


def random_expression(random, depth=3):
    def grown(depth, names):
        if depth == 0 or random.random() < 0.1:
            return str(random.choice(names if random.random() < 0.75 else NUMBERS))
        form = str(random.choice(FORMS))
        return form.format(*(grown(depth - 1, names) for _ in range(form.count("{}"))))

    names = ["x", "y", "z"]
    return f"{grown(depth, [*names, 'a', 'b'])}; a = {grown(2, [*names, 'b'])};b={grown(1, names)};"


def openmm_values(text, points, functions=None):
    """Return an expression's value and gradient at each point (x, y, z)."""
    system = openmm.System()
    force = openmm.CustomCompoundBondForce(1, f"{text}; x=x1; y=y1; z=z1")
    for name, function in (functions or {}).items():
        force.addTabulatedFunction(name, function)
    system.addParticle(1), force.addBond([0]), system.addForce(force)
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    rows = []
    for point in points:
        context.setPositions([point])
        state = context.getState(getEnergy=True, getForces=True)
        rows.append([state.getPotentialEnergy()._value, *-state.getForces(asNumpy=True)._value[0]])
    return np.array(rows)
