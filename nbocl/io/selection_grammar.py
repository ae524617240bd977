"""The grammar of selections: from a text to a tree of clauses. docs/selections.md describes the language.

The words are mdtraj's, but its parser is not used, because it reads values as Python: 3XQ becomes the two
values 3 and XQ, and the prime of O5' opens a string. Here every value stays text until its field is known.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyparsing as pp

FIELDS = {
    **{name: name for name in ("name", "index", "n_bonds", "mass", "chain", "chainid")},
    **dict.fromkeys(("resname", "resn"), "resname"),
    **dict.fromkeys(("resSeq", "residue"), "resSeq"),
    **dict.fromkeys(("resid", "resi"), "resid"),
    **dict.fromkeys(("code", "rescode", "resc"), "code"),
    **dict.fromkeys(("segname", "segment_id"), "segname"),
    **dict.fromkeys(("element", "symbol", "type"), "element"),
}
"""Each spelling of a property of atoms, and the one under which it is looked up."""

SIGNS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
CONNECTIVES = ("and", "or", "not", "to")

# A quote opens a string only at the start of a word, and closes it only at the end of one. So a prime within
# a name needs no escape, whether the name is quoted or not.
WORD_END = r"(?=[\s()<>=]|!=|&&|\|\||$)"
QUOTED = rf"""(?P<quote>['"])(?P<text>(?:\\.|[^\\])*?)(?P=quote){WORD_END}"""
BARE = rf"""[^\s()<>=!'"&|].*?{WORD_END}"""


class SelectionError(Exception):
    """A selection has no certain meaning. The message names the word at fault and the remedy."""


@dataclass(frozen=True)
class Word:
    """A value, or by itself a clause: a keyword such as ``protein``, or the name of a group."""

    text: str
    is_quoted: bool = False


@dataclass(frozen=True)
class Comparison:
    """A field with one of the signs in ``MIRRORED`` or with ``=~``, and the value on the sign's right."""

    field: str
    sign: str
    value: Word


@dataclass(frozen=True)
class Range:
    """The atoms whose field lies between two values, both of which are included."""

    field: str
    first: Word
    last: Word


@dataclass(frozen=True)
class Logic:
    """The ``and`` or the ``or`` of several clauses, or the ``not`` of one."""

    operator: str
    clauses: tuple["Clause", ...]


Clause = Word | Comparison | Range | Logic


def parse(text: str) -> Clause:
    """Return the tree of a selection. ``not`` binds more tightly than ``and``, and ``and`` than ``or``."""
    try:
        return _grammar().parse_string(text, parse_all=True)[0]
    except pp.ParseBaseException as error:
        rest = text[error.loc :].split()
        place = f"{rest[0]!r} is out of place" if rest else "it ends too early"
        raise SelectionError(
            f"{place}; write clauses such as 'resname LIG' or 'resSeq 10 to 20', join them with 'and' or "
            "'or' in lower case, and close every bracket and quote"
        ) from None
    except RecursionError:
        raise SelectionError("its brackets are nested too deeply; use fewer, or an index group") from None


@functools.cache
def _grammar() -> pp.ParserElement:
    def any_of(*words: str) -> pp.ParserElement:
        return pp.Regex(f"(?:{'|'.join(words)}){WORD_END}")

    def joined(operator: str, clauses: Sequence[Clause]) -> Clause:
        return clauses[0] if len(clauses) == 1 else Logic(operator, tuple(clauses))

    def listed(tokens: pp.ParseResults) -> Clause:
        name, *items = tokens
        clauses = [Range(name, *item) if len(item) == 2 else Comparison(name, "==", *item) for item in items]
        return joined("or", clauses)

    def mirrored(tokens: pp.ParseResults) -> Clause:
        """Read ``5 < resid``, which may go on as in ``5 < resid < 9``."""
        first, first_sign, name, *rest = tokens
        clauses: list[Clause] = [Comparison(name, MIRRORED[first_sign], first)]
        return joined("and", [*clauses, Comparison(name, *rest)] if rest else clauses)

    quoted = pp.Regex(QUOTED).set_parse_action(
        lambda tokens: Word(re.sub(r"""\\([\\'"])""", r"\1", tokens["text"]), is_quoted=True)
    )
    bare = ~any_of(*CONNECTIVES, *SIGNS) + pp.Regex(BARE).set_parse_action(lambda tokens: Word(tokens[0]))
    value = quoted | bare
    field = any_of(*FIELDS).set_parse_action(lambda tokens: FIELDS[tokens[0]])
    sign = pp.one_of(list(MIRRORED)) | any_of(*SIGNS).set_parse_action(lambda tokens: SIGNS[tokens[0]])
    item = pp.Group(value + pp.Opt(any_of("to").suppress() - value))

    # A minus in place of a plus forbids backtracking, so that an error is reported at the word that has it.
    selection, clause = pp.Forward(), pp.Forward()
    clause <<= (
        ((any_of("not") | "!").suppress() - clause).set_parse_action(lambda tokens: Logic("not", (*tokens,)))
        | (pp.Suppress("(") - selection - pp.Suppress(")"))
        | (field + (sign | "=~") - value).set_parse_action(lambda tokens: Comparison(*tokens))
        | (field - pp.OneOrMore(item)).set_parse_action(listed)
        | (value + sign - field + pp.Opt(sign - value)).set_parse_action(mirrored)
        | value
    )
    product = clause + pp.ZeroOrMore((any_of("and") | "&&").suppress() - clause)
    product.set_parse_action(lambda tokens: joined("and", list(tokens)))
    total = product + pp.ZeroOrMore((any_of("or") | "||").suppress() - product)
    selection <<= total.set_parse_action(lambda tokens: joined("or", list(tokens)))
    return selection.parse_with_tabs()
