"""The terms that are given by an expression: restraints, biases and OpenMM's custom forces."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyopencl as cl

from ...model import Floats, OutOfRangeError, System
from ...model.term import RESTRAINT_K, Term, check_restraint_k
from ...model.term_values import row_values
from ...opencl import Buffer, Executor, Launch, PinnedPair, Program, Stage
from ...opencl.stages import Placement
from ..box import Box
from ..constants import DEFINES, EXACT_PER_NM, LARGEST_FORCE
from .centres import centre_buffers
from .expression_source import TermSource
from .term import ForceRequest, ForceTerm, Listed, Locality, StateEnergies

# What a GPU's pair kernel takes on. More would exhaust its arguments, or slow its compilation.
MOST_LISTED_TERMS = 8
MOST_LISTED_OPERATIONS = 1500
MOST_LISTED_ARGUMENTS = 24

OWN_FIELDS = ("row_count", "tables", "first_box", "members", "centres", "partials", "uses", "pushes")
"""The end of the struct ``TermData``."""


class ExpressionTerm(ForceTerm):
    """On a GPU the pair kernel evaluates it, to save a launch.

    On a CPU a launch costs little and a new pair kernel compiles slowly, so it has a kernel of its own.
    """

    def __init__(self, system: System, term: Term, number: int) -> None:
        self._term, self._number, self._masses = term, number, system.masses
        self.user_energies, self.user_parameters = (term.name,), term.parameters
        self.conserves_momentum, self.acts_on = term._is_internal(), term._atoms_in_use()
        self._first_box = None
        if term._reference is not None:
            self._first_box = system.box if term._reference.box is None else term._reference.box
        self._arguments: dict[str, Buffer | int] = {}

    def check_parameters(self, values: Mapping[str, float]) -> None:
        if self._term._reference is not None and RESTRAINT_K in self.user_parameters:
            check_restraint_k(values[RESTRAINT_K])

    def listed(self, locality: Locality) -> Listed | None:
        self._upload(locality)
        name, source = f"term{self._number}", self._source
        earlier = [each for term, each in locality.listed.items() if isinstance(term, ExpressionTerm)]
        taken = sum(len(each.arguments) for each in earlier)
        if (
            not locality.workspace.device.backend.lists_expressions
            or self._number >= MOST_LISTED_TERMS
            or source.operations > MOST_LISTED_OPERATIONS
            or taken + len(self._arguments) > MOST_LISTED_ARGUMENTS
        ):
            return None
        declared = ", ".join(
            f"global const {value.type.name} *{field}" if isinstance(value, Buffer) else f"int {field}"
            for field, value in self._arguments.items()
        )
        own = ", ".join(field if field in self._arguments else "0" for field in OWN_FIELDS)
        wrapper = f"""
INLINE void {name}(const ForceData *data, int n, float *sums, {declared})
{{
    TermData term = {{data->geometry, data->i.exact, data->i.slot_of, data->i.forces, data->i.slots,
                     data->sums, data->named_parameters, {own}}};
    sums[{locality.numbers.energies[self._term.name]}] += {name}_item(&term, rows, n, sums);
}}"""
        return Listed(source.item_function(name) + wrapper, name, self._arguments, self._size, self._size)

    def early_stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        if self._parts is None:
            return ()
        program = Program(locality.workspace, "forces/centres.cl", DEFINES)
        named = {"parts": self._parts, **self._arguments}
        launch = Launch(program, "sum_centres", self._parts.count, locality.i, **named)
        return [Stage(launch, placements=(Placement(last_seat_only=True),))]

    def stages(self, locality: Locality, request: ForceRequest) -> Sequence[Stage]:
        if self in locality.listed or not self._size:
            return ()
        teams = -(-self._size // 32)
        if locality.workspace.device.backend.has_thread_forces:
            teams = min(teams, locality.pair_list.threads)
        named = {**dict.fromkeys(OWN_FIELDS), "row_count": 0, **self._arguments, "size": self._size}
        named |= {"energy_slot": locality.numbers.energies[self._term.name], "with_sums": bool(request.sums)}
        launch = Launch(self._program(locality), "term_forces", teams, locality, locality.i, **named)
        return [Stage(launch, placements=())]  # what is too large for the pair kernel is so for a fused one

    def at_states(
        self, locality: Locality, box: Box, states: Floats, queue: cl.CommandQueue
    ) -> StateEnergies:
        workspace, rows = locality.workspace, len(self._source.rows)
        teams = len(states) * max(-(-rows // 32), 1)
        energies = PinnedPair(workspace, queue, "float", teams)
        named = {**dict.fromkeys(OWN_FIELDS), **self._arguments, "row_count": rows}
        named["energies"] = energies.buffer
        named |= {"states": workspace.shared("float", states.ravel()), "parameter_count": states.shape[1]}
        program = self._program(locality, "forces/expression_states.cl")
        launch = Launch(program, "term_at_states", teams * bool(rows), locality.i, **named)

        def read() -> Floats:
            parts = energies.host.reshape(workspace.replicas, len(states), -1)
            return np.where(np.isfinite(parts), parts, np.inf).sum(axis=2, dtype=np.float64)

        return StateEnergies(Executor.in_order(queue, launch, lambda *_: energies.download()), read)

    def explain(
        self, positions: Floats, box: Floats | None, parameters: Mapping[str, float]
    ) -> OutOfRangeError | None:
        term = self._term
        energies, forces, _ = row_values(term, self._masses, positions, box, parameters, np.float32)
        sizes = np.abs(forces).sum(axis=2).max(axis=1)
        for row in np.flatnonzero(~((sizes < LARGEST_FORCE) & (np.abs(energies) < 16 * LARGEST_FORCE)))[:1]:
            atoms = ", ".join(f"atom {n}" if n >= 0 else "a centre" for n in term._entries[row])
            return OutOfRangeError(
                f"row {row} of the term {term.name!r} ({atoms}) is out of range, with an energy of "
                f"{energies[row]:.3g} kJ/mol and a force of {sizes[row]:.3g} kJ/mol/nm; check its expression "
                "and its values there"
            )
        return None

    def _upload(self, locality: Locality) -> None:
        """Make the source and the buffers. They do not depend on the sort, so they are made once."""
        if self._arguments:
            return
        workspace, term = locality.workspace, self._term
        self._source = source = TermSource(term, self._first_box, locality.numbers.parameters)
        arguments: dict[str, Buffer | int] = {"rows": workspace.shared(source.row_type, source.rows)}
        self._size, self._parts = len(source.rows), None
        if source.tables.size:
            arguments["tables"] = workspace.shared("float", source.tables)
        if term._reference is not None:
            box = np.zeros((3, 3)) if self._first_box is None else self._first_box
            exact = np.pad(np.rint(box * EXACT_PER_NM), ((0, 0), (0, 1)))
            arguments["first_box"] = workspace.shared("long4", exact)
        if term._centres:
            buffers = centre_buffers(workspace, term, self._masses)
            self._size += buffers["pushes"].count
            self._parts = buffers.pop("parts", None)
            arguments |= {**buffers, "row_count": len(source.rows)}
        self._arguments = arguments

    def _program(self, locality: Locality, path: str = "forces/expression.cl") -> Program:
        function, row_type = self._source.item_function("term"), self._source.row_type.name
        return Program(locality.workspace, path, DEFINES, item_function=function, row_type=row_type)
