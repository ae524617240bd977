"""OpenMM's force-field XML files, which give the atoms of a PDB or mmCIF file their parameters."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...model import InputError, Settings, System
from ..bonded_tables import lost_bonds, with_bonds_checked
from ..files import explained, is_compressed, open_binary, open_text
from ..neighbours import without
from ..topologies import AMBER, CHARMM, Rigidity, Source
from .bonded import read_constraints
from .serialized import imported


class ForceField:
    """Force-field files, by path or by the name under which OpenMM ships them.

    Attributes:
        openmm: OpenMM's ForceField of them.
        usual_settings: Those of their family, which their names tell, for a periodic system.
    """

    def __init__(self, names: Sequence[str]) -> None:
        from openmm import app

        self._names = names
        remedy = "give whole XML files or ones that OpenMM ships, of one family and with one water model"
        with explained(f"cannot read {self}", remedy), ExitStack() as stack:
            files = [
                stack.enter_context(open_text(Path(name))) if is_compressed(Path(name)) else name
                for name in names
            ]
            self.openmm = app.ForceField(*files)
        self.usual_settings = _usual_settings(names)

    def __str__(self) -> str:
        return f"the force field {', '.join(self._names)}"

    def apply(self, path: Path, topology: Any, rigidity: Rigidity, **options: Any) -> tuple[Any, System]:
        """Return OpenMM's System and nbocl's for a file's atoms. The options are ``createSystem``'s."""
        from openmm import app

        held = {"none": None, "h-bonds": app.HBonds, "all-bonds": app.AllBonds}[rigidity.bonds]
        remedy = "add the force field that is missing, or let nbocl prepare add the atoms that are"
        with explained(f"cannot apply {self} to {path}", remedy):
            created = self.openmm.createSystem(
                topology, constraints=held, rigidWater=rigidity.water, **options
            )
        system = imported(path, created, topology)
        bonds = np.array([[a.index for a in bond] for bond in topology.bonds()], np.int64).reshape(-1, 2)
        if len(lost_bonds(system, bonds)):
            # OpenMM skips a bond without parameters, and one whose k is 0. Only the second is constrained.
            rigid = self.openmm.createSystem(topology, constraints=app.AllBonds, rigidWater=True)
            system = with_bonds_checked(system, without(bonds, read_constraints(rigid).pairs))
        return created, system


def apply_force_field(path: Path, topology: Any, names: Sequence[str], rigidity: Rigidity) -> Source:
    """Return the topology that these force-field files give a PDB or mmCIF file."""
    if not names:
        raise InputError(
            f"{path} holds no parameters; give a topology (prmtop, top, psf or OpenMM System) as well, or a "
            "force field, as in --forcefield amber14-all.xml --forcefield amber14/tip3p.xml "
            "(forcefield=[...])"
        )
    force_field = ForceField(names)
    return Source(force_field.apply(path, topology, rigidity)[1], force_field.usual_settings)


def _usual_settings(names: Sequence[str]) -> Settings:
    parts = [part.lower() for name in names for part in Path(name).parts[-2:]]
    for family, usual in (("charmm", CHARMM), ("amber", AMBER)):
        if any(part.startswith(family) for part in parts):
            return usual
    return Settings()


def included_files(force_fields: Sequence[str]) -> list[Path]:
    """Return the user's own files that these force fields include, at any depth."""
    paths = [Path(name).resolve() for name in force_fields if Path(name).is_file()]
    given = len(paths)
    for path in paths:  # which grows as includes are found
        with open_binary(path) as file:
            names = [include.attrib["file"] for include in ElementTree.parse(file).findall("Include")]
        places = [(folder / name).resolve() for name in names for folder in (path.parent, Path())]
        paths += [place for place in dict.fromkeys(places) if place.is_file() and place not in paths]
    return paths[given:]
