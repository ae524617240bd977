"""The types that the host and the kernels share. A struct is defined once, here in Python, for both."""

import re
from typing import Any, NamedTuple

import numpy as np

SCALARS = {"uchar": "u1", "int": "i4", "uint": "u4", "long": "i8", "float": "f4"}


class CType(NamedTuple):
    """A type's name in OpenCL C, its numpy form, and its alignment in bytes."""

    name: str
    dtype: np.dtype
    alignment: int

    def offset(self, field: str) -> int:
        """Return where a struct's field starts, in bytes."""
        return self.dtype.fields[field][1]  # type: ignore[index]

    def pack(self, value: Any) -> bytes:
        """Return a value as the bytes of a kernel's argument."""
        return value if isinstance(value, bytes) else np.asarray(value, self.dtype.base).tobytes()


TYPES = {
    name + suffix: CType(name + suffix, dtype := np.dtype(f"{suffix}{code}"), dtype.itemsize)
    for name, code in SCALARS.items()
    for suffix in ("", "2", "4", "8", "16")
}
DECLARATIONS: dict[str, str] = {}
"""The C text of each struct, which a kernel's source asks for as ``$Name``."""


def struct(name: str, alignment: int = 1, /, **fields: str) -> CType:
    """Define a struct by its fields' C types, such as ``"float4[3]"``. An alignment allows wider loads."""
    parts = {field: re.split(r"(?=\[)", text, maxsplit=1) for field, text in fields.items()}
    members = " ".join(f"{kind} {field}{''.join(lengths)};" for field, (kind, *lengths) in parts.items())
    aligned = f"__attribute__((aligned({alignment}))) " * (alignment > 1)
    typedef = f"typedef struct {aligned}{{ {members} }} {name};"
    DECLARATIONS[name] = f"#ifndef DECLARED_{name}\n#define DECLARED_{name}\n{typedef}\n#endif"

    layout: list[tuple] = []

    def pad_to(multiple: int) -> None:
        # Named padding, because numpy drops unnamed gaps when it joins arrays.
        if gap := -np.dtype(layout).itemsize % multiple:
            layout.append((f"padding_{len(layout)}", "u1", gap))

    for field, text in fields.items():
        kind, *lengths = re.findall(r"\w+", text)
        pad_to(TYPES[kind].alignment)
        layout.append((field, TYPES[kind].dtype.base, (*map(int, lengths), *TYPES[kind].dtype.shape)))
    widest = max(alignment, *(TYPES[kind].alignment for kind, *_ in parts.values()))
    pad_to(widest)
    TYPES[name] = CType(name, np.dtype(layout), widest)
    return TYPES[name]


def alias(name: str, builtin: str) -> CType:
    """Return a built-in type under the name that a kernel's typedef gives it."""
    return TYPES[builtin]._replace(name=name)
