"""CHARMM's parameter and residue topology files, and the stream files that hold or name them.

The extension does not say which of these a file is, so each is read as a script, in which a block of
parameters or residues starts with READ or with its own first keyword. Four letters of a keyword count.
"""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..files import Kind, read_text, reading
from ..repetition import DEEPEST_INCLUDE, Repetition
from .parameters import Entry, Parameters, Types
from .script import Line, Script, leading_numbers

SECTIONS = {
    **dict.fromkeys(("THET", "ANGL", "UREY"), "angle"),
    **dict.fromkeys(("DIHE", "PHI"), "dihedral"),
    **dict.fromkeys(("IMPR", "IMPH"), "improper"),
    **dict.fromkeys(("NONB", "NBON"), "nonbonded"),
    "ATOM": "atom",
    "BOND": "bond",
    "CMAP": "cmap",
    "NBFI": "nbfix",
    "HBON": "hbond",
    "THOL": "thole",  # acts on Drude particles only, which a psf is refused for
}
# How many types a line of each section has, and how many numbers at least.
LINE_SHAPES = {
    "bond": (2, 2),
    "angle": (3, 2),
    "dihedral": (4, 3),
    "improper": (4, 2),
    "cmap": (8, 1),
    "nonbonded": (1, 3),
    "nbfix": (2, 2),
    "hbond": (2, 2),
}
REFUSED_SECTIONS = {
    "EQUI": "equivalence groups",
    "FLUC": "fluctuating charges",
    "COMB": "the obsolete way to choose a mixing rule",
    "NBTA": "tabulated pair potentials",
    **dict.fromkeys(("KAPP", "LCH2", "14TG"), "the SPASIBA force field"),
}
VALUED_OPTIONS = re.compile(r"NBXM|E14F|EPS|CUTN|CUTI|CTON|CTOF|CGON|CGOF|WMIN")
# Of each group, the one that is named last holds.
OPTION_GROUPS = (
    ("CDIE", "RDIE"),
    ("ARIT", "GEOM"),
    ("VSWI", "VSHI", "VGSH"),
    ("VFSW",),  # a force field with this default keeps it, whatever an older file beside it says
    ("SHIF", "SWIT", "FSWI", "FSHI", "GSHI"),
    ("ATOM", "GROU"),
    ("VATO", "VGRO"),
    ("BYGR", "BYCU", "BYCB", "BYCC"),
    ("VDIS",),
    ("LRC",),
)
REFUSED_COMMANDS = re.compile(
    r"SCAL|CONS|SKIP|PATC|DELE|BLOC|MMFP|NOE|RESD|LONE|UPDA|PULL|RGYR|GBSW|GBMV|EEF1|FACT"
)
LISTED_FILE = re.compile(r".*\.(rtf|prm|par|str|inp|top)", re.IGNORECASE)


def read_parameters(paths: list[Path]) -> Parameters:
    """Return what these files state, with all the files that they name."""
    reader = _Reader()
    for path in paths:
        if path.resolve() not in reader.done:
            reader.read_file(path)
    return reader.parameters


class _Reader:
    def __init__(self) -> None:
        self.done: set[Path] = set()
        self._open: list[Path] = []
        self._units: dict[str | None, Line] = {}
        self._repetition = Repetition()
        self.parameters = Parameters(self._repetition.paths)

    def read_file(self, path: Path) -> None:
        with reading(path, Kind.CHARMM_PARAMETERS):
            text = read_text(path)
            if "\0" in text:
                raise ValueError("it is not text")
        self._open.append(path)
        self._repetition.add_file(path, text)
        self._read_script(Script(path, text, self.parameters.variables, self._repetition))
        self.done.add(self._open.pop().resolve())

    def _read_script(self, script: Script) -> None:
        """Obey the commands that read parameters, and take the blocks that begin without one."""
        for line in script.commands():
            if line.keyword in ("MASS", "RESI", "PRES"):
                self._read_residues(chain([line], script.data()))
            elif line.keyword in SECTIONS or line.keyword in REFUSED_SECTIONS:
                self._read_sections(chain([line], script.data()))
            elif line.keyword == "STOP" and len(self._open) > 1:
                raise line.error("this STOP would end CHARMM before all files are read; write RETURN")
            elif line.keyword == "STOP":
                return
            else:
                self._obey(line, script)

    def _obey(self, line: Line, script: Script) -> None:
        subject = line.words[1][:4] if len(line.words) > 1 else ""
        if len(line.words) == 1 and LISTED_FILE.fullmatch(line.text):  # CHARMM-GUI's list for OpenMM
            self._include(line, line.text)
        elif line.keyword == "OPEN":
            self._units[line.after("UNIT")] = line
        elif line.keyword == "STRE" or (line.keyword == "READ" and subject in ("RTF", "PARA")):
            unit = line.after("UNIT")
            if unit in self._units and unit is not None:
                self._include(line, self._units[unit].after("NAME"))
            elif line.keyword == "STRE" or line.after("NAME"):
                self._include(line, line.after("NAME") or line.after("STRE"))
            elif subject == "RTF":
                self._read_residues(script.data())
            else:
                self._read_sections(script.data())
        elif REFUSED_COMMANDS.fullmatch(line.keyword):
            raise line.error(f"nbocl cannot obey the command {line.words[0]}; give only files of parameters")

    def _include(self, line: Line, name: str | None) -> None:
        """Read a file that a line names. CHARMM looks from where it runs, which is by one of the streams."""
        name = name or ""
        folders = [*(path.parent for path in self._open), self._open[0].absolute().parent.parent, Path()]
        # CHARMM puts a name that has no quotes in lower case.
        candidates = (folder / spelling for folder in folders for spelling in (name, name.lower()))
        path = next((each for each in candidates if each.is_file()), None)
        if path is None:
            raise line.error(
                f"there is no file {name} from {self._open[-1].parent}; put it there, or take out that line "
                "if the system does not need it"
            )
        if path.resolve() in map(Path.resolve, self._open):
            raise line.error(f"{name} streams itself; take out that line")
        if len(self._open) == DEEPEST_INCLUDE or self._repetition.is_excessive:
            raise line.error(f"{name} is streamed too often or too deeply; stream each file once")
        self.read_file(path)

    def _read_residues(self, block: Iterator[Line]) -> None:
        """Take the atom types from a block of residue topologies. The psf has the rest."""
        for line in block:
            if line.keyword == "MASS":
                self._declare(line)

    def _declare(self, line: Line) -> None:
        if len(line.words) < 4:
            raise line.error("this MASS line is too short; give a number, a type and a mass")
        self.parameters.numbered[line.words[1]] = name = line.words[2]
        self.parameters.elements[name] = "".join(line.words[4:5]) or self.parameters.elements.get(name, "")

    def _read_sections(self, block: Iterator[Line]) -> None:
        section, previous = "", None
        for line in block:
            if line.keyword in REFUSED_SECTIONS:
                raise line.error(
                    f"{line.words[0]} is for {REFUSED_SECTIONS[line.keyword]}, which nbocl lacks; "
                    "give parameters without that section"
                )
            if line.keyword in SECTIONS and not (section == "nonbonded" and _is_options(line)):
                section, previous = SECTIONS[line.keyword], None
                self._read_options(section, line, line.words[1:])
            elif line.keyword == "MASS":
                self._declare(line)
            elif section in ("nonbonded", "hbond") and _is_options(line):
                self._read_options(section, line, line.words)
            elif section in LINE_SHAPES and line.keyword != "PRIN":
                previous = self._read_entry(section, line, block, previous)

    def _read_options(self, section: str, line: Line, words: list[str]) -> None:
        options = self.parameters.options
        if section == "hbond" and (cutoff := line.after("CUTHB")):
            options["CUTH"] = Entry(leading_numbers([cutoff]) or [0], line, [], [])
        # CHARMM36 keeps its cutoffs beside a file that was written for an older form of the potential.
        is_older = "VFSW" in options and not {"VSWI", "VSHI"}.isdisjoint(word[:4] for word in words)
        remaining = iter(words if section == "nonbonded" else ())
        for word in remaining:
            name, values = word[:4], []
            group = next((group for group in OPTION_GROUPS if name in group), ())
            if VALUED_OPTIONS.fullmatch(name):
                if not (values := leading_numbers([next(remaining, "")])):
                    raise line.error(f"{word} is not followed by a number; give it one")
            elif not group:
                raise line.error(f"nbocl does not know the option {word} of NONBONDED; correct or remove it")
            for other in group:
                options.pop(other, None)
            if not (is_older and name in ("CTON", "CTOF")):
                options[name] = Entry(values, line, [word], [])

    def _read_entry(self, section: str, line: Line, block: Iterator[Line], previous: Types | None) -> Types:
        """Store a line of parameters, and return its types. ``previous`` are those of the line before."""
        width, least = LINE_SHAPES[section]
        types, values = tuple(line.words[:width]), leading_numbers(line.words[width:])
        if len(values) < least:
            raise line.error(
                f"{line.text!r} is no whole {section} parameter; give {width} atom types and {least} numbers"
            )
        entry, found = Entry(values, line, line.words[width + len(values) :], []), self.parameters
        if section == "cmap":
            wanted = 1 + round(values[0]) ** 2
            rows = (leading_numbers(row.words) for row in block)
            while len(values) < wanted and (more := next(rows, None)):
                values += more
            if len(values) != wanted:
                raise line.error(f"this CMAP has {len(values) - 1} energies; give {wanted - 1}")
            found.maps[types] = entry
        elif section in ("nonbonded", "nbfix"):
            (found.nonbonded if section == "nonbonded" else found.fixes).append((types, entry))
        elif section == "hbond":
            if values[0] and found.option("CUTH", 0) > 1:  # 0.5 Å is how a file turns the term off
                raise line.error("nbocl lacks CHARMM's explicit HBOND term; set CUTHB 0.5 to do without it")
        else:
            types = min(types, types[::-1])
            # Only lines that follow each other add up to one torsion. A new set replaces the old.
            terms = found.bonded[section].get(types, []) if section == "dihedral" else []
            if types != previous:
                entry.replaced.extend(terms)
                terms = []
            periods = [term.values[1] for term in terms]
            place = periods.index(values[1]) if values[1] in periods else len(terms)
            found.bonded[section][types] = [*terms[:place], entry, *terms[place + 1 :]]
        return types


def _is_options(line: Line) -> bool:
    """Say whether a line goes on with a section's options, as in files that leave out the hyphen."""
    names = [word[:4] for word in line.words[: 2 if line.keyword == "ATOM" else 1]]
    known = VALUED_OPTIONS.fullmatch(names[-1]) or any(names[-1] in group for group in OPTION_GROUPS)
    is_entry = len(leading_numbers(line.words[1:])) >= 3 or line.words == ["ATOM"] or line.words == ["ATOMS"]
    return bool(known or line.keyword in ("CUTH", "REXP", "AEXP")) and not is_entry
