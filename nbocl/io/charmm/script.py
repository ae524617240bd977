"""The control flow of CHARMM's scripts: variables, IF, GOTO and RETURN.

A condition may depend on the state of a running CHARMM, such as ?NUMNODE, or on a variable that no file sets.
Such a condition is never guessed. The variables that it sets become unknown too, and a command under it is
refused if it could change which parameters are read.
"""

import math
import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...model.errors import InputError
from ..repetition import Repetition

UNKNOWN = "?"  # the value of such a variable. CHARMM's own quantities, such as ?NATC, begin with it too
PERHAPS_UNSET = "??"  # likewise, where it is not even known whether the variable is set
LONGEST_LINE = 4096  # characters, which is also the limit for a value
ORDERINGS = {"GT": operator.gt, "GE": operator.ge, "LT": operator.lt, "LE": operator.le}
REFERENCE = re.compile(r"@(\?)?(?:\{(\w+)\}|(\w+))")
OPERAND = r"""("[^"]*"|\S+?)"""
CONDITION = re.compile(
    rf"IF\s+{OPERAND}(?:\s+\.?|\.)(EQ|NE|GT|GE|LT|LE|AE)(?:\.?\s+|\.){OPERAND}(?:\s+|$)(THEN\b\s*)?",
    re.IGNORECASE,
)
ASSIGNMENTS = ("SET", "INCR", "DECR", "CALC", "GET", "TRIM")
# Only these commands can be passed over under an unknown condition, since they change no parameter.
HARMLESS = ("BOML", "WRNL", "PRNL", "IOLE", "ECHO", "PRIN", "TIME", "FAST", "LABE", "ELSE", "ENDI")


class Line(NamedTuple):
    """A line with its continuations and without comments: as written, as words in upper case, and where."""

    text: str
    words: list[str]
    place: str

    @property
    def keyword(self) -> str:
        """The first four letters, which are all that CHARMM compares."""
        return self.words[0][:4] if self.words else ""

    @property
    def opens_block(self) -> bool:
        return self.keyword == "IF" and self.words[-1] == "THEN"

    def with_text(self, text: str) -> "Line":
        return Line(text, text.upper().split(), self.place)

    def after(self, keyword: str) -> str | None:
        """Return the word that follows a keyword, as it is written."""
        found = re.search(rf"""(?i)(?:^|\s){keyword}\w*\s+("[^"]*"|'[^']*'|\S+)""", self.text)
        return found[1].strip("\"'") if found else None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


class Script:
    """One file, and the place in it at which reading goes on.

    Args:
        variables: By their names in upper case. All files share them, and this one changes them.
        repetition: Counts the lines that a loop repeats.
    """

    def __init__(self, path: Path, text: str, variables: dict[str, str], repetition: Repetition) -> None:
        self._lines, self._next = list(_lines(path, text)), 0
        self._variables, self._repetition = variables, repetition
        labels = [(line.words[1:2], row) for row, line in enumerate(self._lines) if line.keyword == "LABE"]
        self._labels = {name[0]: row for name, row in reversed(labels) if name}

    def commands(self) -> Iterator[Line]:
        """Yield the commands in effect, other than those of control flow, with their variables replaced."""
        while self._next < len(self._lines):
            line: Line | None = self._take()
            while line and line.keyword == "IF":
                line = self._branch(line)
            if not line or not (line := self._substituted(line)).words:
                continue
            if line.keyword == "RETU":
                return
            if line.keyword == "ELSE":  # which is reached only from the branch before it
                self._skip_branch(line, ("ENDI",))
            elif line.keyword == "GOTO":
                self._jump(line)
            elif line.keyword in ASSIGNMENTS:
                self._assign(line)
            elif line.keyword not in ("ENDI", "LABE"):
                yield line

    def data(self) -> Iterator[Line]:
        """Yield a block of parameters or residues up to its END, or to the next READ if that is missing."""
        while self._next < len(self._lines):
            if self._lines[self._next].words[0] in ("READ", "RETURN", "STREAM"):
                return
            if (line := self._substituted(self._take())).words[:1] == ["END"]:
                return
            if line.words[:1] in (["IF"], ["ELSE"], ["ENDIF"], ["GOTO"]):
                raise line.error(f"{line.words[0]} stands within a block of data; put END before it")
            if line.words:
                yield line

    def _take(self) -> Line:
        line, self._next = self._lines[self._next], self._next + 1
        if len(line.text) > LONGEST_LINE:
            raise line.error(f"the line is over {LONGEST_LINE} characters long; split it")
        return line

    def _branch(self, line: Line) -> Line | None:
        """Obey an IF, and return the command on its line if that is to be obeyed."""
        match = CONDITION.match(line.text)
        command = line.with_text(line.text[match.end() :] if match else "")
        if not match or not (command.words or match[4]):
            raise line.error("nbocl cannot read this IF; write it as IF a EQ b THEN, or as IF a EQ b command")
        if holds := self._holds(*match.groups()[:3]):
            return command if command.words else None
        if holds is None:
            for each in self._skip_branch(line, ("ENDI",)) if line.opens_block else [command]:
                self._pass_over(each, line)
        elif line.opens_block:
            self._skip_branch(line, ("ELSE", "ENDI"))
        elif command.keyword == "READ" and not (command.after("UNIT") or command.after("NAME")):
            list(self.data())  # the block belongs to the READ, and must not be taken for a file's own
        return None

    def _holds(self, left: str, relation: str, right: str) -> bool | None:
        """Say whether a condition holds, or return None if that cannot be known."""
        if re.fullmatch(r"\w+", left) and (left.upper() in self._variables or not left.isdigit()):
            left = f"@{left}"  # on the left, a variable's name needs no @
        one, other = (self._expanded(operand).strip('"').upper() for operand in (left, right))
        if {UNKNOWN, "@"} & {*one, *other}:
            return None
        relation, numbers = relation.upper(), leading_numbers([one, other])
        if relation in ("EQ", "NE"):
            # Whether 1.0 equals 1 depends on whether the two are compared as text or as numbers.
            is_doubtful = one != other and len(numbers) == 2 and numbers[0] == numbers[1]
            return None if is_doubtful else (one == other) == (relation == "EQ")
        if len(numbers) < 2:
            return None
        return abs(numbers[0] - numbers[1]) < 1e-4 if relation == "AE" else ORDERINGS[relation](*numbers)

    def _pass_over(self, command: Line, condition: Line) -> None:
        """Take note of a command that may or may not be in effect."""
        while match := CONDITION.match(command.text):
            command = command.with_text(command.text[match.end() :])
        if command.keyword in ASSIGNMENTS:
            name = self._target(command)
            was_set = self._variables.get(name, PERHAPS_UNSET) != PERHAPS_UNSET
            self._variables[name] = UNKNOWN if was_set else PERHAPS_UNSET
        elif command.words and command.keyword not in HARMLESS:
            raise command.error(
                f"nbocl cannot evaluate CHARMM's IF in {condition.text!r}, on which this {command.words[0]} "
                "depends; SET the variable above it, or keep the lines that apply, without the IF"
            )

    def _skip_branch(self, start: Line, ends: tuple[str, ...]) -> list[Line]:
        """Go past the ELSE or ENDIF that belongs to a line, and return the lines between the two."""
        first, depth = self._next, 0
        while self._next < len(self._lines):
            line = self._take()
            if line.keyword == "ELSE" and len(line.words) > 1:
                raise line.error("ELSE takes no command; put that on the next line")
            if not depth and line.keyword in ends:
                return self._lines[first : self._next - 1]
            depth += line.opens_block - (line.keyword == "ENDI")
        raise start.error(f"this {start.words[0]} has no ENDIF in its file; add one")

    def _jump(self, line: Line) -> None:
        if (row := self._labels.get("".join(line.words[1:2]))) is None:
            raise line.error(f"{line.text!r} has no LABEL in its file; add one")
        repeated = self._lines[row : self._next]
        self._repetition.add(sum(len(each.text) for each in repeated), 5 * len(repeated))  # commands are slow
        if self._repetition.is_excessive:
            raise line.error("this loop does not come to an end; correct its condition")
        self._next = row

    def _target(self, line: Line) -> str:
        return re.split(r"[\s=]+", self._expanded(line.text).upper() + " ")[1]

    def _assign(self, line: Line) -> None:
        name = self._target(line)
        rest = re.sub(r"^\S+\s*[^\s=]*\s*=?\s*", "", line.text)
        value = rest if line.keyword == "SET" else UNKNOWN
        if line.keyword in ("INCR", "DECR"):
            step = re.sub(r"^BY\s*", "", rest.upper()) or "1"
            if len(numbers := leading_numbers([self._variables.get(name, UNKNOWN), step])) == 2:
                value = f"{numbers[0] + numbers[1] * (1 if line.keyword == 'INCR' else -1):.12g}"
        if len(value) > LONGEST_LINE:
            raise line.error(f"{name} becomes over {LONGEST_LINE} characters long; shorten it")
        self._variables[name] = UNKNOWN if UNKNOWN in value else value

    def _substituted(self, line: Line) -> Line:
        if "@" not in line.text:
            return line
        text = self._expanded(line.text)
        self._repetition.add(max(0, len(text) - len(line.text)))
        if self._repetition.is_excessive:
            raise line.error("the variables make the lines far longer than the files are; shorten them")
        return line.with_text(text.strip())

    def _expanded(self, text: str) -> str:
        """Replace @name by its value, and @?name by whether it has one. What is unknown stays as it is."""

        def value(reference: re.Match[str]) -> str:
            known = self._variables.get((reference[2] or reference[3]).upper())
            if reference[1] and known != PERHAPS_UNSET:
                return str(int(known is not None))
            return reference[0] if known is None or UNKNOWN in known else known

        return REFERENCE.sub(value, text)


def leading_numbers(words: list[str]) -> list[float]:
    """Return the numbers with which these words begin. Fortran may write an exponent with D."""
    numbers = []
    with suppress(ValueError):
        for word in words:
            if not math.isfinite(number := float(word.replace("D", "E"))):
                break
            numbers.append(number)
    return numbers


def _lines(path: Path, text: str) -> Iterator[Line]:
    pieces: list[str] = []
    for number, raw in enumerate(text.split("\n"), start=1):
        content = raw.partition("!")[0].strip()
        # A title starts with an asterisk, and so may the pattern of a type.
        if not pieces and content[:1] == "*" and not re.fullmatch(r"\*(\s+\S+)?(\s+-?\d*\.\d*){2,}", content):
            continue
        pieces.append(content.removesuffix("-"))
        if not content.endswith("-"):
            content, pieces = " ".join(pieces).strip(), []
            if content:
                yield Line(content, content.upper().split(), f"{path}, line {number}")
