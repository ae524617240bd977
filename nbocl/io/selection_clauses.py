"""The atoms that each clause of a selection takes.

A clause that takes no atom is allowed, as in ``not resname NA K`` for a system without potassium. But where
its value looks like a slip, the rest of an ``or`` would hide the loss, and so the selection is refused.
"""

import operator
import re
from collections.abc import Callable

import numpy as np

from .atom_table import AtomTable, Mask
from .residues import atomic_number
from .selection_grammar import CONNECTIVES, FIELDS, Clause, Comparison, Logic, Range, SelectionError, Word

KINDS_OF_ATOM = ("protein", "backbone", "sidechain", "nucleic", "water")
CLASSES = {
    **dict.fromkeys(("all", "everything"), "all"),
    **dict.fromkeys(("none", "nothing"), "none"),
    **{prefix + name: name for name in KINDS_OF_ATOM for prefix in ("", "is_")},
    "waters": "water",
}
"""Each spelling of a keyword that is a clause by itself, and the one under which it is looked up."""

KEYWORDS = {word.lower() for word in (*FIELDS, *CLASSES, *CONNECTIVES)}
FOREIGN_WORDS = {"resnum", "segid", "serial", "noh", "hydrogen", "heavy", "within", "around", "same", "byres"}
"""The keywords of VMD, MDAnalysis and PyMOL, which would pass for further names in a list."""
NUMERIC_FIELDS = ("index", "resid", "resSeq", "chainid", "n_bonds", "mass")
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def atoms_of_class(table: AtomTable, keyword: str) -> Mask:
    """Return the atoms of one of ``CLASSES``."""
    name = CLASSES[keyword]
    return np.full(table.count, name == "all") if name in ("all", "none") else getattr(table, name)


def _tests(clause: Clause) -> list[Comparison | Range]:
    """Return the clauses of a tree that test a field."""
    if isinstance(clause, Logic):
        return [test for each in clause.clauses for test in _tests(each)]
    return [] if isinstance(clause, Word) else [clause]


class Clauses:
    """Evaluates the tree of one selection.

    Args:
        group: Returns the atoms of the group that a word names, or refuses the word.
        index_names: The names of the groups in the index files.
    """

    def __init__(
        self, tree: Clause, table: AtomTable, group: Callable[[str], Mask], index_names: set[str]
    ) -> None:
        self._tree, self._table, self._group, self._index_names = tree, table, group, index_names
        tests = _tests(tree)
        self._fields = list(dict.fromkeys(test.field for test in tests))
        self._values = {(test.field, test.value.text) for test in tests if isinstance(test, Comparison)}

    def atoms(self) -> Mask:
        return self._evaluate(self._tree)

    def _evaluate(self, clause: Clause) -> Mask:
        match clause:
            case Logic("not", (inner,)):
                return ~self._evaluate(inner)
            case Logic(connective, (first, *others)):
                atoms = self._evaluate(first)
                for other in map(self._evaluate, others):
                    atoms = atoms & other if connective == "and" else atoms | other
                return atoms
            case Range(field, first, last):
                low, high = self._number(field, first), self._number(field, last)
                if low > high:
                    raise SelectionError(f"'{first.text} to {last.text}' is empty; give the lower end first")
                column = self._table.numbers(field)
                return (low <= column) & (column <= high)
            case Comparison(field, "=~", pattern):
                return self._matching(field, pattern.text)
            case Comparison(field, "==" | "!=" as sign, value):
                return self._equal(field, value) ^ (sign == "!=")
            case Comparison(field, sign, value):
                limit = self._number(field, value)
                return ORDERINGS[sign](self._table.numbers(field), limit)
        assert isinstance(clause, Word)
        return self._alone(clause)

    def _alone(self, word: Word) -> Mask:
        """Return the atoms of a keyword or a group, unless the word could also be meant as something else."""
        text = word.text
        if word.is_quoted:
            return self._group(text)
        if text in CLASSES:
            atoms = atoms_of_class(self._table, text)
            if text in self._index_names and not np.array_equal(atoms, self._group(text)):
                other = next(key for key in CLASSES if key != text and CLASSES[key] == CLASSES[text])
                raise SelectionError(
                    f"{text!r} is both a keyword and an index group; write {other} for the keyword, or put "
                    "it in quotes for the group"
                )
            return atoms
        # In 'name N or CA', the user hardly means the group of the calcium ions, whose residues are named CA.
        for field in self._fields:
            if field != "resname" and (as_value := self._having(field, text)).any():
                try:
                    is_same = np.array_equal(as_value, self._group(text))
                except SelectionError:
                    is_same = False
                if not is_same:
                    raise SelectionError(
                        f"{text!r} stands alone; write '{field} {text}', or put it in quotes if it is a group"
                    )
        return self._group(text)

    def _having(self, field: str, text: str) -> Mask:
        if field not in NUMERIC_FIELDS:
            return self._table.texts(field).where(text.__eq__)
        return self._table.numbers(field) == (float(text) if NUMBER.fullmatch(text) else np.nan)

    def _equal(self, field: str, value: Word) -> Mask:
        if field == "chainid" and not NUMBER.fullmatch(value.text):
            field = "chain"
        if field in NUMERIC_FIELDS:
            number = self._number(field, value)
            if field != "mass" and (not number.is_integer() or (number < 0 and field != "resSeq")):
                raise SelectionError(
                    f"no atom can have the {field} {value.text}; it counts 0, 1, 2 and so on"
                )
        atoms = self._having(field, value.text)
        if not atoms.any() and (slip := self._slip(field, value)):
            raise SelectionError(slip)
        return atoms

    def _slip(self, field: str, value: Word) -> str | None:
        """Say what is wrong with a value that no atom has, if it seems to be meant as one that some have."""
        text, absent = value.text, f"no atom has the {field} {value.text!r}"
        if field == "mass":
            return f"{absent} exactly; give a range, as in 'mass 11 to 13'"
        if field in NUMERIC_FIELDS:
            return None
        alike = [each for each in self._table.texts(field).spellings() if each.casefold() == text.casefold()]
        if alike and not any((field, each) in self._values for each in alike):
            return f"{absent}, but some have {alike[0]!r}; case counts, so write that"
        if field == "element" and not (atomic_number(text) and text.istitle()):
            return f"{text!r} is no chemical element; give a symbol, as in 'element Cl'"
        # A star is also the old way to write a prime, and a selection may have both spellings.
        is_old_prime = "*" in text and (field, text.replace("*", "'")) in self._values
        if re.search(r"[*?\[]", text) and not is_old_prime:
            return f"{absent}, and names have no wildcards; use a regular expression, as in {field} =~ 'C.*'"
        if re.search(r"[,;| ]|\w\+\w", text):
            return f"{absent}; list several with spaces between them, and quote each by itself"
        if text.lower() in KEYWORDS and not value.is_quoted:
            return f"{absent}; join clauses with 'and' or 'or', in lower case"
        if text.lower() in FOREIGN_WORDS and not value.is_quoted:
            return f"{absent}, and nbocl lacks that keyword; see docs/selections.md for its own"
        return None

    def _number(self, field: str, value: Word) -> float:
        if field not in NUMERIC_FIELDS:
            raise SelectionError(f"{field} is text, and has no order or range; list its values one by one")
        if not NUMBER.fullmatch(value.text):
            raise SelectionError(
                f"{field} takes numbers, and {value.text!r} is none; write a list as '{field} 1 2 5' and a "
                f"range as '{field} 1 to 5', and join clauses with 'and' or 'or'"
            )
        return float(value.text)

    def _matching(self, field: str, pattern: str) -> Mask:
        if field in NUMERIC_FIELDS:
            raise SelectionError(f"{field} is a number, and =~ is for text; use a list or a range")
        try:
            match = re.compile(pattern).match
        except re.error as error:
            raise SelectionError(f"{pattern!r} is no regular expression ({error}); correct it") from None
        if (nothing := match("\0")) and not nothing.end():
            raise SelectionError(f"{pattern!r} matches every {field}; for any letters write .*, as in 'H.*'")
        return self._table.texts(field).where(match)
