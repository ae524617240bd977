"""Energies by atom and by group: a second pass over the list of an evaluation that has been accepted."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..model import Floats, GroupEnergies, Groups, Settings, frozen, uses_mesh, uses_pme
from ..model.settings import has_tail
from ..opencl import Executor, Launch, PinnedPair, teams_for
from .box import Box
from .forces.pairs import pair_program, pair_teams
from .forces.potentials import mesh_dispersion, self_potential
from .pipeline import Pipeline
from .pme.mesh import Mesh, MeshAtoms
from .pme.pme import background_energy


class GroupConstants(NamedTuple):
    """What the groups' parameters give, whatever the frame."""

    charges: Floats
    self_energies: list[Floats]  # of Coulomb and, under LJ-PME, of Lennard-Jones
    tail_by_volume: Floats | None
    tail_constant: Floats | None


class Decomposition:
    """Serves a pipeline that holds the whole system, for as long as it keeps its cell grid.

    Args:
        diagnose: Returns the error for energies that are out of range.
    """

    def __init__(self, pipeline: Pipeline, diagnose: Callable[[], Exception]) -> None:
        self._diagnose = diagnose
        field, self._workspace, self._queue = pipeline.force_field, pipeline.workspace, pipeline.queues.main
        self._settings, self._parameters, self._tail = field.settings, field.parameters, field.parameters.tail
        self._meshes, (self.locality,) = None if field.pme is None else field.pme.meshes, pipeline.localities
        atoms, excluded = self.locality.i, self.locality.listed[field.exclusions]
        self._arguments: dict[str, Any] = {
            **excluded.arguments,
            **dict.fromkeys(("labels", "matrix", "output")),
            **dict.fromkeys(("groups", "largest", "group"), 0),
            "size": excluded.size,
            "i_forces": self.locality.i_forces,
            "forces": self.locality.on_i.total,
            "sums": self.locality.sums,
            "shares": self._workspace.empty("float2", atoms.atoms + 1),
            "potentials": self._workspace.empty("float2", atoms.atoms),
            "chosen": self._workspace.empty("float4", atoms.slots),
            "chosen_lj": self._workspace.empty("float2", atoms.slots * self._settings.lj_pme),
            "named_parameters": self.locality.named_parameters,
        }
        xq, lj = self._arguments["chosen"], self._arguments["chosen_lj"]
        self._one_group = MeshAtoms(atoms.geometry, xq, atoms.atom_at, atoms.slots, lj)
        self._by_atom: Executor | None = None
        self._groups: Groups | None = None
        self._constants: GroupConstants | None = None
        self._tail_shares: Floats | None = None
        self._mesh_launches: tuple[Mesh, Launch, Executor, Launch] | None = None

    def forget_parameters(self) -> None:
        """Take note that charges or Lennard-Jones parameters have changed."""
        self._constants = self._tail_shares = None

    def by_atom(self, box: Box) -> tuple[Floats, Floats]:
        """Return each atom's energy in kJ/mol, and its potential in kJ/mol/e."""
        volume = box.volume
        self._by_atom = self._by_atom or self._executor("BY_ATOM")
        self._by_atom.run()
        charges = self._charges()
        shares = self._arguments["shares"].read(self._queue)[0]
        if shares[-1].any():
            raise self._diagnose()
        potentials, energies = shares[:-1].T.astype(np.float64)
        rest = self_potential(self._settings) * charges
        if self._meshes is not None:
            electric, dispersive = self._mesh_potentials(box, None)
            rest += electric + 2 * background_energy(self._settings) * charges.sum() / volume
            if (roots := self._parameters.roots) is not None:
                energies += roots.exact * (dispersive + mesh_dispersion(self._settings, 0) * roots.exact) / 2
        energies += charges * rest / 2
        if volume < math.inf:
            if self._tail_shares is None:
                self._tail_shares = self._tail.by_atom()
            energies += self._tail_shares[0] / volume + self._tail_shares[1]
        return energies, (potentials + rest) * self._parameters.charges.unit

    def by_group(self, box: Box, groups: Groups) -> GroupEnergies:
        """Return the energies between groups."""
        if groups is not self._groups:
            self._set_groups(groups, box)
        self._by_group.run()
        copied, count, volume = self._output.download(), len(groups), box.volume
        self._queue.flush()
        constants = self._constants = self._constants or self._group_constants(count)
        copied.wait()
        if self._output.host[-1]:
            raise self._diagnose()
        output = self._output.host[:-1].reshape(2, count + 1, count + 1)
        coulomb, lj = matrices = output[:, :count, :count].astype(np.float64)
        for matrix, self_energies in zip(matrices, constants.self_energies, strict=False):
            matrix.flat[:: count + 1] += self_energies
        if constants.tail_by_volume is not None and volume < math.inf:
            lj += constants.tail_by_volume * (1 / volume)
        if constants.tail_constant is not None and volume < math.inf:
            lj += constants.tail_constant
        if self._meshes is not None and len(groups.mesh):
            on_mesh = self._long_range_matrices(box, groups, constants)
            matrices[: len(on_mesh)] += on_mesh
        return GroupEnergies(coulomb, lj, self._complete, self._note)

    def _charges(self) -> Floats:
        return self._parameters.charges.rounded.astype(np.float64)

    def _executor(self, flavour: str) -> Executor:
        locality, device, arguments = self.locality, self._workspace.device, self._arguments
        program = pair_program(locality, "decomposition.cl", {flavour: True}, 96)
        teams = {"decompose_energies": pair_teams(locality)}
        teams["collect_shares"] = teams_for(device, locality.i.slots)
        if flavour == "BY_GROUP":
            teams["collect_matrix"] = teams_for(device, arguments["groups"] ** 2)
        records = locality.i, locality.pair_list
        first, *rest = (Launch(program, name, count, *records, **arguments) for name, count in teams.items())
        return Executor.in_order(self._queue, first, *locality.adding_up, *rest)

    def _set_groups(self, groups: Groups, box: Box) -> None:
        self._groups, self._constants, count, settings = None, None, len(groups) + 1, self._settings
        self._workspace.check_fits(16 * count**2, f"a matrix of {len(groups):,} groups", "merge some")
        self._labels = labels = np.where(groups.labels < 0, len(groups), groups.labels)
        largest = int(np.bincount(labels).argmax())
        self._output = PinnedPair(self._workspace, self._queue, "float", 2 * count**2 + 1)
        self._arguments |= {
            "labels": self._workspace.shared("int", np.append(largest, labels)),
            "matrix": self._workspace.zeros("long", 2 * count**2),
            "output": self._output.buffer,
            "groups": count,
            "largest": largest,
        }
        self._by_group = self._executor("BY_GROUP")
        has_mesh = np.isin(np.arange(len(groups)), groups.mesh) | (not uses_mesh(settings))
        self._complete = frozen(has_mesh[:, None] | has_mesh)
        self._note = _note(settings, groups, box.vectors is not None)
        self._groups = groups

    def _group_constants(self, count: int) -> GroupConstants:
        charges, settings = self._charges(), self._settings
        tail: list[Floats | None] = [None, None]
        if has_tail(settings):
            matrices = self._tail.by_group(self._labels, count + 1)
            tail = [matrix[:count, :count].copy() if matrix.any() else None for matrix in matrices]
        self_energies = [self_potential(settings) / 2 * self._sums(charges**2)]
        if (roots := self._parameters.roots) is not None:
            self_energies.append(mesh_dispersion(settings, 0) / 2 * self._sums(roots.exact**2))
        return GroupConstants(self._sums(charges), self_energies, *tail)

    def _sums(self, values: Floats) -> Floats:
        """Return each group's sum. The atoms that are in none have the label after the last group's."""
        return np.bincount(self._labels, values, self._arguments["groups"])[:-1].astype(np.float64)

    def _long_range_matrices(self, box: Box, groups: Groups, constants: GroupConstants) -> Floats:
        """Return the meshes' parts of the Coulomb matrix and, under LJ-PME, of the Lennard-Jones one."""
        count, roots = len(groups), self._parameters.roots
        sources = np.array([self._charges()] if roots is None else [self._charges(), roots.exact])
        uniform = 2 * background_energy(self._settings) / box.volume * constants.charges
        matrices = np.zeros((len(sources), count, count))
        for group in groups.mesh.tolist():
            rows = np.array([*map(self._sums, sources * self._mesh_potentials(box, group)[: len(sources)])])
            rows[0] += constants.charges[group] * uniform
            matrices[:, group] = matrices[:, :, group] = rows
            matrices[:, group, group] /= 2
        return matrices

    def _mesh_potentials(self, box: Box, group: int | None) -> Floats:
        """Return the charges' and the roots' potential at each atom: one group's, or the evaluation's."""
        assert self._meshes is not None
        mesh, queue, atoms = self._meshes.for_grid(box.pme_grid), self._meshes.queue, self.locality.i
        if self._mesh_launches is None or self._mesh_launches[0] is not mesh:
            teams = teams_for(self._workspace.device, atoms.slots)
            names = "choose_charges", "gather_potentials"
            choose, gather = (Launch(mesh.splines, n, teams, mesh, atoms, **self._arguments) for n in names)
            solving = choose, *mesh.spreading(self._one_group), *mesh.solving(atoms.geometry, None)
            self._mesh_launches = mesh, choose, Executor.in_order(queue, *solving), gather
        _, choose, solve, gather = self._mesh_launches
        if group is not None:
            choose.set(labels=self._arguments["labels"], group=group)
            solve.run()
        gather(queue)
        return self._arguments["potentials"].read(queue)[0].T.astype(np.float64)


def _note(settings: Settings, groups: Groups, periodic: bool) -> str:
    parts = ["1-4 pairs are included"]
    if self_potential(settings):
        parts.append("the self term is on the diagonal")
    which = f"the rows and columns of {len(groups.mesh)} of the groups"
    which = "all entries" if len(groups.mesh) == len(groups) else which
    if uses_pme(settings) and not len(groups.mesh):
        parts.append("Coulomb is short-range only, without PME's mesh part and background")
    elif uses_pme(settings):
        background = "the background by the product of the groups' charges"
        parts.append(f"{which} have PME's mesh part, and {background}")
    if settings.lj_pme:
        parts.append("LJ-PME's self term is on the diagonal")
        parts.append(f"{which} have its mesh part" if len(groups.mesh) else "LJ is without its mesh part")
    elif has_tail(settings) and periodic:
        parts.append("the LJ tail is shared out by the groups' counts of each type")
    else:
        parts.append("there is no LJ tail")
    return "; ".join(parts)
