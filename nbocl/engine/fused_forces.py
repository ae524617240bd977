"""Where the search and the forces lie among the stages of a fused launch."""

import math
from collections.abc import Sequence

from ..opencl import Launch
from ..opencl.fusion import MAIN, SHARES, SIDE, Stage

FINE_MESH = 4.5
"""In grid points a slot. A longer cutoff than 0.9 nm gives fewer, and more pairs."""


def mesh_shares(spread: Launch) -> int:
    """Return the shares of a crew that transform the mesh, while the others take the pairs."""
    is_fine = math.prod(spread.values["grid"][:3]) >= FINE_MESH * spread.values["slots"]
    return int(spread.program.defines["LAYERS"]) * (4 if is_fine else 2)


def search_stages(sort: Sequence[Launch], search: Sequence[Launch]) -> list[Stage]:
    """Return the stages that make a new list."""
    return [*map(Stage, sort), *(Stage(each, all_report=True) for each in search)]


def force_stages(mesh: Sequence[Launch], pairs: Launch, adding_up: Sequence[Launch]) -> list[Stage]:
    """Return those that evaluate the forces, once the crew has met. What follows must await both chains."""
    spreading = [launch for launch in mesh[:-1] if launch.program is mesh[-1].program]
    split = mesh_shares(spreading[-1]) if mesh else 0
    for_mesh, for_pairs = (0, split), (split, SHARES)
    listed, unlisted = [], Stage(pairs, SIDE, 0, for_pairs, all_report=True)
    if pairs.program.device.kernels == "ptx":  # elsewhere, each team does both in turn
        teams = pairs.values["listed_teams"]
        listed = [
            Stage(pairs, SIDE, 0, last_seat_only=bool(mesh), constants={"listed_teams": -1}, parts=teams)
        ]
        unlisted = unlisted._replace(constants={"listed_teams": 0}, parts=pairs.groups - teams)
    totals = [Stage(each, SIDE, SIDE, for_pairs) for each in adding_up]
    if not mesh:
        return [*listed, unlisted, *totals]
    *solve, gather = mesh[len(spreading) :]
    transforms = [Stage(each, shares=for_mesh) for each in solve]
    return [*map(Stage, spreading), *listed, *transforms, unlisted, *totals, Stage(gather)]


def after_forces(first: Launch, *rest: Launch) -> list[Stage]:
    """Return stages that use the forces."""
    return [Stage(first, awaits=MAIN | SIDE), *map(Stage, rest)]
