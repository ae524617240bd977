"""Each rank checks its share of LJ-PME, and of a pair expression, against the reference."""

import numpy as np

import nbocl
from nbocl.validation.flavours import covering_flavours

with_mesh = next(
    each for each in covering_flavours() if each.lj_pme and each.coulomb == "pme" and "long" in each.variant
)
with_expression = next(
    each for each in covering_flavours() if each.lj_source == "expression" and "long" in each.variant
)
for flavour in (with_mesh, with_expression):
    particles, settings, positions, box = flavour.system()
    expected = nbocl.reference.compute(particles, settings, positions, box)
    with nbocl.DistributedNonbonded(particles, settings) as nonbonded:
        result = nonbonded.compute(positions[nonbonded.atoms], box, virial=True)
        wanted = expected.forces[nonbonded.atoms]
    assert 0 < len(wanted) < len(positions)
    assert np.linalg.norm(result.forces - wanted) < 1e-4 * np.linalg.norm(wanted)
    assert np.linalg.norm(result.virial - expected.virial) < 1e-4 * np.linalg.norm(expected.virial)
    for name in expected.terms:
        assert abs(result.terms[name] - expected.terms[name]) <= 2e-5 * abs(expected.terms[name]), name
    print("agreed")
