"""Options change the settings that they name, and drop those that they make obsolete."""

import numpy as np
import pytest

import nbocl
from nbocl import Settings
from nbocl.cli.options import SystemOptions, join_number_lists
from nbocl.workflows.inputs import Inputs

CHARMM = Settings(cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0, tail_correction=False)
STATED_MESH = Settings(ewald_alpha=3.0, pme_grid=(30, 30, 30), pme_order=5)


def inputs(**flags):
    return Inputs([], SystemOptions(**flags).keywords())


@pytest.mark.parametrize(
    ("base", "options", "expected"),
    [
        (CHARMM, {}, CHARMM),
        (CHARMM, {"cutoff": "None"}, Settings(cutoff=None, tail_correction=False)),
        (CHARMM, {"lj_modifier": "none", "tail_correction": True}, Settings(cutoff=1.2)),
        (Settings(), {"switch_distance": 0.8}, Settings(lj_modifier="potential-switch", switch_distance=0.8)),
        (STATED_MESH, {"tolerance": 1e-5}, Settings(tolerance=1e-5)),
        (STATED_MESH, {"cutoff": "0.9", "pme_grid": "24"}, Settings(cutoff=0.9, pme_grid=(24, 24, 24))),
        (Settings(), {"pme_grid": "24,25,27"}, Settings(pme_grid=(24, 25, 27))),
        (
            CHARMM,
            {"lj_pme": True},
            Settings(cutoff=1.2, lj_modifier="potential-shift", tail_correction=False, lj_pme=True),
        ),
        (Settings(lj_cutoff=1.4, lj_pme=True), {"cutoff": "none"}, Settings(cutoff=None)),
        (
            Settings(coulomb="cutoff"),
            {"lj_pme": True, "tolerance": 1e-5, "lj_cutoff": 1.2, "relative_permittivity": 15},
            Settings(1.0, "cutoff", 1e-5, lj_cutoff=1.2, lj_pme=True, relative_permittivity=15),
        ),
        (nbocl.Settings(lj_cutoff=0.8), {"cutoff": "1.2"}, nbocl.Settings(cutoff=1.2)),
    ],
)
def test_settings(base, options, expected):
    assert inputs(**options).settings(base) == expected


@pytest.mark.parametrize(
    ("base", "options", "message"),
    [
        (Settings(), {"dielectric": 60}, "--dielectric has no effect.*--coulomb reaction-field"),
        (Settings(cutoff=None), {"coulomb": "pme"}, "--coulomb has no effect without a cutoff"),
        (Settings(), {"cutoff": "9A"}, "--cutoff is '9A'"),
        (CHARMM, {"cutoff": "0.9"}, "switch_distance is 1.0.*0.9 nm"),
        (
            Settings(),
            {"lj_pme": True, "tail_correction": True},
            "--tail-correction has no effect with LJ-PME",
        ),
    ],
)
def test_an_option_that_cannot_apply_is_refused(base, options, message):
    with pytest.raises(nbocl.Error, match=message):
        inputs(**options).settings(base)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("3", 3 * np.eye(3)),
        ("3,4,5", np.diag([3, 4, 5])),
        ("3 4 5", np.diag([3, 4, 5])),
        ("2 2 2 60 60 90", [[2, 0, 0], [0, 2, 0], [1, 1, 2**0.5]]),
        ("3 0 0 -1 3 0 -1 -1e0 3", [[3, 0, 0], [-1, 3, 0], [-1, -1, 3]]),
    ],
)
def test_the_ways_to_give_a_box(words, expected):
    _, box, *rest = join_number_lists(["--box", *words.split(), "1e.pdb", "-o", "1"])
    assert rest == ["1e.pdb", "-o", "1"]
    np.testing.assert_allclose(inputs(box=box)._given_box(), expected, atol=1e-12)
