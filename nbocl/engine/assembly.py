"""Everything of a domain that depends on its layout."""

from dataclasses import dataclass

import pyopencl as cl

from ..model.arrays import Indices
from ..model.settings import Settings
from ..opencl.devices import Device
from .inlet import Inlet
from .layout import Layout
from .listed import Listed
from .pairlist import PairList, Room, check_list_fits, likely_room
from .port import Port
from .potentials import Parameters
from .zone import Zone


@dataclass
class Share:
    """A domain's home atoms or its halo, and what stays the same for them whatever the layout.

    Attributes:
        queue: The local queue for home atoms, the nonlocal one for the halo.
        atoms: Indices in the whole system.
        listed: The excluded pairs between the home atoms and these.
        room: What its list's rows have been found to need.
        mesh_forces: A float4 for each atom, to be added to its real-space force.
    """

    queue: cl.CommandQueue
    atoms: Indices
    listed: Listed
    inlet: Inlet
    room: Room
    mesh_forces: cl.Buffer | None = None


@dataclass(frozen=True)
class Stage:
    """A share's atoms, their pairs with the home atoms, and their way in and out."""

    zone: Zone
    pairs: PairList
    port: Port


def assemble(
    device: Device,
    layout: Layout,
    geometry: cl.Buffer,
    parameters: Parameters,
    settings: Settings,
    shares: list[Share],
) -> list[Stage]:
    """Return a stage for the home share, and one for the halo if there is one."""
    rooms = [
        likely_room(layout, settings, len(share.atoms)).at_least(share.room.masked, share.room.core)
        for share in shares
    ]
    for room in rooms:
        check_list_fits(device, layout.slots(len(shares[0].atoms)), room)
    zones = [Zone(device, layout, geometry, parameters.atoms[share.atoms]) for share in shares]
    lists = [
        PairList(zones[0], zone, share.listed, parameters, settings, room)
        for zone, share, room in zip(zones, shares, rooms, strict=True)
    ]
    from_halo = lists[1].buffers["i_forces"] if len(shares) > 1 else None
    others = [
        {"nonlocal_forces": from_halo, "mesh_forces": shares[0].mesh_forces, "home_status": None},
        {"nonlocal_forces": None, "mesh_forces": None, "home_status": zones[0].buffers["status"]},
    ]
    return [
        Stage(zone, pairs, Port(share.queue, share.inlet, zone, pairs, other))
        for share, zone, pairs, other in zip(shares, zones, lists, others, strict=False)
    ]
