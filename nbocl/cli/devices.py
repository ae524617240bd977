"""nbocl devices."""

from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..model import Error
from ..opencl.bandwidth import BULK, FRAME, round_trips, transfer_rates
from ..opencl.devices import Device, choose_device, list_devices
from ..opencl.staging import MODES, staging_for


def devices(
    bandwidth: Annotated[
        bool, typer.Option("--bandwidth", help="Also measure each device's transfers and memory modes.")
    ] = False,
) -> None:
    """List the OpenCL devices, and mark the one that is used by default."""
    found = list_devices()
    default, failure = None, None
    try:
        default = choose_device(None).index
    except Error as error:  # print the list anyway: it shows how to correct NBOCL_DEVICE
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
    if bandwidth:
        for device in found:
            _print_bandwidth(choose_device(device))


def _print_bandwidth(device: Device) -> None:
    print(f"\n{device.index}: {device.name}\n  Transfers of {BULK // 2**20} MiB", flush=True)
    for name, rate in transfer_rates(device).items():
        print(f"    {name:<18}{rate / 1e9:9.1f} GB/s")
    print(f"  Round trip of {FRAME / 1e3:.0f} kB each way, through a kernel", flush=True)
    times, default = round_trips(device), staging_for(device, None).mode
    for mode in MODES:
        figure = f"{times[mode] * 1e6:9.1f} µs" if mode in times else "  not on this device"
        print(f"    {mode:<18}{figure}{' (default)' * (mode == default)}")
