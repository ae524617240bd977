"""The trajectories that an mdp file asks for, and which of them is the one that ``--output`` names."""

from collections.abc import Mapping
from typing import Any

from .file import Mdp

Frames = dict[str, Any]
"""Fields of ``workflows.run.tracks.Track``."""


def trajectory_options(mdp: Mdp, output_format: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of ``nbocl run`` for GROMACS's compressed trajectory and for its full one.

    A .trr file is the full one, and a file of another format is the compressed one. If the mdp asks only for
    the other, ``--output`` takes that as far as its format allows. What is left goes into a second file.

    Args:
        output_format: That of ``--output``.
        given: The options on the command line, which concern ``--output`` alone.
    """
    compressed, full = _compressed(mdp), _full(mdp)
    if full and output_format == "trr":
        first, second = full, compressed
    elif compressed or not full:
        first, second = compressed, full
    elif full["forces"] or full["velocities"] not in (0, full["positions"] * (output_format == "netcdf")):
        first, second = {"positions": full["positions"] or full["velocities"] or full["forces"]}, full
    else:
        first, second = full, {}
    options: dict[str, Any] = {"second_trajectory": second} if second else {}
    if first:
        options["output_interval"] = first["positions"] or first["velocities"] or first["forces"]
    # The plain options say most of what there is to say of `--output`, and the flags override those.
    overridden = {"groups"} if "output_selection" in given else set()
    if first.get("positions") or "output_interval" in given:
        overridden.add("positions")
    if first.get("velocities") and first["velocities"] == first["positions"]:
        options["velocities"] = True
    if options.get("velocities") or "velocities" in given:
        overridden.add("velocities")
    stated = [name for name in first if first[name] or name == "positions"]
    rest = {name: first[name] for name in stated if name not in overridden}
    return options | ({"first_trajectory": rest} if rest else {})


def _compressed(mdp: Mdp) -> Frames:
    if not (interval := mdp.whole("nstxout-compressed")):
        return {}
    frames: Frames = {"positions": interval}
    if mdp.differs("compressed-x-grps", ("system",)):
        frames["groups"] = mdp.text("compressed-x-grps").split()
    if mdp.differs("compressed-x-precision", ("1000",)):
        frames["precision"] = mdp.number("compressed-x-precision", above=True)
    return frames


def _full(mdp: Mdp) -> Frames:
    intervals = {"positions": "nstxout", "velocities": "nstvout", "forces": "nstfout"}
    frames = {field: mdp.whole(option) for field, option in intervals.items()}
    return frames if any(frames.values()) else {}
