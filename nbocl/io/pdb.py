"""PDB files: every atom, in the order of the file. OpenMM adds the bonds where they are wanted."""

import io
import itertools
import string
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..model.arrays import Floats
from .cells import cell_box, compact_box
from .residues import Numbering, unwrapped
from .units import ANGSTROM

ATOM_RECORDS = ("ATOM", "HETATM")
CRYST1_COLUMNS = (6, 15, 24, 33, 40, 47, 54)
LINE_LENGTH = 54  # up to the last coordinate, or the last angle


class Model(NamedTuple):
    """A model's ATOM, HETATM and TER records, the last cell before its end, and the record that ends it."""

    records: list[str]
    cell: list[float] | None
    ending: str

    @property
    def atoms(self) -> list[str]:
        return [line for line in self.records if not line.startswith("TER")]

    def positions(self) -> Floats:
        """Return them in nm."""
        rows = [(line[30:38], line[38:46], line[46:54]) for line in self.atoms]
        return ANGSTROM * np.array(rows, np.float64).reshape(-1, 3)

    def box(self, compact: bool = False) -> Floats | None:
        """Return the vectors in nm, if there are any."""
        return (compact_box if compact else cell_box)(self.cell[:3], self.cell[3:]) if self.cell else None

    def numbering(self) -> Numbering | None:
        """Return the residues of the atoms, unless their numbers have been lost to asterisks."""
        atoms = self.atoms
        try:
            numbers = _residue_numbers([line[22:26] for line in atoms], [line[26] for line in atoms])
        except ValueError:
            return None
        columns = slice(26, 27), slice(21, 22), slice(72, 76)
        insertions, chains, segments = ([line[column].strip() for line in atoms] for column in columns)
        names = [(line[17:21].strip(), line[12:16].strip()) for line in atoms]
        return Numbering(numbers, insertions, chains, segments, names)


def read_models(lines: Iterable[str]) -> Iterator[Model]:
    """Yield the models one by one. An atom that has alternate locations is taken at its first."""
    records: list[str] = []
    first_seen: dict[str, str] = {}
    cell = None
    for line in lines:
        if line.startswith(ATOM_RECORDS) and len(line.rstrip()) >= LINE_LENGTH:
            if line[16] == " " or _is_first_location(line, records, first_seen):
                records.append(line)
        elif records and line.startswith("TER"):
            records.append(line)
        elif records and line.startswith(("END", "MODEL")):
            yield Model(records, cell, line[:6].strip())
            records, first_seen = [], {}
        elif line.startswith("CRYST1") and len(line.rstrip()) >= LINE_LENGTH:
            cell = [float(line[start:end]) for start, end in itertools.pairwise(CRYST1_COLUMNS)]
    if records:
        yield Model(records, cell, "")


def read_structure(lines: Iterable[str]) -> Model:
    """Return the first model. After END may come a second frame, or the atoms of an appended file."""

    def names(model: Model) -> list[str]:
        return [line[12:27] for line in model.atoms]

    models = read_models(lines)
    whole = next(models, Model([], None, ""))
    so_far = names(whole)
    while whole.ending == "END" and (part := next(models, None)) and (added := names(part)) != so_far:
        so_far += added
        whole.records.extend(part.records)
        whole = Model(whole.records, whole.cell or part.cell, part.ending)
    return whole


def _is_first_location(line: str, records: list[str], first_seen: dict[str, str]) -> bool:
    """Another location may even be of another kind of residue, none of whose atoms then count."""
    residue, atom = line[21:27], line[12:16] + line[21:27]
    if records and records[-1][12:16] + records[-1][21:27] == atom and records[-1][16] == " ":
        return False
    kind = line[17:21]
    return first_seen.setdefault(residue, kind) == kind and first_seen.setdefault(atom, line[16]) == line[16]


def _residue_numbers(fields: list[str], insertions: list[str]) -> list[int]:
    """Past 9999, writers start again, spill a digit into the insertion code, or use letters.

    Each has its own way with letters, and all count on by one, so those are counted here too.
    """
    numbers: list[int] = []
    before, counting = "", False
    for field, insertion in zip(fields, insertions, strict=True):
        text = field + insertion * insertion.isdigit()
        if text == before:
            numbers.append(numbers[-1])
            continue
        is_decimal = text.strip().removeprefix("-").isdigit()
        if not is_decimal and not (numbers and text.strip().isalnum()):
            raise ValueError(text)
        # In hexadecimal, such as 2710 for 10000, many numbers have no letter.
        turns_hexadecimal = not is_decimal or (before, text) == ("9999", "2710")
        counting = turns_hexadecimal or (counting and _follows(before, text))
        numbers.append(numbers[-1] + 1 if counting else int(text))
        before = text
    return unwrapped(numbers, 4)


def _follows(before: str, text: str) -> bool:
    return set(before) <= set(string.hexdigits) and int(text, 16) == int(before, 16) + 1


def openmm_topology(model: Model, connections: list[str]) -> Any:
    """Return the OpenMM Topology of a model, with standard bonds and those of the CONECT records."""
    from openmm import app

    # OpenMM keeps one atom of each name in a residue, so a repeated name goes in as a spare one.
    spare_names = map("".join, itertools.product("~", *[string.digits + string.ascii_letters] * 3))
    seen: dict[str, int] = {}
    lines, twins, residue, count = [], {}, "", 0
    for line in model.records:
        if line[17:27] != residue or line.startswith("TER"):
            residue, seen = line[17:27], {}
        if not line.startswith("TER"):
            if (first := seen.setdefault(line[12:16].strip(), count)) != count:
                twins[count] = first, bool(line[76:78].strip())
                line = line[:12] + next(spare_names) + line[16:]
            # OpenMM passes over a record whose serial number has grown into its name.
            line, count = "ATOM  " + line[6:16] + " " + line[17:], count + 1
        lines.append(line.rstrip("\n") + "\n")
    topology = app.PDBFile(io.StringIO("".join(lines + connections))).topology
    atoms = list(topology.atoms())
    for index, (first, has_element) in twins.items():
        atoms[index].name = atoms[first].name
        atoms[index].element = atoms[index if has_element else first].element
    if (box := model.box(compact=True)) is not None:
        topology.setPeriodicBoxVectors(box.tolist())
    return topology
