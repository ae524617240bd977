"""CHARMM topologies (psf) and their parameter files, through OpenMM's readers."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...model.errors import InputError
from ..files import Kind, explained, plain_copy, reading
from ..topologies import CHARMM, Source, create_system, imported


class _AtomTypes(dict):
    """CHARMM atom types by name. A type that is declared again keeps its NBFIX entries."""

    def __setitem__(self, name: str, atom_type: Any) -> None:
        if name in self:
            atom_type.nbfix = self[name].nbfix
        super().__setitem__(name, atom_type)


def read_charmm(path: Path, parameter_files: Sequence[tuple[Path, Kind]], constraints: str) -> Source:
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
        created = create_system(psf, constraints, parameters)
    return Source(imported(path, created, psf.topology), CHARMM)
