"""The errors that nbocl raises."""


class Error(Exception):
    """Base of every error that nbocl raises on purpose."""


class InputError(Error, ValueError):
    """A value or a file cannot be used. The message names it and the remedy."""


class ClashError(InputError):
    """Atoms lie so close together that the force between them cannot be represented."""


class BlowUpError(Error, RuntimeError):
    """A simulation has become unstable, and cannot go on."""


class DeviceError(Error, RuntimeError):
    """An OpenCL device is missing, too small, or cannot be used at this point."""
