"""The parameters of a CHARMM force field, by atom type, and the rules by which terms find theirs."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .script import Line

Types = tuple[str, ...]
WILDCARD = "X"
NAME_PATTERNS = {"*": ".*", "%": ".", "#": r"\d*", "+": r"\d"}
# The places at which an improper is tried with wildcards, in the order of CHARMM's manual.
IMPROPER_WILDCARDS = [(), (1, 2), (0,), (3,), (0, 3), (0, 1), (2, 3)]


class Entry(NamedTuple):
    """A line of parameters.

    Attributes:
        values: Its numbers, in the file's units.
        line: Where it stands, for messages.
        rest: The words after the numbers.
        replaced: The earlier terms of the same dihedral, if this line starts a new set.
    """

    values: list[float]
    line: Line
    rest: list[str]
    replaced: list["Entry"]


@dataclass(eq=False)
class Parameters:
    """What all the files state. A later entry replaces an earlier one for the same types.

    Attributes:
        files: Those that were read, in that order.
        numbered: The type that has each number, in a psf that gives numbers.
        elements: The symbol of each declared type, or "".
        bonded: By section and then by types, in the direction that sorts first: the terms.
        maps: By the eight types: the size of a CMAP, and then its energies.
        nonbonded: In order, each type or pattern with its Lennard-Jones parameters.
        fixes: Likewise the NBFIX entries, for two types.
        options: Those of the NONBONDED and HBOND lines, by their first four letters.
        variables: What the stream files SET.
    """

    files: list[Path]
    numbered: dict[str, str] = field(default_factory=dict)
    elements: dict[str, str] = field(default_factory=dict)
    bonded: dict[str, dict[Types, list[Entry]]] = field(default_factory=lambda: defaultdict(dict))
    maps: dict[Types, Entry] = field(default_factory=dict)
    nonbonded: list[tuple[Types, Entry]] = field(default_factory=list)
    fixes: list[tuple[Types, Entry]] = field(default_factory=list)
    options: dict[str, Entry] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    def option(self, name: str, default: float) -> float:
        """Return the number that follows an option."""
        return self.options[name].values[0] if name in self.options else default

    def terms(self, section: str, types: Types) -> list[Entry] | None:
        """Return the terms for these types: those that name them all, else the best with wildcards."""
        places = range(len(types))
        every = [chosen for count in places for chosen in itertools.combinations(places, count)]
        for chosen in IMPROPER_WILDCARDS + every if section == "improper" else every:
            key = tuple(WILDCARD if place in chosen else types[place] for place in places)
            if found := self.bonded[section].get(min(key, key[::-1])):
                return found
        return None

    def map_key(self, types: Types) -> Types | None:
        """Return the key in ``maps`` for two torsions, each of which may be listed from either end."""
        keys = (types[:4][::one] + types[4:][::other] for one in (1, -1) for other in (1, -1))
        return next((key for key in keys if key in self.maps), None)

    def matching(self, pattern: str, names: list[str]) -> list[int]:
        """Return which of these types a name in NONBONDED or NBFIX stands for."""
        if pattern in names or pattern in self.elements:  # a type may itself be called C* or NA+
            return [names.index(pattern)] if pattern in names else []
        pattern = "*" if pattern == WILDCARD else pattern
        if NAME_PATTERNS.keys().isdisjoint(pattern):
            return []
        parts = [NAME_PATTERNS.get(sign, re.escape(sign)) for sign in pattern]
        return [index for index, name in enumerate(names) if re.fullmatch("".join(parts), name)]
