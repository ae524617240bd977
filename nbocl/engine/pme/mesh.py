"""The grids and kernels of PME's reciprocal sum."""

import math
from typing import NamedTuple

import pyopencl as cl

from ...model import COULOMB, ewald_alpha
from ...opencl import Buffer, Launch, Program, Workspace, alias, cpu_threads, struct, teams_for
from ..atoms import AtomData
from ..constants import DEFINES
from ..forces.term import MeshOutput
from ..particle_parameters import ParticleParameters
from . import fft
from .parameters import PmeGrid

MOST_FUSED_SLOTS = 60_000  # above this, the host keeps up with a launch for each stage
MESHES_KEPT = 3  # a breathing box may cross back and forth between grid sizes

GRID_SHAPE = struct("GridShape", x="int", y="int", z="int", row="int")
TICKETS = struct("Tickets", drawn="int", apart="int[31]", done="int")  # a cache line for each count


class MeshAtoms(NamedTuple):
    """As much of an :class:`AtomData` as a mesh needs."""

    geometry: Buffer
    xq: Buffer
    atom_at: Buffer
    slots: int


class Mesh:
    """The grids for one size and order, in any box. Any number of domains on the device can share them.

    ``largest`` is the most charge that a point is likely to get, times √k. It has room for 64 times that.
    """

    def __init__(self, workspace: Workspace, pme_grid: PmeGrid, alpha: float, largest: float) -> None:
        self.workspace, self._device, (x, y, z) = workspace, workspace.device, pme_grid.points
        self._on_cpu = on_cpu = workspace.device.kernels == "cpu"
        self._sizes = sizes = fft.transform_sizes(workspace.device, pme_grid.points, pme_grid.order)
        self.grid, points = (x, y, z, sizes["ROW"]), x * y * sizes["ROW"]
        largest_buffer = max(4 * points, 8 * x * y * sizes["PADDED_Z"])
        workspace.check_fits(largest_buffer, f"a PME grid of {(x, y, z)}", "choose a coarser one")
        self.charges = workspace.zeros(alias("Charge", "float" if on_cpu else "int"), points)
        self.potential = workspace.zeros("float", points)
        complex_type = alias("Complex", f"float{2 * sizes['WIDTH']}")
        self.spectrum = workspace.zeros(complex_type, x * y * sizes["DEPTH"])
        self.tables = workspace.shared(fft.FFT_TABLES(sizes), fft.tables(sizes))
        self.charge_scale = 1.0 if on_cpu else 2.0 ** (24 - math.ceil(math.log2(largest)))
        self.unscale, self.decay = 0.5 / self.charge_scale, (math.pi / alpha) ** 2

        tile = 0 if on_cpu else fft.tile_capacity(workspace.device, pme_grid.box)
        common = {**DEFINES, "ORDER": pme_grid.order, "TILE_CAPACITY": tile}
        largest_group = 1 if on_cpu else min(256, workspace.device.handle.max_work_group_size)
        for most in (
            largest_group >> halvings for halvings in range(4)
        ):  # only a compiled kernel knows its limit
            self._threads = min(256 if sizes["WHOLE_PLANES"] else 128, most)
            self._spread_threads = spreaders = min(32 * pme_grid.order, most)
            self.splines = Program(workspace, "pme/splines.cl", common | {"THREADS": spreaders}, 80)
            self._solver = Program(workspace, "pme/solve.cl", common | sizes | {"THREADS": self._threads}, 80)
            solver_fits = self._threads <= min(self._solver.largest_groups.values())
            if solver_fits and spreaders <= self.splines.largest_groups["spread_charges"]:
                break

    def spreading(self, atoms: AtomData | MeshAtoms) -> Launch:
        """Return the launch that adds the atoms' charges to the grid."""
        groups = 1 + min(cpu_threads(self._device), self.grid[0]) if self._on_cpu else -(-atoms.slots // 32)
        return Launch(self.splines, "spread_charges", groups, self, atoms, group_size=self._spread_threads)

    def solving(self, geometry: Buffer, sums: Buffer | None, slot: int = 0, share: float = 1) -> list[Launch]:
        """Return those that turn charges into potential, and add a share of the energy to any sums."""
        sizes, (x, y, *_) = self._sizes, self.grid
        rows, (columns, lines) = x * y / sizes["ROWS"], (n * sizes["DEPTH"] / sizes["LINES"] for n in (x, y))
        passes = {"forward_rows": rows, "forward_columns": columns, "convolve": lines}
        passes |= {"inverse_columns": columns, "inverse_rows": rows}
        own = dict(geometry=geometry, sums=sums, energy_slot=slot, share=share, group_size=self._threads)
        names = [name for name in passes if not (sizes["WHOLE_PLANES"] and name.endswith("columns"))]
        return [Launch(self._solver, name, math.ceil(passes[name]), self, **own) for name in names]

    def gathering(self, atoms: AtomData | MeshAtoms, output: MeshOutput) -> Launch:
        """Return the launch that writes the atoms' forces."""
        teams = teams_for(self._device, atoms.slots)
        return Launch(self.splines, "gather_forces", teams, self, atoms, output)

    def evaluating(self, atoms: AtomData, output: MeshOutput, sums: Buffer | None, slot: int) -> list[Launch]:
        """Return all three kinds, for atoms that are the whole system; on NVIDIA perhaps fused into one."""
        if self._device.kernels != "ptx" or not self._sizes["WHOLE_PLANES"] or atoms.slots > MOST_FUSED_SLOTS:
            solving = self.solving(atoms.geometry, sums, slot)
            return [self.spreading(atoms), *solving, self.gathering(atoms, output)]
        stayers = max(1, self._device.compute_units // self.workspace.replicas)
        groups, tickets = max(stayers, -(-atoms.slots // 32)), self.workspace.zeros(TICKETS)
        own = dict(stayers=stayers, tickets=tickets, sums=sums, energy_slot=slot, group_size=self._threads)
        return [Launch(self._solver, "whole_pme", groups, self, atoms, output, **own)]


class Meshes:
    """The meshes of the last few grids, on one device and queue."""

    def __init__(self, workspace: Workspace, queue: cl.CommandQueue, parameters: ParticleParameters) -> None:
        self.workspace, self.queue, self.parameters = workspace, queue, parameters
        self._meshes: dict[tuple, Mesh] = {}
        self._is_solved = True

    def discard_charges(self) -> None:
        """Enqueue the clearing of whatever an abandoned evaluation has spread."""
        for mesh in self._meshes.values():
            mesh.charges.clear(self.queue)

    def begin_shared(self) -> None:
        """Prepare for several domains to spread on one mesh."""
        if not self._is_solved:
            self.discard_charges()
        self._is_solved = False

    def solve_shared(self, solving: list[Launch]) -> None:
        """Enqueue a domain's solve, unless another domain's has been."""
        for launch in () if self._is_solved else solving:
            launch(self.queue)
        self._is_solved = True

    def close(self) -> None:
        self._meshes.clear()

    def for_grid(self, grid: PmeGrid | None) -> Mesh:
        """Return the mesh of this grid, with a fixed point that suits the present charges."""
        assert grid is not None
        parameters = self.parameters
        if (key := (grid.points, grid.order, parameters.charge_scale)) not in self._meshes:
            if len(self._meshes) == MESHES_KEPT:
                del self._meshes[next(iter(self._meshes))]
            atoms_a_point = max(1, len(parameters.atoms) / math.prod(grid.points))
            largest = (parameters.charge_scale * math.sqrt(COULOMB) or 1) * atoms_a_point
            self._meshes[key] = Mesh(self.workspace, grid, ewald_alpha(parameters.settings), largest)
        return self._meshes[key]
