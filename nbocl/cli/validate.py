"""nbocl validate."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ..model import Error, InputError
from ..opencl import choose_device
from ..validation.checks import Check, check_flavour, check_system
from ..validation.errors import Errors
from ..validation.flavours import all_flavours, covering_flavours
from ..workflows.inputs import Inputs
from ..workflows.messages import progress_bar
from ..workflows.settings import describe_settings
from .messages import printing
from .options import Device, SystemOptions, expand_options

HEADINGS = ("forces", "energy", "virial", "shift")


@expand_options
def validate(
    options: SystemOptions,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="A system with its coordinates, as for rerun. Default: the built-in suite.",
            show_default=False,
        ),
    ] = None,
    device: Device = None,
    every: Annotated[
        bool, typer.Option("--all", help="Run every combination in the built-in suite. Slow.")
    ] = False,
) -> None:
    """Compare a device with the double-precision reference, and fail if an error is over its limit.

    The built-in suite covers each Coulomb method, kind of Lennard-Jones and output, on one queue and on two.

    Example: nbocl validate system.prmtop system.rst7
    """
    if files and every:
        raise InputError("--all is for the built-in suite; leave out either it or the files")
    if not files and options.keywords():
        raise InputError(
            "the built-in suite has systems and settings of its own; give files, or drop those options"
        )
    print(f"Device:   {choose_device(device)}", flush=True)
    if files:
        checks = _on_system(Inputs(files, options.keywords()), device)
    else:
        flavours = all_flavours() if every else covering_flavours()
        checks = _collect((check_flavour(flavour, device) for flavour in flavours), len(flavours))

    _print_table(checks)
    failed = sum(not check.passed for check in checks)
    if failed:
        raise Error(
            f"{failed} of {len(checks)} checks are over their limits; do not rely on this device with these "
            "settings, and try another from 'nbocl devices'"
        )
    print(f"\nAll {len(checks)} checks passed.")


def _on_system(inputs: Inputs, device: str | None) -> list[Check]:
    system = inputs.load_system()
    if system.positions is None:
        raise InputError(f"there are no coordinates in {inputs}; give a coordinate file too")
    box = inputs.box_for(system, system.box, inputs)
    print(f"System:   {len(system.particles)} atoms")
    print(f"Settings: {describe_settings(system.settings)}", flush=True)
    return _collect(check_system(system.particles, system.settings, system.positions, box, device), None)


def _collect(checks: Iterable[Check], count: int | None) -> list[Check]:
    with printing(), progress_bar() as progress:
        return list(progress.track(checks, total=count, description="Checks"))


def _print_table(checks: list[Check]) -> None:
    """Print the relative errors, each group of rows under the limits that it shares."""

    def cells(values: Errors) -> str:
        return "".join(f"{'-' if value is None else format(value, '.1e'):>9}" for value in values)

    print("\n" + "".join(f"{heading:>9}" for heading in HEADINGS))
    for limits in dict.fromkeys(check.limits for check in checks):
        print(f"{cells(limits)}  limits")
        for check in checks:
            if check.limits == limits:
                print(f"{cells(check.errors)}  {'ok    ' if check.passed else 'FAILED'}  {check.name}")
