"""Files that hold a force field's parameters, turned into an OpenMM System by OpenMM's readers."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..model.arrays import Floats
from ..model.errors import InputError
from ..model.settings import Settings
from ..model.system import System
from .coordinates import stated_box
from .files import Kind, explained, is_compressed, open_text, plain_copy, reading

AMBER = Settings(cutoff=0.9)
CHARMM = Settings(cutoff=1.2, lj_modifier="force-switch", switch_distance=1.0, tail_correction=False)


@dataclass(frozen=True, eq=False)
class Source:
    """What a topology file gives.

    Attributes:
        system: OpenMM's System.
        topology: OpenMM's Topology, if the file names its atoms.
        usual: The settings that the force field is usually run with in a box; None if ``system`` states them.
        box: The file's own box, in nm.
        isolated: Whether the file says that the system is not periodic.
        amend: Corrects what OpenMM's reader does differently from the file's own engine.
    """

    system: Any
    topology: Any = None
    usual: Settings | None = None
    box: Floats | None = None
    isolated: bool = False
    amend: Callable[[System], System] | None = None


def create_system(reader: Any, *arguments: Any) -> Any:
    """Return the OpenMM System of one of OpenMM's readers, with rigid water and rigid bonds to hydrogen."""
    from openmm import app

    return reader.createSystem(*arguments, constraints=app.HBonds, rigidWater=True)


def read_serialized(path: Path) -> Source:
    """Read the XML of an OpenMM System."""
    import openmm

    with reading(path, Kind.SYSTEM), open_text(path) as file:
        text = file.read()
        # OpenMM's parser takes a file that breaks off for a smaller system, or crashes on it.
        if not text.rstrip().endswith("</System>"):
            raise ValueError("it is cut short, and does not end in </System>")
        # OpenMM would unpickle, and so run, whatever code this force holds.
        if 'type="PythonForce"' in text:
            raise ValueError("it has a PythonForce, which nbocl cannot compute; remove that force")
        return Source(openmm.XmlSerializer.deserialize(text))


def read_amber(path: Path) -> Source:
    """Read a prmtop."""
    from openmm import app

    with reading(path, Kind.PRMTOP), plain_copy(path) as name:
        with open_text(path) as file:
            text = file.read()
        if "%FLAG POINTERS" not in text:
            raise ValueError("it has no %FLAG POINTERS section")
        # OpenMM's reader passes over these sections in silence.
        for flag, physics in (("AMOEBA_FORCEFIELD", "AMOEBA"), ("POLARIZABILITY", "induced dipoles")):
            if f"%FLAG {flag}" in text:
                raise InputError(f"{path} uses {physics} (%FLAG {flag}); nbocl computes fixed charges only")
        prmtop = app.AmberPrmtopFile(name)
        box = stated_box(prmtop.topology.getPeriodicBoxVectors())
        usual = CHARMM if "%FLAG CTITLE" in text else AMBER
        return Source(create_system(prmtop), prmtop.topology, usual, box, isolated=box is None)


class _AtomTypes(dict):
    """CHARMM atom types by name. A type that is declared again keeps its NBFIX entries."""

    def __setitem__(self, name: str, atom_type: Any) -> None:
        if name in self:
            atom_type.nbfix = self[name].nbfix
        super().__setitem__(name, atom_type)


def read_charmm(path: Path, parameter_files: Sequence[tuple[Path, Kind]]) -> Source:
    """Read a psf with its residue topology, parameter and stream files."""
    from openmm import app

    if not parameter_files:
        raise InputError(f"{path} holds no parameters; give its CHARMM .prm, .str and .rtf files as well")
    parameters = app.CharmmParameterSet()
    parameters.atom_types_str = _AtomTypes()
    readers = {
        Kind.CHARMM_TOPOLOGY: parameters.readTopologyFile,
        Kind.CHARMM_PARAMETERS: parameters.readParameterFile,
        Kind.CHARMM_STREAM: parameters.readStreamFile,
    }
    ordered = sorted(parameter_files, key=lambda entry: list(readers).index(entry[1]))
    # OpenMM drops an NBFIX for a type that a later file declares. The second pass knows every type.
    for repeated in (False, True):
        for file, kind in ordered:
            with reading(file, kind), plain_copy(file) as name, warnings.catch_warnings():
                if repeated:
                    warnings.simplefilter("ignore")
                readers[kind](name)
    with reading(path, Kind.PSF), plain_copy(path) as name:
        # OpenMM takes a missing section for an empty one, which would lose the exclusions.
        if "!NIMPHI" not in Path(name).read_text().upper():
            raise ValueError("it ends before its !NIMPHI section")
        psf = app.CharmmPsfFile(name)
    names = ", ".join(str(file) for file, _ in ordered)
    with explained(f"cannot find parameters for {path} in {names}", "add the file that has them"):
        return Source(create_system(psf, parameters), psf.topology, CHARMM)


def apply_force_field(path: Path, topology: Any, force_fields: Sequence[str]) -> Source:
    """Give the atoms of a PDB or mmCIF file their parameters, from XML files or those that OpenMM ships."""
    from openmm import app

    if not force_fields:
        raise InputError(
            f"{path} holds no parameters; give a topology (prmtop, top, psf or OpenMM System) as well, or a "
            "force field, as in --forcefield amber14-all.xml --forcefield amber14/tip3p.xml "
            "(forcefield=[...])"
        )
    names = ", ".join(force_fields)
    with explained(f"cannot read the force field {names}", "give a whole XML file, or one that OpenMM ships"):
        files = [open_text(Path(name)) if is_compressed(Path(name)) else name for name in force_fields]
        try:
            force_field = app.ForceField(*files)
        finally:
            for file in files:
                if not isinstance(file, str):
                    file.close()
    with explained(
        f"cannot apply the force field {names} to {path}", "add the force field or the atoms that are missing"
    ):
        system = create_system(force_field, topology)
    families = [part.lower() for name in force_fields for part in Path(name).parts[-2:]]
    for family, usual in (("charmm", CHARMM), ("amber", AMBER)):
        if any(name.startswith(family) for name in families):
            return Source(system, topology, usual)
    return Source(system, topology, Settings())
