"""Amber topologies (prmtop), through OpenMM's reader."""

from pathlib import Path

from ...model.errors import InputError
from ..coordinates import stated_box
from ..files import Kind, open_text, plain_copy, reading
from ..topologies import AMBER, CHARMM, Source, create_system, imported


def read_amber(path: Path, constraints: str) -> Source:
    """Read a prmtop."""
    from openmm import app

    with reading(path, Kind.PRMTOP), plain_copy(path) as name:
        with open_text(path) as file:
            text = file.read()
        if "%FLAG POINTERS" not in text:
            raise ValueError("it has no %FLAG POINTERS section")
        # OpenMM's reader silently ignores these sections.
        for flag, physics in (("AMOEBA_FORCEFIELD", "AMOEBA"), ("POLARIZABILITY", "induced dipoles")):
            if f"%FLAG {flag}" in text:
                raise InputError(f"{path} uses {physics} (%FLAG {flag}); nbocl computes fixed charges only")
        prmtop = app.AmberPrmtopFile(name)
        box = stated_box(prmtop.topology.getPeriodicBoxVectors())
        usual = CHARMM if "%FLAG CTITLE" in text else AMBER
        created = create_system(prmtop, constraints)
    return Source(imported(path, created, prmtop.topology), usual, box, isolated=box is None)
