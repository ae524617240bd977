"""nbocl devices."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..model.errors import Error
from ..opencl.devices import choose_device, list_devices


def devices() -> None:
    """List the OpenCL devices, and mark the one that is used by default."""
    found = list_devices()
    default, failure = None, None
    try:
        default = choose_device(None).index
    except Error as error:  # with a wrong NBOCL_DEVICE, the list is just what the user needs
        failure = error
    table = Table("Index", "Name", "Kind", "Units", "Memory", "Kernels", "Platform", box=None, pad_edge=False)
    for device in found:
        table.add_row(
            f"{device.index}{' (default)' if device.index == default else ''}",
            Text(device.name),
            device.kind,
            str(device.compute_units),
            f"{device.memory / 2**30:.1f} GiB",
            device.kernels,
            Text(f"{device.platform}, {' '.join(device.version.split()[:2])}"),
        )
    console = Console()
    if found:
        (console if console.is_terminal else Console(width=1000)).print(table)
    if failure is not None:
        raise failure
