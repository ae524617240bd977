"""The sections of a psf, as CHARMM, psfgen, VMD and ParmEd write it."""

import re
from typing import NamedTuple

import numpy as np

from ...model.arrays import Indices
from ..residues import Numbering

HEADING = re.compile(r"(?m)^[ \t]*(\d+)(?:[ \t]+\d+)?[ \t]*!\s?([A-Z]+).*$")
RESIDUE_ID = re.compile(r"(-?\d+)([A-Z]?)")
# The sections that list terms, and the atoms of each.
WIDTHS = {"NBOND": 2, "NTHETA": 3, "NPHI": 4, "NIMPHI": 4, "NCRTERM": 8}
OTHER_SECTIONS = ("NTITLE", "NATOM", "NNB", "NUMLP", "NDON", "NACC", "NGRP", "MOLNT")


class LonePair(NamedTuple):
    """A massless atom, its hosts, whether their masses weigh in a centre, and three numbers for its place."""

    atom: int
    hosts: list[int]
    by_mass: bool
    values: list[float]


class Psf:
    """The contents of a psf. Atoms count from 0, and all names are in upper case.

    Attributes:
        types: Names, or numbers in CHARMM's older form.
        is_fixed: The atoms that CONS FIX held when the file was written.
        numbering: For each residue.
        terms: The atoms of each term, by the keys of ``WIDTHS``.
        exclusions: Those that the file lists, beyond what its bonds give.
    """

    def __init__(self, text: str) -> None:
        flags, sections = _sections(text.upper())
        rows = _atom_rows(*sections["NATOM"])
        self.names, self.types = [row[4] for row in rows], [row[5] for row in rows]
        if "CMAP" in flags and "NCRTERM" not in sections and {"N", "CA", "C"} <= set(self.names):
            raise ValueError(
                "its first line says CMAP, but it ends before the !NCRTERM section; copy it again, or take "
                "that word out if the protein is to have no such terms"
            )
        atoms, places = len(rows), [row[1:4] for row in rows]
        self.residue_starts = [atom for atom in range(atoms) if not atom or places[atom] != places[atom - 1]]
        segments, ids, self.residue_names = zip(*(places[atom] for atom in self.residue_starts), strict=True)
        numbers, insertions = zip(*(RESIDUE_ID.findall(each)[0] for each in ids), strict=True)
        self.numbering = Numbering(list(map(int, numbers)), insertions, [""] * len(ids), segments)

        charges, masses = np.array([row[6:8] for row in rows], np.float64).T
        for atom in np.flatnonzero(~np.isfinite(charges + masses))[:1]:
            raise ValueError(f"atom {atom + 1} has the charge {charges[atom]} and the mass {masses[atom]}")
        self.charges, self.masses = charges, masses
        self.is_fixed = np.array([row[8:9] == ["1"] for row in rows])
        self.terms: dict[str, Indices] = {}
        for name, width in WIDTHS.items():
            count, body = sections.get(name, (0, ""))
            self.terms[name] = _atoms(name, _integers(name, body, count * width), atoms).reshape(count, width)
        self.exclusions = _exclusions(*sections.get("NNB", (0, "")), atoms)
        self.lone_pairs = _lone_pairs(*sections.get("NUMLP", (0, "")), atoms)


def _sections(text: str) -> tuple[list[str], dict[str, tuple[int, str]]]:
    """Return the words of the first line, and each section's count and text by its name."""
    flags = text.lstrip().partition("\n")[0].split()
    if flags[:1] != ["PSF"]:
        raise ValueError("it does not start with PSF")
    if "DRUDE" in flags:
        raise ValueError(
            "it has Drude particles, which nbocl lacks; use an additive force field, such as CHARMM36"
        )
    _, *parts = HEADING.split(text)
    sections = {name: (int(count), body) for count, name, body in zip(*[iter(parts)] * 3, strict=True)}
    for name in ("NATOM", "NBOND", "NTHETA", "NPHI", "NIMPHI"):
        if name not in sections:
            raise ValueError(f"it ends before its !{name} section")
    for name, (count, _) in sections.items():
        if count and name not in WIDTHS and name not in OTHER_SECTIONS:
            raise ValueError(f"it has a section !{name}, which nbocl cannot compute; give a psf without it")
    return flags, sections


def _atom_rows(count: int, body: str) -> list[list[str]]:
    rows = [row for row in map(str.split, body.split("\n")) if row]
    if len(rows) != count or not count:
        raise ValueError(f"its !NATOM section has {len(rows)} lines for {count} atoms")
    for row in rows:
        if len(row) > 2 and not RESIDUE_ID.match(row[2]):
            row.insert(1, "")  # the segment has no name
        if len(row) < 8 or not RESIDUE_ID.match(row[2]):
            raise ValueError(f"the line of atom {row[0]} lacks its residue, name, type, charge or mass")
    return rows


def _integers(name: str, body: str, count: int) -> Indices:
    words = body.split()
    if len(words) != count:
        raise ValueError(f"its !{name} section has {len(words)} numbers, where there should be {count}")
    return np.array(words, np.int64)


def _atoms(name: str, numbers: Indices, atoms: int) -> Indices:
    for number in numbers[(numbers < 1) | (numbers > atoms)][:1]:
        raise ValueError(f"its !{name} section names atom {number} of {atoms}")
    return numbers - 1


def _exclusions(count: int, body: str, atoms: int) -> Indices:
    """The section has the partners of all atoms in a row, and then where each atom's partners end."""
    if not count:
        return np.zeros((0, 2), np.int64)
    partners, ends = np.split(_integers("NNB", body, count + atoms), [count])
    sizes = np.diff(np.maximum.accumulate(ends), prepend=0)
    if sizes.sum() != count or sizes[0] < 0:
        raise ValueError(f"its !NNB section gives its atoms {sizes.sum()} of its {count} exclusions")
    owners = np.repeat(np.arange(atoms), sizes)
    real = (partners != 0) & (partners != owners + 1)
    return np.column_stack([owners[real], _atoms("NNB", partners[real], atoms)])


def _lone_pairs(count: int, body: str, atoms: int) -> list[LonePair]:
    """The section has six words for each lone pair, and then a list of each one followed by its hosts."""
    words = body.split()
    listed = _atoms("NUMLP", np.array(words[6 * count :], np.int64), atoms).tolist()
    lone_pairs = []
    for start in range(0, 6 * count, 6):
        size, first, by_mass, *values = words[start : start + 6]
        atom, *hosts = listed[int(first) - 1 : int(first) + int(size)]
        if len(hosts) != int(size):
            raise ValueError("its !NUMLP section ends before the hosts of its last lone pair")
        lone_pairs.append(LonePair(atom, hosts, by_mass == "T", list(map(float, values))))
    return lone_pairs
