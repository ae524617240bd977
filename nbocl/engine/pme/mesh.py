"""The grids and kernels of PME's reciprocal sum."""

import math
from typing import NamedTuple

import pyopencl as cl

from ...model import ewald_alpha, uses_pme
from ...model.settings import lj_ewald_beta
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
    lj: Buffer


class Mesh:
    """The grids for one size and order, in any box. Any number of domains on the device can share them.

    Each buffer has a *layer* for the charges, under PME, and then one for the roots of C6, under LJ-PME. All
    layers go through the same launches.

    Attributes:
        units: What a charge of 1 e, and a root of 1, is on its layer.
    """

    def __init__(self, workspace: Workspace, pme_grid: PmeGrid, parameters: ParticleParameters) -> None:
        self.workspace, self._device, (x, y, z) = workspace, workspace.device, pme_grid.points
        self._on_cpu = on_cpu = workspace.device.kernels == "cpu"
        self._sizes = sizes = fft.transform_sizes(workspace.device, pme_grid.points, pme_grid.order)
        settings = parameters.settings
        self.layers = layers = uses_pme(settings) + settings.lj_pme
        self.grid, points = (x, y, z, sizes["ROW"]), layers * x * y * sizes["ROW"]
        largest_buffer = max(4 * points, 8 * layers * x * y * sizes["PADDED_Z"])
        workspace.check_fits(largest_buffer, f"a PME grid of {(x, y, z)}", "choose a coarser one")
        self.charges = workspace.zeros(alias("Charge", "float" if on_cpu else "int"), points)
        self.potential = workspace.zeros("float", points)
        complex_type = alias("Complex", f"float{2 * sizes['WIDTH']}")
        self.spectrum = workspace.zeros(complex_type, layers * x * y * sizes["DEPTH"])
        self.tables = workspace.shared(fft.FFT_TABLES(sizes), fft.tables(sizes))
        # The kernels take these in pairs: for the charges, and for the roots.
        crowding = max(1, len(parameters.atoms) / (x * y * z))
        largest_charge, largest_root = parameters.scales
        scales = [
            self._fixed_point(each, crowding)
            for each in (largest_charge * parameters.charges.unit, largest_root)
        ]
        self.units = scales[0] * parameters.charges.unit, scales[1]
        self.scales = scales[0], scales[1] / math.sqrt(6)  # the device's roots are of 6 C6
        self.unscales = [0.5 / scale for scale in scales]
        self.decays = [(math.pi / split) ** 2 for split in (ewald_alpha(settings), lj_ewald_beta(settings))]
        self._with_roots = settings.lj_pme

        tile = 0 if on_cpu else fft.tile_capacity(workspace.device, pme_grid.box)
        common: dict[str, int | float | str] = {
            **DEFINES,
            "ORDER": pme_grid.order,
            "TILE_CAPACITY": tile,
            "LAYERS": layers,
        }
        common |= {
            "LJ_PME": settings.lj_pme,
            "C6_ROOT(first, second)": parameters.defines.get("C6_ROOT(first, second)", 0),
        }
        self.defines = common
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
        groups = 1 + min(cpu_threads(self._device), self.grid[0]) if self._on_cpu else self._parts(atoms)
        own = dict(lj=self._lj(atoms), group_size=self._spread_threads)
        return Launch(self.splines, "spread_charges", groups, self, atoms, **own)

    def solving(self, geometry: Buffer, sums: Buffer | None, slot: int = 0, share: float = 1) -> list[Launch]:
        """Return those that turn charges into potential, and add a share of the energy to any sums."""
        sizes, (x, y, *_) = self._sizes, self.grid
        rows, (columns, lines) = x * y / sizes["ROWS"], (n * sizes["DEPTH"] / sizes["LINES"] for n in (x, y))
        passes = {"forward_rows": rows, "forward_columns": columns, "convolve": lines}
        passes |= {"inverse_columns": columns, "inverse_rows": rows}
        own = dict(geometry=geometry, sums=sums, energy_slot=slot, share=share, group_size=self._threads)
        names = [name for name in passes if not (sizes["WHOLE_PLANES"] and name.endswith("columns"))]
        return [
            Launch(self._solver, name, self.layers * math.ceil(passes[name]), self, **own) for name in names
        ]

    def gathering(self, atoms: AtomData | MeshAtoms, output: MeshOutput) -> Launch:
        """Return the launch that writes the atoms' forces."""
        teams = teams_for(self._device, atoms.slots)
        return Launch(self.splines, "gather_forces", teams, self, atoms, output, lj=self._lj(atoms))

    def evaluating(self, atoms: AtomData, output: MeshOutput, sums: Buffer | None, slot: int) -> list[Launch]:
        """Return all three kinds, for atoms that are the whole system; on NVIDIA perhaps fused into one."""
        is_large = atoms.slots * self.workspace.replicas > MOST_FUSED_SLOTS
        if self._device.kernels != "ptx" or not self._sizes["WHOLE_PLANES"] or is_large:
            solving = self.solving(atoms.geometry, sums, slot)
            return [self.spreading(atoms), *solving, self.gathering(atoms, output)]
        stayers = max(1, self._device.compute_units // self.workspace.replicas)
        groups, tickets = max(stayers, self._parts(atoms)), self.workspace.zeros(TICKETS)
        own = dict(stayers=stayers, tickets=tickets, sums=sums, energy_slot=slot, group_size=self._threads)
        return [Launch(self._solver, "whole_pme", groups, self, atoms, output, lj=self._lj(atoms), **own)]

    def _parts(self, atoms: AtomData | MeshAtoms) -> int:
        """Return how many work-groups of a GPU spread the atoms."""
        return self.layers * -(-atoms.slots // 32)

    def _lj(self, atoms: AtomData | MeshAtoms) -> Buffer | None:
        """Pass the buffer only if it is read, since each makes a launch slower."""
        return atoms.lj if self._with_roots else None

    def _fixed_point(self, largest: float, crowding: float) -> float:
        """Return a scale that leaves a point room for 64 times what it is likely to get at most."""
        return 1.0 if self._on_cpu else 2.0 ** (24 - math.ceil(math.log2((largest or 1) * crowding)))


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
        """Return the mesh of this grid, with a fixed point that suits the present parameters."""
        assert grid is not None
        if (key := (grid.points, grid.order, self.parameters.scales)) not in self._meshes:
            if len(self._meshes) == MESHES_KEPT:
                del self._meshes[next(iter(self._meshes))]
            self._meshes[key] = Mesh(self.workspace, grid, self.parameters)
        return self._meshes[key]
