"""nbocl bench."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ..bench.report import figures, trace_events
from ..bench.systems import relaxed, tiled, water_box
from ..bench.timing import Workload
from ..model import InputError, System
from ..workflows.claims import Claims
from ..workflows.inputs import Inputs
from ..workflows.settings import describe_settings
from .options import Device, SystemOptions, expand_options

TRACED = 30  # steps and calls: enough to include a few pair searches


@expand_options
def bench(
    context: typer.Context,
    options: SystemOptions,
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="A system with its coordinates, as for run. Default: water.", show_default=False),
    ] = None,
    atoms: Annotated[
        list[int] | None,
        typer.Option(
            min=1, max=16_000_000, help="About how many atoms of water. Repeatable. Default: 24000."
        ),
    ] = None,
    tile: Annotated[
        int, typer.Option(min=1, max=20, help="Copy the files' box this often along each edge.")
    ] = 1,
    minimize: Annotated[bool, typer.Option("--minimize", help="First minimise, and warm to 300 K.")] = False,
    seconds: Annotated[float, typer.Option(min=0, help="Roughly how long each timing takes.")] = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each system.")] = False,
    trace: Annotated[
        Path | None, typer.Option(help="Write the queues' timeline, for ui.perfetto.dev.")
    ] = None,
    device: Device = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite the trace if it exists.")] = False,
) -> None:
    """Time the pair kernel, a call from numpy and an MD step, and show where the time goes.

    Example: nbocl bench --atoms 2000 --atoms 200000
    """
    if files and atoms:
        raise InputError("--atoms is for the built-in water; leave out either it or the files")
    if not files and (tile > 1 or options.box or options.forcefield):
        raise InputError("--tile, --box and --forcefield need files; for water of another size, use --atoms")
    inputs = Inputs(files or [], options.keywords())
    context.with_resource(Claims(inputs.paths, force)).claim([trace])
    events: list[dict[str, Any]] = []
    for number, count in enumerate(atoms or [24_000]):
        if files:
            system = _from_files(inputs, tile, minimize, device)
        else:
            water = water_box(count, device)
            system = replace(water, settings=inputs.settings(water.settings))
        workload = Workload(system, device)
        found = figures(workload, seconds)
        found["settings"] = describe_settings(workload.nonbonded.settings_for(system.box))
        print(json.dumps(found) if as_json else _table(found), flush=True)
        if trace:
            size = f"{found['atoms']} atoms"
            events += trace_events(2 * number + 1, f"steps, {size}", workload.step_spans(TRACED, True))
            events += trace_events(2 * number + 2, f"calls, {size}", workload.call_spans(TRACED, True))
    if trace:
        trace.write_text(json.dumps({"traceEvents": events}))


def _from_files(inputs: Inputs, tile: int, minimize: bool, device: str | None) -> System:
    system = inputs.load_system()
    box = inputs.box_for(system, system.box, inputs)
    if box is None and tile > 1:
        raise InputError("--tile needs a periodic box; give one, or leave it out")
    system = relaxed(system, device) if minimize else system
    return tiled(system, tile) if tile > 1 and system.positions is not None else system


def _table(found: dict[str, Any]) -> str:
    lines = [
        f"Device:       {found['device']}",
        f"System:       {found['atoms']:,} atoms, {found['pairs']:.3g} pairs within the cutoff",
        f"Settings:     {found['settings']}",
        f"Pair kernel:  {found['pair_kernel_us']:,.1f} us, {found['pairs_per_second']:.3g} pairs a second",
        f"Call:         {found['call_us']:,.0f} us; "
        f"{found['call_with_virial_us']:,.0f} with energy and virial",
        f"Step:         {found['step_us']:,.0f} us, {found['ns_per_day']:,.1f} ns/day at 2 fs, "
        f"{found['launches_per_step']:.2g} launches",
        f"Memory:       {found['device_bytes'] / 2**20:,.1f} MiB on the device, "
        f"{found['device_bytes'] / found['atoms']:,.0f} bytes an atom",
        f"\n{'Stage, run alone':18}{'us a step':>12}{'share':>7}{'us a call':>12}{'share':>7}",
    ]
    columns = found["step_stages_us"], found["call_stages_us"]
    longest = {name: max(times.get(name, 0) for times in columns) for name in columns[0] | columns[1]}
    for name in sorted(longest, key=lambda name: -longest[name]):
        cells = (
            f"{times[name]:12,.1f}{times[name] / sum(times.values()):7.0%}" if name in times else " " * 19
            for times in columns
        )
        lines.append(f"{name:18}{''.join(cells)}".rstrip())
    return "\n".join(lines) + "\n"
