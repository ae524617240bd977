"""OpenMM's syntax of expressions, read into a graph.

Definitions may follow an expression, each after a semicolon. A definition serves what stands before it.
"""

import difflib
import math
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple, NoReturn

from ..model.errors import InputError
from .graph import FUNCTIONS, Node, call, check_size, constant, names_in, variable, walk
from .tabulated import Tabulated

MOST_CHARACTERS = 20_000
MOST_NESTING = 64
"""Of brackets, calls, signs and exponents within one another."""


class Function(NamedTuple):
    """How many arguments a function takes, and what makes its node from theirs.

    An ``InputError`` from ``build`` is reported at the call.
    """

    arity: int
    build: Callable[..., Node]


ARITIES = {"atan2": 2, "min": 2, "max": 2, "pow": 2, "select": 3}
BUILT_IN = {
    **{name: Function(ARITIES.get(name, 1), partial(call, name)) for name in FUNCTIONS},
    "sec": Function(1, lambda x: 1 / call("cos", x)),
    "csc": Function(1, lambda x: 1 / call("sin", x)),
    "cot": Function(1, lambda x: 1 / call("tan", x)),
    "ceil": Function(1, lambda x: -call("floor", -x)),
    "delta": Function(1, lambda x: call("select", x, 0, 1)),
    "square": Function(1, lambda x: x**2),
    "cube": Function(1, lambda x: x**3),
    "recip": Function(1, lambda x: 1 / x),
}
# As in OpenMM, a name is any run of characters that have no other meaning.
TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^-+*/^(),;=\s]+)|(?P<sign>\S)"
)


class Token(NamedTuple):
    """A number, a name, a sign or the end of a part, and where it starts in the text."""

    kind: str
    text: str
    start: int


def parse(
    text: str,
    names: Collection[str] | None,
    functions: Mapping[str, Function | Tabulated] | None = None,
    meanings: Mapping[str, Node] | None = None,
) -> Node:
    """Return the graph of an expression.

    Args:
        text: In OpenMM's syntax.
        names: The variables that it may use, or ``None`` for any.
        functions: Those that it may call beside the built-in ones.
        meanings: Further names that it may use, and the nodes for which they stand.

    Raises:
        InputError: With the text, and a mark under the place at fault.
    """
    if not isinstance(text, str):
        raise InputError(f"an expression must be a string, not a {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"the expression has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}; "
            "divide it into several terms"
        )
    own = {
        name: Function(function.arity, function) if isinstance(function, Tabulated) else function
        for name, function in (functions or {}).items()
    }
    parser = _Parser(text, BUILT_IN | own, meanings or {})
    root = parser.whole()
    if names is not None:
        parser.check_names(root, names)
    return root


class _Parser:
    def __init__(self, text: str, functions: Mapping[str, Function], meanings: Mapping[str, Node]) -> None:
        self.text, self.functions, self.meanings = text, functions, meanings
        self.definitions: dict[str, Node] = {}
        self.uses: dict[str, Token] = {}  # where each variable first stands
        self.tokens: list[Token] = []  # what is left of the part in hand, last first
        self.built: set[Node] = set()
        self.depth = 0

    def whole(self) -> Node:
        parts: list[list[Token]] = [[]]
        for match in TOKEN.finditer(self.text + ";"):
            kind = "end" if match[0] == ";" else str(match.lastgroup)
            parts[-1].insert(0, Token(kind, match[0], match.start()))
            if kind == "end":
                parts.append([])
        for self.tokens in reversed(parts[1:]):
            if len(self.tokens) > 1:
                name = self.tokens.pop()
                if name.kind != "name" or not self.take("="):
                    self.fail(name, "after a semicolon comes a definition, as name = expression")
                self.definitions[name.text] = self.part()
        self.tokens = parts[0]
        return self.part()

    def part(self) -> Node:
        node, token = self.sum(), self.tokens[-1]
        if token.text == ")":
            self.fail(token, "this bracket closes nothing")
        if token.text == "=":
            self.fail(
                token, "the energy comes first and has no name, and each definition follows a semicolon"
            )
        if token.kind != "end":
            self.fail(token, f"an operator is missing before {token.text!r}")
        return node

    def take(self, *signs: str) -> Token | None:
        return self.tokens.pop() if self.tokens[-1].text in signs else None

    def sum(self) -> Node:
        node = self.product()
        while sign := self.take("+", "-"):
            node = node + self.product() if sign.text == "+" else node - self.product()
        return node

    def product(self) -> Node:
        node = self.factor()
        while sign := self.take("*", "/"):
            if sign.text == "*" and self.take("*"):
                self.fail(sign, "a power is written with ^")
            node = node * self.factor() if sign.text == "*" else node / self.factor()
        return node

    def factor(self) -> Node:
        """Read a power, which binds tighter than a sign before it, and from the right."""
        if self.depth > MOST_NESTING:
            self.fail(self.tokens[-1], f"this is nested more than {MOST_NESTING} deep; use definitions")
        self.depth += 1
        if self.take("-"):
            node = -self.factor()
        else:
            node = self.operand()
            if self.take("^"):
                node **= self.factor()
        self.depth -= 1
        return node

    def operand(self) -> Node:
        token = self.tokens.pop()
        if token.kind == "number":
            if math.isinf(float(token.text)):
                self.fail(token, "this number is too large")
            return constant(float(token.text))
        if token.kind == "name":
            if bracket := self.take("("):
                return self.called(token, bracket)
            if token.text in self.definitions:
                return self.definitions[token.text]
            if token.text in self.meanings:
                return self.meanings[token.text]
            self.uses[token.text] = min(token, self.uses.get(token.text, token))
            return variable(token.text)
        if token.text != "(":
            self.fail(token, "a number, a name or a bracket is missing here")
        node = self.sum()
        self.close(token)
        return node

    def close(self, bracket: Token) -> None:
        token = self.tokens[-1]
        if token.kind == "end":
            self.fail(bracket, "this bracket is never closed")
        if not self.take(")"):
            self.fail(token, f"an operator or a closing bracket is missing before {token.text!r}")

    def called(self, name: Token, bracket: Token) -> Node:
        if name.text not in self.functions:
            self.fail(name, f"there is no function {name.text!r}; {_choices(name.text, self.functions)}")
        arity, build = self.functions[name.text]
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        self.close(bracket)
        if len(arguments) != arity:
            self.fail(name, f"{name.text} takes {arity} argument{'s' * (arity > 1)}, not {len(arguments)}")
        try:
            node = build(*arguments)
            self.built.update(list(walk([node], self.built)))  # one call may stand for hundreds of operations
            check_size(len(self.built))
        except InputError as error:
            self.fail(name, str(error))
        return node

    def check_names(self, root: Node, names: Collection[str]) -> None:
        unknown = [self.uses[name] for name in names_in(root) if name in self.uses and name not in names]
        if unknown:
            token = min(unknown, key=lambda token: token.start)
            if token.text in self.definitions:
                self.fail(token, f"{token.text!r} must be defined after the place where it is used")
            self.fail(token, f"{token.text!r} has no value; {_choices(token.text, [*names, *self.meanings])}")

    def fail(self, token: Token, problem: str) -> NoReturn:
        start, end = max(token.start - 40, 0), token.start + 40
        before = "..." * (start > 0) + self.text[start : token.start]
        line = before + self.text[token.start : end] + "..." * (end < len(self.text))
        shown = "".join(character if character.isprintable() else " " for character in line)
        mark = " " * len(before) + "^" * min(len(token.text), 40)
        raise InputError(
            f"at character {token.start + 1} of the expression, {problem}\n    {shown}\n    {mark}"
        ) from None


def _choices(word: str, known: Collection[str]) -> str:
    if close := difflib.get_close_matches(word, list(known), 1, 0.75):
        return f"did you mean {close[0]!r}?"
    listed = sorted(known)
    return f"the known ones are {', '.join(listed[:50]) or 'none'}{', ...' * (len(listed) > 50)}"
