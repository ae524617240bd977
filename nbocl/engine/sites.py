"""Virtual sites, as ``kernels/sites.h`` takes them."""

import numpy as np
from numpy.typing import NDArray

from ..model import Indices
from ..model.sites import Map, Sites
from ..opencl import struct

MAP_DEFINES = {f"MAP_{kind.name}": kind.value for kind in Map}
SITE = struct(
    "Site",
    in_frame="float4",  # x, y, z and c
    matrix="float4[3]",  # of the map, for column vectors
    translation="float4",
    map="int",
    member="int",  # its atom or, in a network, that atom's place among the members
    level="int",
    first_parent="int",
    parent_count="int",
)
SITE_PARENT = struct("SiteParent", weights="float4", atom="int")


def site_table(sites: Sites, member_of: Indices) -> NDArray:
    """Return the kernels' ``Site`` for each. ``member_of`` has the number by which they know each atom."""
    table, given = np.zeros(len(sites.table), SITE.dtype), sites.table
    table["in_frame"] = np.column_stack([given["local"], given["cross"]])
    table["matrix"][..., :3] = given["matrix"].swapaxes(1, 2)
    table["translation"][:, :3] = given["translation"]
    table["map"], table["member"], table["level"] = given["map"], member_of[sites.indices], sites.levels
    table["first_parent"], table["parent_count"] = sites.starts, given["parent_count"]
    return table


def parent_table(sites: Sites) -> NDArray:
    """Return the kernels' ``SiteParent`` for each parent of each site."""
    parents = np.zeros(len(sites.parents), SITE_PARENT.dtype)
    parents["atom"], parents["weights"][:, :3] = sites.parents["atom"], sites.parents["weights"]
    return parents
