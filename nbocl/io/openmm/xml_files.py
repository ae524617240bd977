"""OpenMM's XML files: serialized Systems and force fields."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...model import InputError, Settings, System
from ..bonded_tables import lost_bonds, with_bonds_checked
from ..files import Kind, explained, is_compressed, open_binary, open_text, read_text, reading
from ..neighbours import without
from ..topologies import AMBER, CHARMM, Rigidity, Source
from .bonded import read_constraints
from .couplings import couplings_parameters, read_couplings
from .system import from_openmm


def read_serialized(path: Path, parameters: Mapping[str, float]) -> Source:
    """Read the XML of an OpenMM System, with the values that a State gives its global parameters."""
    with reading(path, Kind.SYSTEM):
        text = read_text(path)
        # OpenMM's parser takes a file that breaks off for a smaller system, or crashes on it.
        if not text.rstrip().endswith("</System>"):
            raise ValueError("it is cut short, and does not end in </System>")
        # OpenMM would unpickle, and so run, whatever code this force holds.
        if 'type="PythonForce"' in text:
            raise ValueError("it has a PythonForce, which nbocl cannot compute; remove that force")
        system = _deserialize(text)
    for force in system.getForces():
        for index in range(getattr(force, "getNumGlobalParameters", int)()):
            if (name := force.getGlobalParameterName(index)) in parameters:
                force.setGlobalParameterDefaultValue(index, parameters[name])
    read, couplings = _imported(path, system), read_couplings(system, parameters)
    kept = {**read._state_parameters, **couplings_parameters(system, parameters)}
    return Source(replace(read, _couplings=couplings, _state_parameters=kept))


def _imported(path: Path, system: Any, topology: Any = None) -> System:
    """Return the System of the OpenMM System that was made from this file."""
    try:
        return from_openmm(system, topology=topology)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _deserialize(text: str) -> Any:
    import openmm

    try:
        return openmm.XmlSerializer.deserialize(text)
    except openmm.OpenMMException as error:
        if plugin := re.search(r"no serialization proxy registered for type \W?(\w+)", str(error)):
            raise ValueError(
                f"it has a {plugin[1]}, from a plugin of OpenMM, which nbocl lacks; remove that force"
            ) from error
        if "Unsupported version" in str(error):
            raise ValueError(f"it is from a later OpenMM than {openmm.__version__}; update OpenMM") from error
        raise


def apply_force_field(path: Path, topology: Any, force_fields: Sequence[str], rigidity: Rigidity) -> Source:
    """Give the atoms of a PDB or mmCIF file their parameters, from XML files or those that OpenMM ships."""
    from openmm import app

    if not force_fields:
        raise InputError(
            f"{path} holds no parameters; give a topology (prmtop, top, psf or OpenMM System) as well, or a "
            "force field, as in --forcefield amber14-all.xml --forcefield amber14/tip3p.xml "
            "(forcefield=[...])"
        )
    names = ", ".join(force_fields)
    remedy = "give a whole XML file, or one that OpenMM ships"
    with explained(f"cannot read the force field {names}", remedy), ExitStack() as stack:
        files = [
            stack.enter_context(open_text(Path(name))) if is_compressed(Path(name)) else name
            for name in force_fields
        ]
        force_field = app.ForceField(*files)
    held = {"none": None, "h-bonds": app.HBonds, "all-bonds": app.AllBonds}[rigidity.bonds]
    remedy = "add the force field or the atoms that are missing"
    with explained(f"cannot apply the force field {names} to {path}", remedy):
        created = force_field.createSystem(topology, constraints=held, rigidWater=rigidity.water)
    system = _imported(path, created, topology)
    bonds = np.array([[atom.index for atom in bond] for bond in topology.bonds()], np.int64).reshape(-1, 2)
    if len(lost_bonds(system, bonds)):
        # OpenMM skips a bond without parameters, and one whose k is 0. Only the second can be constrained.
        rigid = force_field.createSystem(topology, constraints=app.AllBonds, rigidWater=True)
        system = with_bonds_checked(system, without(bonds, read_constraints(rigid).pairs))
    families = [part.lower() for name in force_fields for part in Path(name).parts[-2:]]
    for family, usual in (("charmm", CHARMM), ("amber", AMBER)):
        if any(name.startswith(family) for name in families):
            return Source(system, usual)
    return Source(system, Settings())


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
