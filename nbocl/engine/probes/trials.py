"""The energies of Monte Carlo trials, by ``kernels/probes/trials.cl``."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ...model import Floats, Indices
from ...opencl import Buffer, Executor, PinnedPair, Staging, struct
from ..box import Box
from ..force_field import ForceField
from ..forces.bonded import BondedTerm, bonded_atoms
from ..forces.exclusions import Exclusions
from ..forces.pairs import Pairs
from ..neighbours.pair_list import partners_by_atom
from ..particle_parameters import ATOM_PARAMETERS
from ..pipeline import Pipeline
from ..pme.mesh import Mesh
from ..pme.pme import Pme
from .prober import MOST_PROBES, Prober

MOST_TRIAL_ATOMS = 64  # their work on the mesh grows with the square of their number
MOST_ACCEPTED = 256  # atoms that may be away from where the last evaluation had them
GREEN_SOURCE = 2**24  # on the grid; it is exact as a float and as a whole number

TRIAL_ATOMS = struct(
    "TrialAtoms", atoms=f"int[{MOST_TRIAL_ATOMS}]", parameters=f"{ATOM_PARAMETERS.name}[{MOST_TRIAL_ATOMS}]"
)
ACCEPTED_MOVE = struct("AcceptedMove", position="long[3]", atom="int")  # the position's bits are float64's


def beyond_kernel(field: ForceField) -> NDArray[np.bool_]:
    """Mark the atoms that are in a term which the kernel lacks."""
    marks = np.zeros(len(field.parameters.atoms), bool)
    for term in field.terms:
        if not isinstance(term, Pairs | Exclusions | BondedTerm | Pme):
            marks[term.acts_on] = True
    return marks


class AcceptedMoves:
    """The atoms that have moved since the last evaluation, and where they are now.

    Attributes:
        places: Each atom's in the device's list.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._list = PinnedPair(pipeline.workspace, pipeline.queues.main, ACCEPTED_MOVE, MOST_ACCEPTED)
        self._positions, self._atoms = self._list.host["position"].view(np.float64), self._list.host["atom"]
        self.buffer, self.places = self._list.buffer, dict[int, int]()

    def has_room(self, atoms: int) -> bool:
        return len(self.places) + atoms <= MOST_ACCEPTED

    def add(self, atoms: Indices, positions: Floats) -> None:
        """Enqueue the upload of these atoms' positions in nm."""
        self._list.wait()
        places = [self.places.setdefault(atom, len(self.places)) for atom in atoms.tolist()]
        self._atoms[places], self._positions[places] = atoms, positions
        self._list.upload(len(self.places))


class TrialKernel:
    """It serves for as long as the pipeline keeps its cell grid and its mesh."""

    _box: Box | None = None  # for which the device has Green's function

    def __init__(
        self, pipeline: Pipeline, mesh: Mesh | None, mode: type[Staging], accepted: AcceptedMoves
    ) -> None:
        self._pipeline, self._mesh, self._queue = pipeline, mesh, pipeline.queues.main
        workspace, self._accepted = pipeline.workspace, accepted.places
        self._green = mesh and workspace.empty("float", mesh.potential.count)
        named = self._listed_terms() | {"green": self._green, "accepted": accepted.buffer}
        named["green_scales"] = np.divide(mesh.scales if mesh else (0, 0), GREEN_SOURCE)
        named |= dict.fromkeys(("accepted_count", "count", "has_new_parameters"), 0)
        defines = {"MOST_TRIAL_ATOMS": MOST_TRIAL_ATOMS, "WITH_BONDED": named["bonded"] is not None}
        source = "probes/trials.cl", "try_moves", defines
        self._prober = Prober(pipeline, mesh, mode, source, TRIAL_ATOMS.dtype.itemsize, 1, **named)
        header = self._prober.header.view(TRIAL_ATOMS.dtype)
        self._trial_atoms, self._trial_parameters = header["atoms"][0], header["parameters"][0]

    def changes(self, atoms: Indices, positions: NDArray, parameters: NDArray | None, box: Box) -> Floats:
        """Return what each of K × len(atoms) × 3 positions adds to the device's energies, in kJ/mol.

        It is infinite for a clash, and NaN for an unusable position.

        Args:
            parameters: The atoms' new ``AtomParameters``, if they have any.
        """
        count, prober = len(atoms), self._prober
        if len(positions) > (most := MOST_PROBES // count - 1):
            batches = (positions[start : start + most] for start in range(0, len(positions), most))
            return np.concatenate([self.changes(atoms, batch, parameters, box) for batch in batches])
        if box is not self._box and self._mesh is not None:
            self._find_green(self._mesh)
            self._box = box
        self._trial_atoms[:count] = atoms
        if parameters is not None:
            self._trial_parameters[:count] = parameters
        has_new, rows = parameters is not None, len(positions) + 1
        prober.launch.set(count=count, accepted_count=len(self._accepted), has_new_parameters=has_new)
        parts = prober.ask(positions.reshape(-1, 3), rows * count).reshape(rows, -1)
        energies = np.add.reduce(parts, 1, np.float64)
        return energies[1:] - energies[0]

    def _listed_terms(self) -> dict[str, Any]:
        """Return the kernel's arguments for the exclusions and the bonded terms, with each atom's own."""
        named: dict[str, Any] = dict.fromkeys(("bonded", "bonded_starts", "bonded_items", "cmaps"))
        for term, listed in self._pipeline.localities[0].listed.items():
            if isinstance(term, Exclusions | BondedTerm):
                name = "bonded" if isinstance(term, BondedTerm) else "excluded"
                table = listed.arguments[name]
                assert isinstance(table, Buffer)
                rows = table.read(self._queue)[0] if listed.size else np.zeros(0, table.type.dtype)
                atoms = bonded_atoms(rows) if name == "bonded" else np.column_stack([rows["i"], rows["j"]])
                named |= {**listed.arguments, **self._by_atom(name, atoms)}
        return named

    def _by_atom(self, name: str, atoms: NDArray) -> dict[str, Buffer]:
        """Return the rows in which each atom stands, each once."""
        atoms = np.sort(atoms, axis=1)
        rows, columns = np.nonzero(np.diff(atoms, axis=1, prepend=-1))
        starts, items = partners_by_atom(atoms[rows, columns], rows, len(self._pipeline.atoms[0]))
        shared = self._pipeline.workspace.shared
        return {f"{name}_starts": shared("int", starts), f"{name}_items": shared("int", items)}

    def _find_green(self, mesh: Mesh) -> None:
        """Enqueue a solve for a source on each layer's first point. The mesh's own potential stays."""
        source = np.array(GREEN_SOURCE, mesh.charges.type.dtype)
        for layer in range(mesh.layers):
            start = 4 * layer * mesh.charges.count // mesh.layers
            cl.enqueue_fill_buffer(self._queue, mesh.charges.handle, source, start, 4)
        solving = Executor.in_order(self._queue, *mesh.solving(self._pipeline.localities[0].i.geometry, None))
        solving.set(potential=self._green)
        solving.run()
