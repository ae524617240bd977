"""The text of an mdp file. A value is checked only when it is asked for, so dynamics never stop a rerun."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from ....model import InputError
from ...files import Kind, open_text, reading
from ...topologies import CONSTRAINTS
from ..defines import as_defines
from ..lines import number_or_nan
from .options import IRRELEVANT_FAMILIES, NAMES, OBEYED, RENAMED, Lacking

Meaning = TypeVar("Meaning")


def plain(word: str) -> str:
    """Return a name or a choice as grompp compares it: without case, dashes or underscores."""
    return word.lower().replace("-", "").replace("_", "")


KNOWN = {plain(name): name for name in NAMES} | {plain(old): new for old, new in RENAMED.items()}


class Entry(NamedTuple):
    value: str
    line: int


@dataclass(frozen=True)
class Mdp:
    """The options that a file gives a value, under the spellings of ``options``."""

    path: Path
    entries: Mapping[str, Entry]

    @classmethod
    def of(cls, path: Path, values: Mapping[str, str]) -> "Mdp":
        """Return the options that were recorded in this file."""
        return cls(path, {name: Entry(value, line) for line, (name, value) in enumerate(values.items(), 1)})

    def text(self, name: str) -> str:
        """Return an option's value, or GROMACS's default."""
        return self.entries[name].value if name in self.entries else OBEYED[name]

    def about(self, name: str, remark: str) -> str:
        """Return a message about an option, with its place and its value."""
        if name in self.entries:
            return f"{self.path}, line {self.entries[name].line}: {name} = {self.text(name)}: {remark}"
        default = f" = {OBEYED[name]} by default" if OBEYED[name] else " is not given"
        return f"{self.path}: {name}{default}: {remark}"

    def error(self, name: str, remark: str) -> InputError:
        return InputError(self.about(name, remark))

    def choice(self, name: str, meanings: Mapping[str, Meaning]) -> Meaning:
        """Return what an option's value means, and refuse any other value."""
        for word, meaning in meanings.items():
            if plain(word) == plain(self.text(name)):
                return meaning
        raise self.error(name, f"nbocl has no such choice; give one of {', '.join(meanings)}")

    def numbers(self, name: str) -> list[float]:
        """Return an option's one or more finite numbers."""
        numbers = list(map(number_or_nan, self.text(name).split()))
        if not numbers or not all(map(math.isfinite, numbers)):
            raise self.error(name, "give numbers alone, with a point for decimals; a comment begins with ;")
        return numbers

    def number(self, name: str, least: float = 0, above: bool = False) -> float:
        """Return an option's one number, which is at least ``least``, or ``above`` it."""
        number, *more = self.numbers(name)
        if more or number < least or (above and number == least):
            raise self.error(name, f"give one number {'above' if above else 'of at least'} {least:g}")
        return number

    def whole(self, name: str, least: float = 0) -> int:
        if not (number := self.number(name, least)).is_integer():
            raise self.error(name, "give a whole number")
        return int(number)

    def differs(self, name: str, usual: tuple[str, ...]) -> bool:
        """Say whether the file gives an option any word or number that is not among these."""
        words = self.entries[name].value.split() if name in self.entries else []
        others = [word for word in words if word.lower() not in usual]
        return any(all(number_or_nan(word) != number_or_nan(each) for each in usual) for word in others)

    def refuse(self, lacking: Mapping[str, Lacking]) -> None:
        """Stop at the first of these features that is on."""
        for name, (feature, harmless) in lacking.items():
            if self.differs(name, harmless):
                raise self.error(name, f"nbocl lacks {feature}; remove the line to go without")

    def constraints(self) -> str:
        return self.choice("constraints", {name: name for name in CONSTRAINTS})

    def defines(self) -> tuple[str, ...]:
        self._require_flags("define", "-D", "-DPOSRES")
        try:
            return as_defines(self.text("define").split())
        except InputError as error:
            raise self.error("define", str(error)) from None

    def include_dirs(self) -> list[Path]:
        """Return the folders of ``include`` that exist. As in grompp, they start from the working folder."""
        self._require_flags("include", "-I", "-I../toppar")
        return [folder for word in self.text("include").split() if (folder := Path(word[2:])).is_dir()]

    def is_periodic(self) -> bool:
        return self.choice("pbc", {"xyz": True, "no": False})

    def _require_flags(self, name: str, flag: str, example: str) -> None:
        if not all(word.startswith(flag) and word != flag for word in self.text(name).split()):
            raise self.error(name, f"begin each word with {flag}, as in {example}")


def read_mdp(path: Path) -> Mdp:
    """Read a file of ``option = value`` lines. An option with no value counts as left out, as in grompp."""
    entries: dict[str, Entry] = {}
    with reading(path, Kind.MDP), open_text(path) as lines:
        for number, line in enumerate(lines, start=1):
            text, place = line.partition(";")[0].strip(), f"{path}, line {number}"
            written, equals, value = map(str.strip, text.partition("="))
            if text and not (written and equals):
                raise InputError(
                    f"{place}: cannot read {text[:60]!r}; write option = value, and begin a comment with ;"
                )
            if not value or (name := _known_name(written, place)) is None:
                continue
            if name in entries:
                raise InputError(f"{place}: {name} was given on line {entries[name].line} already; keep one")
            entries[name] = Entry(" ".join(value.split()), number)
    return Mdp(path, entries)


def _known_name(written: str, place: str) -> str | None:
    """Return an option's usual spelling, or None for a detail of a feature that nbocl lacks."""
    if plain(written) in KNOWN:
        return KNOWN[plain(written)]
    if IRRELEVANT_FAMILIES.fullmatch(written.lower().replace("_", "-")):
        return None
    near = [KNOWN[key] for key in difflib.get_close_matches(plain(written), KNOWN, 1, 0.8)]
    remedy = f"write {near[0]}, if that was meant" if near else "correct it, or remove the line"
    raise InputError(f"{place}: {written[:60]!r} is no option of an mdp file; {remedy}")
