"""The errors that nbocl raises."""


class Error(Exception):
    """Base of every error that nbocl raises on purpose."""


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
