"""Topologies as nbocl read them when it wrote checkpoints of versions 1 and 2, faults included.

Those checkpoints hold only digests of the arrays that were read. Reading the files in the same way is the
one means of telling that they have not changed since. No energy is computed from the result, and nothing
here is to be corrected.
"""

import math
import re
import warnings
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..model import Indices, System
from ..model.bonded import Terms
from ..model.origin import Origin
from .files import Kind, is_compressed, kind_of, open_text, plain_copy
from .openmm.nonbonded import with_listed_pairs
from .openmm.system import from_openmm
from .openmm.xml_files import read_serialized


def read_as_before(origin: Origin, version: int) -> System | None:
    """Return the system as it was read for this version of the checkpoint, or None if it could not be."""
    with warnings.catch_warnings(action="ignore"):
        try:
            system = _read(origin)
        except MemoryError:
            raise
        except Exception:  # OpenMM's readers raise all kinds. No run was ever started from such files.
            return None
    return _with_wrapped_impropers(system) if version == 1 else system


def _read(origin: Origin) -> System:
    from openmm import app

    path, kind = origin.topology, kind_of(origin.topology)
    bonds = {"none": None, "all-bonds": app.AllBonds}.get(origin.constraints or "", app.HBonds)
    rigid = {"constraints": bonds, "rigidWater": True}
    if kind is Kind.SYSTEM:
        return read_serialized(path, {}).system
    if kind is Kind.TOP:
        return _read_gromacs(path, origin.include_dir, rigid)
    with plain_copy(path) as name, ExitStack() as stack:
        if kind is Kind.PRMTOP:
            return from_openmm(app.AmberPrmtopFile(name).createSystem(**rigid))
        if kind is Kind.PSF:
            return from_openmm(app.CharmmPsfFile(name).createSystem(_charmm_parameters(origin), **rigid))
        topology = (app.PDBFile if kind is Kind.PDB else app.PDBxFile)(name).topology
        files = [
            stack.enter_context(open_text(Path(file))) if is_compressed(Path(file)) else file
            for file in origin.parameters
        ]
        return from_openmm(app.ForceField(*files).createSystem(topology, **rigid))


def _with_wrapped_impropers(system: System) -> System:
    """Version 1 took every harmonic improper the short way round."""
    rows = [system._bonded.impropers]
    for term in system._terms:
        if term.name == "improper":
            rows.append(Terms(term._entries, np.column_stack([term.values["theta0"], term.values["k"]])))
    bonded = replace(system._bonded, impropers=Terms(*map(np.vstack, zip(*rows, strict=True))))
    return replace(system, _bonded=bonded, _terms=tuple(t for t in system._terms if t.name != "improper"))


def _charmm_parameters(origin: Origin) -> Any:
    from openmm import app

    class AtomTypes(dict):
        def __setitem__(self, name: str, atom_type: Any) -> None:
            if name in self:
                atom_type.nbfix = self[name].nbfix
            super().__setitem__(name, atom_type)

    parameters = app.CharmmParameterSet()
    parameters.atom_types_str = AtomTypes()
    readers = {
        Kind.CHARMM_TOPOLOGY: parameters.readTopologyFile,
        Kind.CHARMM_PARAMETERS: parameters.readParameterFile,
        Kind.CHARMM_STREAM: parameters.readStreamFile,
    }
    for path in 2 * sorted(map(Path, origin.parameters), key=lambda path: list(readers).index(kind_of(path))):
        with plain_copy(path) as name:
            readers[kind_of(path)](name)
    return parameters


def _read_gromacs(path: Path, include_dir: Path | None, rigid: dict[str, Any]) -> System:
    from openmm import app

    class Reader(app.GromacsTopFile):
        def _processFile(self, file: str) -> None:
            with open_text(Path(file)) as text:
                for line in re.sub(r"\\[^\S\n]*\n", " ", text.read()).split("\n"):
                    self._processLine(" " + line, file)

        def _processAtomType(self, line: str) -> None:
            super()._processAtomType(re.sub(r"^(\s*(?:\S+\s+){3}\d)(?=\s)", r"\1.0", line))

    top = Reader(str(path), includeDir=None if include_dir is None else str(include_dir))
    exclusions: list[Indices] = []
    pairs: list[Indices] = []
    coefficients, first = [], 0
    for name, count in top._molecules:
        molecule = top._moleculeTypes[name]
        starts = first + len(molecule.atoms) * np.arange(count)[:, None, None]
        first += len(molecule.atoms) * count
        for table, own in ((exclusions, _exclusions(molecule)), (pairs, [row[:2] for row in molecule.pairs])):
            table.append((starts + np.array(own, np.int64).reshape(-1, 2) - 1).reshape(-1, 2))
        stated = [_pair_coefficients(top, molecule, fields) for fields in molecule.pairs]
        coefficients.append(np.tile(np.reshape(stated, (-1, 2)), (count, 1)))
    system = from_openmm(top.createSystem(**rigid))
    listed = np.vstack(exclusions), np.vstack(pairs), np.vstack(coefficients)
    names = {"GROMOSBondForce": "bond", "GROMOSAngleForce": "angle"}
    return replace(
        system,
        particles=with_listed_pairs(
            system.particles, *listed, float(top._defaults[4]), float(top._defaults[3])
        ),
        _bonded=replace(system._bonded, direct={}),
        _terms=tuple(replace(t, name=names.get(t.name, t.name), _periodic=True) for t in system._terms),
    )


def _exclusions(molecule: Any) -> list[tuple[int, int]]:
    """Return the pairs, numbered from 1, that are within nrexcl bonds or in [ exclusions ]."""
    neighbours = defaultdict(set)
    for fields in molecule.bonds + [fields for fields in molecule.constraints if fields[2] == "1"]:
        one, other = map(int, fields[:2])
        neighbours[one].add(other)
        neighbours[other].add(one)
    rows = [list(map(int, fields)) for fields in molecule.exclusions]
    for atom in list(neighbours):
        reached = {atom}
        for _ in range(molecule.nrexcl):
            reached = reached.union(*(neighbours[near] for near in reached))
        rows.append([atom, *reached])
    return [(atom, other) for atom, *others in rows for other in others if other != atom]


def _pair_coefficients(top: Any, molecule: Any, fields: list[str]) -> tuple[float, float]:
    types = tuple(molecule.atoms[int(atom) - 1][1] for atom in fields[:2])
    stated = fields if len(fields) >= 5 else top._pairTypes.get(types) or top._pairTypes.get(types[::-1])
    if stated is None:
        return math.nan, math.nan
    first, second = map(float, stated[3:5])
    return (first, second) if top._defaults[1] == "1" else (4 * second * first**6, 4 * second * first**12)
