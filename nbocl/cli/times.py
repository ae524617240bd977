"""Lengths of simulated time, as a command line gives them."""

import math
import re

from ..model import InputError

PICOSECONDS = {"": 1, "fs": 1e-3, "ps": 1, "ns": 1e3, "us": 1e6, "µs": 1e6, "μs": 1e6}


def picoseconds(text: str | None, option: str) -> float | None:
    """Return a time such as ``100ns`` in ps, which is the unit of a bare number."""
    if text is None:
        return None
    match = re.fullmatch(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(\w*)\s*", text)
    if not match or match[2] not in PICOSECONDS:
        raise InputError(f"{option} is {text!r}; give a time in ps, or with fs, ps, ns or us, as in 100ns")
    return float(match[1]) * PICOSECONDS[match[2]]


def steps_in(time: float, dt: float) -> int:
    """Return the fewest steps that take so long. Both times are in ps."""
    if not 0 < dt < math.inf or time / dt > 2**62:
        raise InputError(f"--time of {time:g} ps cannot be taken in steps of {dt:g} ps; give a --dt above 0")
    return math.ceil(round(time / dt, 3))
