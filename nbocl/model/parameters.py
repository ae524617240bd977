"""The named parameters of a running calculation, as its user sees them."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping

from .errors import InputError
from .term import checked_parameters


class UnknownParameterError(InputError, KeyError):
    """There is no parameter of this name."""

    __str__ = InputError.__str__  # a KeyError would quote its message


class Parameters(MutableMapping[str, float]):
    """A mapping whose names are fixed, and whose values count from the next evaluation on.

    Args:
        read: Returns the present values.
        write: Takes checked values for some of the names.
    """

    def __init__(
        self, read: Callable[[], Mapping[str, float]], write: Callable[[Mapping[str, float]], None]
    ) -> None:
        self._read, self._write = read, write

    def __getitem__(self, name: str) -> float:
        values = self._read()
        if name not in values:
            known = f"the system's are {', '.join(values)}" if values else "the system has none"
            raise UnknownParameterError(f"there is no parameter {name!r}; {known}")
        return values[name]

    def __setitem__(self, name: str, value: float) -> None:
        self[name]  # refuses an unknown name
        self._write(checked_parameters({name: value}))

    def __delitem__(self, name: str) -> None:
        raise InputError(f"the parameter {name!r} cannot be removed; give it another value")

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __repr__(self) -> str:
        return repr(dict(self._read()))
