"""What all the workflows' plots share. matplotlib is imported only when one is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..model import InputError

STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "axes.formatter.useoffset": False}
STYLE |= {"legend.frameon": False, "text.parse_math": False}  # a $ in a user's name is no formula


def check_plot(path: Path) -> None:
    """Stop, before any work is done, if the picture could not be drawn."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"cannot draw a picture named {path}; end its name in .png, .pdf or .svg")
    if find_spec("matplotlib") is None:
        raise InputError("--plot needs matplotlib; install it with pip install 'nbocl[plot]'")


@contextmanager
def drawing(path: Path, width: float, height: float) -> Iterator[Any]:
    """Yield a figure of this size in inches, and then save it."""
    from matplotlib import figure, rc_context

    with rc_context(STYLE):
        yield (drawn := figure.Figure(figsize=(width, height), layout="constrained"))
        drawn.savefig(path, dpi=130)
