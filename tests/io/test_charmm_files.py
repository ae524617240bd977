"""CHARMM's NBFIX, against the equations of the CHARMM force field."""

import itertools

import numpy as np
import pytest
from samples import CHAIN

import nbocl

TYPES = ["CA", "CM", "CM", "CB", "CB"]
BACKBONE = """\
* backbone
*
ATOMS
MASS 1 CA 12.011
MASS 2 CM 12.011
NONBONDED nbxmod 5 e14fac 1.0
CA 0.0 -0.10 2.0 0.0 -0.02 1.9
CM 0.0 -0.05 2.1 0.0 -0.01 1.8
NBFIX
CA CB -0.30 3.5 {fix_14}
END
"""
TAIL = """\
* tail
*
ATOMS
MASS 3 CB 12.011
BONDS
CA CM 200 1.5
CM CM 200 1.5
CM CB 200 1.5
CB CB 200 1.5
NONBONDED nbxmod 5 e14fac 1.0
CB 0.0 -0.08 2.05 0.0 -0.04 1.7
END
"""


def write_files(folder, fix_14):
    atoms = [
        f"{index:8d} SEG  1    MOL  C{index}   {name:4s}   0.000000       12.0110           0"
        for index, name in enumerate(TYPES, start=1)
    ]
    bonds = "".join(f"{index:8d}{index + 1:8d}" for index in range(1, 5))
    empty = [f"       0 !{name}\n\n" for name in ("NTHETA", "NPHI", "NIMPHI", "NDON", "NACC", "NNB")]
    sections = [
        "PSF\n",
        "       1 !NTITLE\n* chain\n",
        "       5 !NATOM",
        *atoms,
        "",
        "       4 !NBOND",
        bonds,
    ]
    rows = [
        f"{index:5d}    1 MOL  C{index}  {x:10.5f}{y:10.5f}{z:10.5f} SEG  1      0.00000"
        for index, (x, y, z) in enumerate(10 * CHAIN, start=1)
    ]
    texts = {
        "chain.psf": "\n".join(
            [*sections, "", *empty, "       1       0 !NGRP\n       0       0       0\n\n"]
        ),
        "chain.crd": "\n".join(["* chain", "*", "    5", *rows, ""]),
        "backbone.prm": BACKBONE.format(fix_14=fix_14),
        "tail.prm": TAIL,
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


def charmm_energy(first, second, depth, minimum):
    """In kJ/mol, from a depth in kcal/mol and the distance of the minimum in Å."""
    ratio = minimum / np.linalg.norm(10 * (CHAIN[first] - CHAIN[second]))
    return 4.184 * depth * (ratio**12 - 2 * ratio**6)


@pytest.mark.parametrize(("fix_14", "values"), [("", (0.30, 3.5)), ("-0.15 3.2", (0.15, 3.2))])
def test_an_nbfix_also_applies_to_a_1_4_pair_in_any_order_of_files(tmp_path, fix_14, values):
    psf, crd, *parameters = write_files(tmp_path, fix_14)
    for ordered in itertools.permutations(parameters):
        system = nbocl.load(crd, *ordered, psf)
        terms = nbocl.reference.compute(
            system.particles, nbocl.Settings(cutoff=None), system.positions, None
        ).terms
        ordinary_14 = charmm_energy(1, 4, np.sqrt(0.01 * 0.04), 1.8 + 1.7)
        assert terms["lj_14"] == pytest.approx(charmm_energy(0, 3, *values) + ordinary_14)
        assert terms["lj"] == pytest.approx(charmm_energy(0, 4, 0.30, 3.5))


def test_the_usual_settings_are_charmm36s(tmp_path):
    assert nbocl.load(*write_files(tmp_path, "")).settings == nbocl.Settings(
        cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0, tail_correction=False
    )


def test_missing_parameters_are_named(tmp_path):
    psf, crd, backbone, _ = write_files(tmp_path, "")
    with pytest.raises(nbocl.Error, match=r"chain.psf holds no parameters; .*\.prm"):
        nbocl.load(psf, crd)
    with pytest.raises(nbocl.Error, match=r"chain.psf in .*backbone.prm: .*CB"):
        nbocl.load(psf, crd, backbone)


def test_a_psf_cut_after_its_atoms_is_not_taken_for_one_without_bonds(tmp_path):
    psf, *others = write_files(tmp_path, "")
    psf.write_text(psf.read_text().partition("       4 !NBOND")[0])
    with pytest.raises(nbocl.Error, match=r"chain.psf .*ends before"):
        nbocl.load(psf, *others)
