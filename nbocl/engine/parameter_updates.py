"""Sending changed parameters to atoms that keep their sort and their list."""

import pyopencl as cl

from ..opencl import Launch, PinnedPair, struct, teams_for
from .force_field import ForceField
from .forces.pairs import pair_program
from .forces.term import Locality
from .particle_parameters import ATOM_PARAMETERS

CHANGE = struct("ParameterChange", parameters=ATOM_PARAMETERS.name, atom="int")


class ParameterUpload:
    """The kernels of ``kernels/parameter_updates.cl``, for a locality that holds the whole system."""

    def __init__(self, queue: cl.CommandQueue, locality: Locality, field: ForceField) -> None:
        self._queue, self._workspace, self._parameters = queue, locality.workspace, field.parameters
        self._changes = PinnedPair(self._workspace, queue, CHANGE, 64)
        program = pair_program(locality, "parameter_updates.cl", {}, 128)
        atoms, excluded = locality.i, locality.listed[field.exclusions]
        self._atoms = Launch(program, "update_atoms", 1, atoms, locality.pair_list, changes=None, count=0)
        teams = max(1, teams_for(self._workspace.device, excluded.size))
        self._exceptions = Launch(program, "update_exceptions", teams, atoms, excluded, **excluded.arguments)

    def send(self) -> None:
        """Enqueue the changes since the last call. The evaluation that followed that call must have ended."""
        atoms = self._parameters.take_unsent()
        if len(atoms) > len(self._changes.host):
            self._changes = PinnedPair(self._workspace, self._queue, CHANGE, 2 * len(atoms))
        if len(atoms):
            changes = self._changes.host[: len(atoms)]
            changes["parameters"], changes["atom"] = self._parameters.atoms[atoms], atoms
            self._changes.upload(len(atoms))
            self._atoms.set(changes=self._changes.buffer, count=len(atoms))
            self._atoms.resize(teams_for(self._workspace.device, len(atoms)))
            self._atoms(self._queue)
        self._exceptions(self._queue)
