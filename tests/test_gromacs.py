"""With convention="gromacs", each term of the two GROMACS cases is that of `gmx mdrun -rerun`."""

import dataclasses

import cases
import pytest
from gromacs import needs_gromacs, rerun_terms

import nbocl

METHODS = {
    "pme": {"pme_order": 4, "lj_modifier": "potential-shift"},
    "pme-unmodified": {},
    "pme-force-switch": {"lj_modifier": "force-switch", "switch_distance": 0.8},
    "reaction-field": {"coulomb": "reaction-field", "lj_modifier": "potential-shift"},
    "reaction-field-force-switch": {
        "coulomb": "reaction-field",
        "lj_modifier": "force-switch",
        "switch_distance": 0.8,
    },
}


@needs_gromacs
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
@pytest.mark.parametrize("case", ["gromacs-opls-ionic-liquid", "gromacs-tip4pew-dodecahedron"])
def test_terms_agree_with_a_rerun(tmp_path, case, method):
    run = cases.run(case, "pme_default")
    settings = dataclasses.replace(run.settings, convention="gromacs", **method)
    expected = rerun_terms(tmp_path, cases.files(case)[0], run.positions, run.box, settings)

    with nbocl.Nonbonded(run.system.particles, settings) as nonbonded:
        terms = nonbonded.compute(run.positions, run.box).terms

    assert terms == pytest.approx(expected, rel=5e-5)
