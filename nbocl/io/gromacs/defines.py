"""The macros that are defined for the preprocessor of a GROMACS topology."""

import re
from collections.abc import Iterable, Mapping

from ...model import InputError


def as_defines(given: str | Iterable[str]) -> tuple[str, ...]:
    """Return each macro once, as NAME or NAME=VALUE. A later value replaces an earlier one.

    Args:
        given: Macros, with or without -D. One string may hold several that have it, as an mdp's line does.
    """
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    macros = {}
    for entry in given if is_list else [given]:
        for word in re.split(r"\s+(?=-D)", entry.strip()) if isinstance(entry, str) else [repr(entry)]:
            macro = re.fullmatch(r"(?:-D)?(([A-Za-z_]\w*)(?:=.*)?)", word)
            if macro is None or not isinstance(entry, str):
                raise InputError(f"cannot define {word!r}; give NAME or NAME=VALUE, as in POSRES")
            macros[macro[2]] = macro[1]
    return tuple(macros.values())
