"""The errors that nbocl raises."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class Error(Exception):
    """The base class of every error that nbocl raises on purpose."""


class InputError(Error, ValueError):
    """A value or a file cannot be used. The message names it and the remedy."""


class OutOfRangeError(InputError):
    """A force or an energy is too large to represent, or is not a number."""


class ClashError(OutOfRangeError):
    """Atoms lie so close together that the force between them cannot be represented."""


class BlowUpError(Error, RuntimeError):
    """A simulation has become unstable, and cannot go on."""


class DeviceError(Error, RuntimeError):
    """An OpenCL device is missing, too small, or cannot be used at this point."""


class HostMemoryError(DeviceError, MemoryError):
    """The host has too little memory."""


def host_memory_error(error: Exception) -> HostMemoryError:
    """Return the error that says what to do about Python's, or the driver's."""
    if isinstance(error, HostMemoryError):  # from a public function within this one
        return HostMemoryError(*error.args)
    return HostMemoryError(
        f"the host has too little memory{f' ({error})' if str(error) else ''}; check that the box and the "
        "positions are in nm, use a smaller system or PME grid, or raise the job's memory limit"
    )


def explains_shortage(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Have a function raise ``HostMemoryError`` in place of Python's ``MemoryError``."""

    @functools.wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return function(*arguments, **keywords)
        except MemoryError as error:
            raise host_memory_error(error) from error

    return call
