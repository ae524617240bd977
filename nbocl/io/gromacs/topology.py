"""GROMACS topologies.

OpenMM reads the files and makes the bonded terms. The exclusions and 1-4 pairs are made here, since OpenMM
derives them from the bonds and dihedrals, where GROMACS follows nrexcl and [ pairs ] alone.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...model.arrays import Floats, Indices
from ...model.errors import InputError
from ...model.settings import Settings
from ...model.system import System
from ..files import UNREADABLE, Kind, open_text, reading
from ..openmm.nonbonded import with_listed_pairs
from ..topologies import CHARMM, Source, create_system, imported

# Sections that OpenMM's reader silently ignores, or misreads.
NONBONDED_SECTIONS = {
    "intermolecular_interactions",
    "pairs_nb",
    "polarization",
    "thole_polarization",
    "water_polarization",
}
TERM_NAMES = {"GROMOSBondForce": "bond", "GROMOSAngleForce": "angle"}  # by OpenMM's names for them
RESTRAINT_SECTIONS = re.compile(r"\w+_restraints(_z)?")


def read_gromacs(
    path: Path, include_dir: Path | None, constraints: str, define: Sequence[str] = ()
) -> Source:
    """Read a top file and the files that it includes."""
    if include_dir is not None and not include_dir.is_dir():
        raise InputError(f"the include folder {include_dir} does not exist; give the folder that holds *.ff")
    with reading(path, Kind.TOP):
        top, sections = _parse(path, include_dir)
        if not top._molecules:
            raise ValueError("it lists no [ molecules ]")
        for section in sorted(sections & NONBONDED_SECTIONS):
            raise InputError(f"{path} has a section [ {section} ], which nbocl cannot compute; remove it")
        exclusions, pairs, coefficients = _listed_pairs(top)
        created = create_system(top, constraints)
    rule, lj_scale, coulomb_scale = top._defaults[1], float(top._defaults[3]), float(top._defaults[4])
    restraints = tuple(f"[ {name} ]" for name in sorted(sections) if RESTRAINT_SECTIONS.fullmatch(name))

    def correct(system: System) -> System:
        return replace(
            system,
            particles=with_listed_pairs(
                system.particles, exclusions, pairs, coefficients, coulomb_scale, lj_scale
            ),
            # GROMACS takes every bonded term through the nearest images.
            _bonded=replace(system._bonded, unsupported=system._bonded.unsupported + restraints, direct={}),
            _terms=tuple(
                replace(term, name=TERM_NAMES.get(term.name, term.name), _periodic=True)
                for term in system._terms
            ),
        )

    is_charmm = rule == "2" and lj_scale == coulomb_scale == 1 and top._pairTypes
    return Source(correct(imported(path, created, top.topology)), CHARMM if is_charmm else Settings())


def _parse(path: Path, include_dir: Path | None) -> tuple[Any, set[str]]:
    """Return OpenMM's reader, and the names of the sections that apply to the molecules in the system."""
    from openmm import app

    seen = set()

    class Reader(app.GromacsTopFile):
        """OpenMM's reader, made to open files as nbocl does and to say where it failed."""

        def _processFile(self, file: str) -> None:
            with open_text(Path(file)) as text:
                lines = text.read().split("\n")
            pending = ""
            for number, line in enumerate(lines, start=1):
                if line.rstrip().endswith("\\"):
                    pending += " " + line.rstrip()[:-1]
                    continue
                try:
                    self._processLine(f"{pending} {line}", file)
                except InputError:
                    raise
                except ValueError as error:
                    raise InputError(f"{file}, line {number}: {_with_remedy(str(error))}") from error
                pending = ""
                if self._currentCategory != "moleculetype":
                    seen.add((self._currentCategory, self._currentMoleculeType))

        def _processAtomType(self, line: str) -> None:
            # OpenMM takes any one character in the fourth column, a charge of 0 too, for the particle type.
            super()._processAtomType(re.sub(r"^(\s*(?:\S+\s+){3}\d)(?=\s)", r"\1.0", line))

    top = Reader(str(path), includeDir=None if include_dir is None else str(include_dir))
    used = [top._moleculeTypes[name] for name, count in top._molecules if count > 0]
    return top, {name for name, molecule in seen if molecule in used or name == "intermolecular_interactions"}


def _with_remedy(message: str) -> str:
    if missing := re.match(r"Could not locate #include file: (.*)", message):
        return (
            f"cannot find the included file {missing[1]}; name the folder to look in with --include-dir "
            "(include_dir=), usually share/gromacs/top of a GROMACS installation"
        )
    return f"{' '.join(message.split())}; {UNREADABLE}"


def _listed_pairs(top: Any) -> tuple[Indices, Indices, Floats]:
    """Return the system's exclusions, its 1-4 pairs, and their C6 and C12, NaN where they are generated."""
    exclusions, pairs, coefficients, first = [], [], [], 0
    for name, count in top._molecules:
        molecule = top._moleculeTypes[name]
        starts = first + len(molecule.atoms) * np.arange(count)[:, None, None]
        first += len(molecule.atoms) * count
        excluded = _exclusions(molecule)
        own = [_atoms(fields[:2]) for fields in molecule.pairs]
        for pair in own:
            if count and (min(pair), max(pair)) not in excluded:
                raise ValueError(
                    f"atoms {pair[0] + 1} and {pair[1] + 1} of {name} are in [ pairs ] but not excluded, so "
                    "they would interact twice; raise nrexcl, or add them to [ exclusions ]"
                )
        exclusions.append((starts + np.array(list(excluded), np.int64).reshape(-1, 2)).reshape(-1, 2))
        pairs.append((starts + np.array(own, np.int64).reshape(-1, 2)).reshape(-1, 2))
        stated = [_pair_coefficients(top, molecule, fields) for fields in molecule.pairs]
        coefficients.append(np.tile(np.reshape(stated, (-1, 2)), (count, 1)))
    return np.vstack(exclusions), np.vstack(pairs), np.vstack(coefficients)


def _atoms(fields: list[str]) -> list[int]:
    return [int(field) - 1 for field in fields]


def _exclusions(molecule: Any) -> set[tuple[int, int]]:
    """Return the pairs, lower index first, that are within nrexcl bonds or in [ exclusions ]."""
    neighbours = defaultdict(set)
    for fields in molecule.bonds + [fields for fields in molecule.constraints if fields[2] == "1"]:
        one, other = _atoms(fields[:2])
        neighbours[one].add(other)
        neighbours[other].add(one)
    excluded = set()
    for atom in list(neighbours):
        reached = {atom}
        for _ in range(molecule.nrexcl):
            reached = reached.union(*(neighbours[near] for near in reached))
        excluded |= {(atom, other) for other in reached if other > atom}
    for atom, *others in map(_atoms, molecule.exclusions):
        excluded |= {(min(atom, other), max(atom, other)) for other in others if other != atom}
    return excluded


def _pair_coefficients(top: Any, molecule: Any, fields: list[str]) -> tuple[float, float]:
    types = tuple(molecule.atoms[atom][1] for atom in _atoms(fields[:2]))
    stated = fields if len(fields) >= 5 else top._pairTypes.get(types) or top._pairTypes.get(types[::-1])
    if stated is None:
        return math.nan, math.nan  # OpenMM refuses this if gen-pairs is off
    first, second = map(float, stated[3:5])
    return (first, second) if top._defaults[1] == "1" else (4 * second * first**6, 4 * second * first**12)
