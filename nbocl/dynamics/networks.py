"""Networks: atoms that constraints or virtual sites tie into more than an update group, and fixed atoms.

One work-group moves a *bundle* of networks; see ``kernels/dynamics/bundle.h``.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..engine.neighbours.pair_list import places_by_atom
from ..engine.sites import MAP_DEFINES, SITE, SITE_PARENT, parent_table, site_table
from ..model import Floats, Indices
from ..model.bonded import Constraints
from ..model.graphs import components
from ..model.sites import Sites
from ..opencl import Launch, Program, Stage, Workspace, struct
from ..opencl.programs import GROUP_REGISTERS, Defines

NARROWEST, WIDEST = 64, 512  # work-groups; a wider one has too few registers for the solver
MOST_TURNS = 12  # atoms that a work-item keeps in its registers

# `top_level` is the highest level among the bundle's sites.
BUNDLE_START = struct("BundleStart", atom="int", constraint="int", site="int", top_level="int")
NETWORK_ATOM = struct(
    "NetworkAtom", atom="int", first_end="int", first_role="int", mass="float", inverse_mass="float"
)
NETWORK_CONSTRAINT = struct(
    "NetworkConstraint",
    ends="int2",  # as members
    length_squared="float",
    per_length_squared="float",
    inverse_diagonal="float",  # of the matrix that takes multipliers to residuals
)


@dataclass(frozen=True, eq=False)
class Networks:
    """The networks of a system, in bundles."""

    atoms: Indices  # their atoms and sites, which the kernels call members, one bundle after another
    starts: Indices  # where each bundle begins among them, and then their number
    constraints: Constraints
    sites: Sites
    width: int  # of a GPU's work-groups; small networks share a bundle of about this many atoms
    independent_constraints: int
    conserve_momentum: bool  # fixed atoms do not, nor do sites with a map

    @classmethod
    def of(
        cls, atoms: Indices, masses: Floats, labels: Indices, constraints: Constraints, sites: Sites
    ) -> "Networks":
        """Bundle these atoms. ``labels`` has one for each atom of the system, the same within a network."""
        _, network, sizes = np.unique(labels[atoms], return_inverse=True, return_counts=True)
        width = int(np.clip(2 ** np.ceil(np.log2(sizes.max(initial=1))), NARROWEST, WIDEST))
        order = np.lexsort((network, -sizes[network]))  # large networks first, so that they stay alone
        firsts = np.flatnonzero(np.diff(network[order], prepend=-1))
        starts = firsts[np.unique(firsts // width, return_index=True)[1]]
        own = np.isin(constraints.pairs[:, 0], atoms)
        constraints = Constraints(constraints.pairs[own], constraints.lengths[own])
        sites = sites.selected(np.isin(sites.indices, atoms))
        fixed = np.setdiff1d(atoms[masses[atoms] == 0], sites.indices)
        counts = _independent(masses, constraints.pairs), not (len(fixed) or sites.table["map"].any())
        return cls(atoms[order], np.append(starts, len(atoms)), constraints, sites, width, *counts)

    def __len__(self) -> int:
        """Return the number of bundles."""
        return len(self.starts) - 1


class NetworkData:
    """The networks on the device, under the names that the kernels give their buffers."""

    def __init__(self, workspace: Workspace, networks: Networks, masses: Floats) -> None:
        count, sites, self._bundles = len(networks.atoms), networks.sites, len(networks)
        self._workspace, self._width = workspace, networks.width
        member_of = np.full(len(masses), -1)
        member_of[networks.atoms] = np.arange(count)
        members = np.zeros(count + 1, NETWORK_ATOM.dtype)  # the last only ends the others' lists
        members["atom"][:count], members["mass"][:count] = networks.atoms, masses[networks.atoms]
        np.divide(1, members["mass"], out=members["inverse_mass"], where=members["mass"] > 0)

        constraints = _constraint_table(networks.constraints, member_of, members["inverse_mass"])
        own_sites, parents = site_table(sites, member_of), parent_table(sites)
        own_sites = own_sites[np.argsort(own_sites["member"])]
        members["first_end"], ends = places_by_atom(constraints["ends"].ravel(), count)
        members["first_role"], roles = places_by_atom(member_of[parents["atom"]], count)
        starts = np.zeros(len(networks.starts), BUNDLE_START.dtype)
        starts["atom"] = networks.starts
        starts["constraint"] = np.searchsorted(constraints["ends"][:, 0], networks.starts)
        starts["site"] = np.searchsorted(own_sites["member"], networks.starts)
        bundle_of = np.searchsorted(networks.starts, own_sites["member"], "right") - 1
        np.maximum.at(starts["top_level"], bundle_of, own_sites["level"])

        self._largest = int(max(np.diff(starts[kind]).max() for kind in ("atom", "constraint")))
        self.starts = workspace.shared(BUNDLE_START, starts)
        self.members = workspace.shared(NETWORK_ATOM, members)
        self.constraints = workspace.shared(NETWORK_CONSTRAINT, constraints)
        self.sites = workspace.shared(SITE, own_sites)
        self.parents = workspace.shared(SITE_PARENT, parents)
        self.ends, self.roles = workspace.shared("int", ends), workspace.shared("int", roles)
        self.work_arrays = workspace.empty("float4", 4 * count + 3 * len(constraints) + len(parents))

    def stage(
        self, kernel: str, file: str, defines: Defines, operations: str, /, *records: object, **numbers: float
    ) -> Stage:
        """Return the stage of a kernel that gives each bundle a work-group, as wide as the device allows."""
        device = self._workspace.device
        width = 1 if device.backend.is_serial else self._width
        if width == WIDEST and not self._turns(width):
            width *= 2  # in global memory, more work-items hide more of the latency
        while width > max(device.handle.max_work_group_size, NARROWEST):
            width //= 2
        while True:  # only a compiled kernel knows its own limit
            sized = {**defines, **MAP_DEFINES, "WIDTH": width, "TURNS": self._turns(width)}
            registers = min(GROUP_REGISTERS // width, 255)
            program = Program(self._workspace, file, sized, registers, operations=operations)
            if width <= max(program.largest_groups[kernel], NARROWEST):
                break
            width //= 2
        launch = Launch(program, kernel, self._bundles, self, *records, group_size=width, **numbers)
        return Stage(launch, placements=())  # a fused launch has narrower work-groups, with fewer registers

    def _turns(self, width: int) -> int:
        """Return how many atoms a work-item takes, if the solver fits in local memory, and otherwise 0."""
        turns = -(-self._largest // width)
        fits = (12 * turns + 23) * width + 64 <= self._workspace.device.handle.local_mem_size  # as OnChip
        return turns if width > 1 and turns <= MOST_TURNS and fits else 0


def _independent(masses: Floats, pairs: Indices) -> int:
    """Count the constraints, but no more in one connected set than make it rigid."""
    labels = components(len(masses), pairs)
    atoms, fixed = np.bincount(labels), np.bincount(labels, masses == 0)
    rigid_motions = np.select([fixed == 0, fixed == 1, fixed == 2], [6, 3, 1])
    most = 3 * (atoms - fixed) - rigid_motions
    counts = np.bincount(labels[pairs[:, 0]], minlength=len(atoms))
    return int(np.where(atoms > 2, np.minimum(counts, most), counts).sum())


def _constraint_table(constraints: Constraints, member_of: Indices, inverse_masses: NDArray) -> NDArray:
    table, squares = np.zeros(len(constraints.pairs), NETWORK_CONSTRAINT.dtype), constraints.lengths**2
    table["ends"], table["length_squared"] = member_of[constraints.pairs], squares
    table["per_length_squared"] = 1 / squares
    table["inverse_diagonal"] = 1 / (squares * inverse_masses[table["ends"]].sum(axis=1))
    return table[np.argsort(table["ends"][:, 0], kind="stable")]
