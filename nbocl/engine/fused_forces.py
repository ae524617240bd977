"""Where the search and the forces lie among the stages of a fused launch."""

from collections.abc import Sequence

from ..opencl import Launch
from ..opencl.fusion import MAIN, SHARES, SIDE, Stage

MESH_SHARES = 4
"""Of a crew. These members transform the mesh while the others take the pairs."""


def search_stages(sort: Sequence[Launch], search: Launch) -> list[Stage]:
    """Return the stages that make a new list."""
    return [*map(Stage, sort), Stage(search, all_report=True)]


def force_stages(mesh: Sequence[Launch], pairs: Launch) -> list[Stage]:
    """Return those that evaluate the forces, once the crew has met. What follows must await both chains."""
    for_mesh, for_pairs = ((0, MESH_SHARES), (MESH_SHARES, SHARES)) if mesh else ((0, SHARES),) * 2
    listed, unlisted = [], Stage(pairs, SIDE, 0, for_pairs, all_report=True)
    if pairs.program.device.kernels == "ptx":  # elsewhere, each team does both in turn
        teams = pairs.values["listed_teams"]
        listed = [
            Stage(pairs, SIDE, 0, last_seat_only=bool(mesh), constants={"listed_teams": -1}, parts=teams)
        ]
        unlisted = unlisted._replace(constants={"listed_teams": 0}, parts=pairs.groups - teams)
    if not mesh:
        return [*listed, unlisted]
    spread, *solve, gather = mesh
    return [
        Stage(spread),
        *listed,
        *(Stage(each, shares=for_mesh) for each in solve),
        unlisted,
        Stage(gather),
    ]


def after_forces(first: Launch, *rest: Launch) -> list[Stage]:
    """Return stages that use the forces."""
    return [Stage(first, awaits=MAIN | SIDE), *map(Stage, rest)]
