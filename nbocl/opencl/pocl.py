"""Changes to a source that leave its meaning alone, and save PoCL's wheel much of its time compiling."""

import functools
import re
from importlib import resources
from importlib.util import find_spec

from . import sources
from .devices import Device

WHEEL = "pocl_binary_distribution"
SKIP_HEADER = "-D_OPENCL_H_"
"""This option sets the include guard of Clang's header of built-in functions."""
UNKNOWN_CPU = "unknown target CPU"
"""The compiler's words on a CPU that is newer than it, as AMD's Zen 5 is for the wheel."""
TOO_OLD = (
    "this PoCL is older than this CPU, and cannot compile for it; install another, such as Debian's "
    "pocl-opencl-icd or conda-forge's pocl-cpu, and run `pip uninstall pocl-binary-distribution`"
)


def is_wheel(device: Device) -> bool:
    """Say whether the device's driver is the PoCL of the wheel."""
    return "PoCL 3.0" in device.version and find_spec(WHEEL) is not None


def with_kernels_out_of_line(source: str) -> str:
    """Return a source whose kernels are each compiled once, and not three times."""
    marked = sources.KERNEL.sub(r"KERNEL WIDEST_VECTORS void \2(\3\4 STAY_OUT_OF_LINE", source)
    return f"{sources.expand('out_of_line.h', {})}\n{marked}"


def with_own_header(source: str) -> str:
    """Return a source for ``SKIP_HEADER``: it declares the built-in functions that it names, and no others.

    Clang takes longer over the header's 14,000 declarations than over most programs.
    """
    names = {"", *re.findall(r"\w+", source)}
    return "\n".join(["#undef _OPENCL_H_", *(text for text, name in _header() if name in names), source])


@functools.cache
def _header() -> list[tuple[str, str]]:
    """Return the header's declarations, each with its function's name, and its directives, with none."""
    text = (resources.files(WHEEL) / ".libs/share/pocl/include/opencl-c.h").read_text(encoding="utf-8")
    text = re.sub(r"/\*[\s\S]*?\*/|//.*|\\\n|#include.*", "", text)
    return re.findall(r"(#.*|\w[^#;(]*?\b(\w+)\s*\([^#;]*;)", text)
