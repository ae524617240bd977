"""From the text of an option to the value of the keyword that has its name."""

import re
from collections.abc import Callable
from typing import Any

from nbocl import Error

PICOSECONDS = {"": 1, "fs": 1e-3, "ps": 1, "ns": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6}


def picoseconds(text: str | None, option: str) -> float | None:
    """Return a time such as ``100ns`` in ps, which is the unit of a bare number."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(\w*)\s*", text)
    if not match or match[2] not in PICOSECONDS:
        raise Error(f"{option} is {text!r}; give a time in ps, or with fs, ps, ns or us, as in 100ns")
    return float(match[1]) * PICOSECONDS[match[2]]


def _is_none(text: str) -> bool:
    return text.lower() == "none"


def _numbers(text: str, kind: type) -> list[Any]:
    """Return the numbers between commas or spaces; none at all if any word is not one."""
    try:
        return [kind(word) for word in text.replace(",", " ").split()]
    except ValueError:
        return []


def _counted_numbers(text: str, option: str, kind: type, counts: tuple[int, ...]) -> list[Any]:
    """Return the numbers in an option's value, of which there must be one of these counts."""
    if len(numbers := _numbers(text, kind)) not in counts:
        wanted = f"{' or '.join(map(str, counts))} {'whole ' if kind is int else ''}number"
        raise Error(f"{option} is {text!r}; give {wanted}{'s' if max(counts) > 1 else ''}")
    return numbers


def number_or_none(text: str, option: str) -> float | None:
    return None if _is_none(text) else _counted_numbers(text, option, float, (1,))[0]


def _ramp(text: str, option: str) -> tuple[float, float]:
    try:
        numbers = [float(word) for word in text.split(":")]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 2):
        raise Error(f"{option} is {text!r}, which is neither a number nor FROM:TO; give one of those")
    return numbers[0], numbers[-1]


def _by_name(texts: list[str], option: str, form: str) -> dict[str, str]:
    """Return the text after the ``=`` of each use of an option, by the name before it."""
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = map(str.strip, text.rpartition("="))
        if not (name and equals):
            raise Error(f"{option} is {text!r}; give {form}")
        if name in values:
            raise Error(f"{option} sets {name} twice; keep one")
        values[name] = value
    return values


def _parameters(texts: list[str], option: str) -> dict[str, tuple[float, float]]:
    values = _by_name(texts, option, "NAME=VALUE or NAME=FROM:TO")
    return {name: _ramp(text, f"{option} {name}") for name, text in values.items()}


def _states(texts: list[str], option: str) -> list[dict[str, float]]:
    form = "NAME=VALUE,VALUE,... with a number for each window"
    columns = {name: _numbers(text, float) for name, text in _by_name(texts, option, form).items()}
    if not all(columns.values()) or len(set(map(len, columns.values()))) > 1:
        raise Error(f"{option} is {' and '.join(map(repr, texts))}; give {form}")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "box": lambda text, option: (
        None if _is_none(text) else _counted_numbers(text, option, float, (1, 3, 6, 9))
    ),
    "cutoff": number_or_none,
    "define": lambda names, _: [name for name in names if not _is_none(name)],
    "parameter": _parameters,
    "pme_grid": lambda text, option: tuple(_counted_numbers(text, option, int, (1, 3)) * 3)[:3],
    "pressure": number_or_none,
    "states": _states,
    "temperature": _ramp,
    "time": picoseconds,
}
