"""Energies by atom and by group: a second pass over the list of an evaluation that has been accepted."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..model.arrays import Floats, frozen
from ..model.constants import COULOMB
from ..model.groups import GroupEnergies, Groups
from ..model.settings import Settings, uses_pme
from ..opencl import memory
from ..opencl.programs import Launch, Program, teams_for
from .assembly import Stage
from .longrange import LongRange
from .mesh import Mesh
from .offload import Offload
from .potentials import background, self_potential
from .zone import Zone


class Chosen(Zone):
    """A zone as the mesh sees it when only one group has charges."""

    def __init__(self, stage: Stage) -> None:
        self.slots = stage.zone.slots
        self.buffers = {**stage.zone.buffers, "placed": memory.empty(stage.zone.device, 16 * self.slots)}


class Census(NamedTuple):
    """What the groups' parameters give, whatever the frame."""

    charges: Floats
    self_energies: Floats
    tail_by_volume: Floats | None
    tail_constant: Floats | None


class Analysis:
    """Serves a domain that holds the whole system, for as long as it keeps its layout."""

    def __init__(self, offload: Offload, long_range: LongRange) -> None:
        self._offload, self._long_range = offload, long_range
        self._device, self._queue = offload.device, offload.local_queue
        (self.stage,) = offload.stages
        zone, pairs = self.stage.zone, self.stage.pairs
        bonded = int(np.count_nonzero(offload.shares[0].listed.terms["atoms"][:, 0] >> 24))
        self._arguments: dict[str, Any] = {
            **pairs.buffers,
            **zone.buffers,
            **dict.fromkeys(("labels", "matrix", "output", "chosen")),
            **dict.fromkeys(("groups", "bulk", "group"), 0),
            "first_term": bonded,
            "forces": pairs.buffers["i_forces"],
            "shares": memory.empty(self._device, 8 * zone.atoms),
            "potentials": memory.empty(self._device, 4 * zone.atoms),
        }
        self._by_atom: list[Launch] = []
        self._groups: Groups | None = None
        self._census: Census | None = None
        self._tail_shares: Floats | None = None
        self._probed: tuple[Mesh, Launch, Launch] | None = None
        self._chosen = Chosen(self.stage)

    def forget_parameters(self) -> None:
        """Take note that charges or Lennard-Jones parameters have changed."""
        self._census = self._tail_shares = None

    def by_atom(self) -> tuple[Floats, Floats]:
        """Return each atom's energy in kJ/mol, and its potential in kJ/mol/e."""
        offload, volume = self._offload, self._offload.cell.volume
        self._by_atom = self._by_atom or self._launches("BY_ATOM")
        for launch in self._by_atom:
            launch(self._queue)
        charges = self._charges()
        rounded = memory.read(self._queue, self._arguments["shares"], np.float32)
        shares = rounded[: 2 * len(charges)].astype(np.float64)
        rest = self_potential(offload.settings) * charges
        if self._long_range.mesh is not None:
            rest += self._mesh_potentials(None) + 2 * background(offload.settings, 1) * charges.sum() / volume
        energies = shares[1::2] + charges * rest / 2
        if volume < math.inf:
            if self._tail_shares is None:
                self._tail_shares = self._long_range.tail.by_atom()
            energies += self._tail_shares[0] / volume + self._tail_shares[1]
        return energies, (shares[::2] + rest) * math.sqrt(COULOMB)

    def by_group(self, groups: Groups) -> GroupEnergies:
        """Return the energies between groups."""
        if groups is not self._groups:
            self._adopt(groups)
        for launch in self._by_group:
            launch(self._queue)
        copied, count, volume = self._output.download(), len(groups), self._offload.cell.volume
        self._queue.flush()
        census = self._census = self._census or self._take_census(count)
        copied.wait()
        output = self._output.host.view(np.float32).reshape(2, count + 1, count + 1)
        coulomb, lj = output[:, :count, :count].astype(np.float64)
        coulomb.flat[:: count + 1] += census.self_energies
        if census.tail_by_volume is not None and volume < math.inf:
            lj += census.tail_by_volume * (1 / volume)
        if census.tail_constant is not None and volume < math.inf:
            lj += census.tail_constant
        if self._long_range.mesh is not None and len(groups.mesh):
            coulomb += self._long_range_matrix(groups, census)
        return GroupEnergies(coulomb, lj, self._complete, self._note)

    def _charges(self) -> Floats:
        return self._offload.parameters.atoms[:, 0].astype(np.float64)

    def _launches(self, flavour: str) -> list[Launch]:
        device, pairs, arguments = self._device, self.stage.pairs, self._arguments
        program = Program(
            device, "analysis.cl", {**pairs.defines, "WITH_BONDED": 0, flavour: 1}, registers=96
        )
        teams = {"share_energies": pairs.teams, "collect_shares": teams_for(device, arguments["slots"])}
        if flavour == "BY_GROUP":
            teams["collect_matrix"] = teams_for(device, arguments["groups"] ** 2)
        return [Launch(program, name, count, arguments) for name, count in teams.items()]

    def _adopt(self, groups: Groups) -> None:
        self._groups, self._census, count, settings = None, None, len(groups) + 1, self._offload.settings
        memory.check_room(self._device, 16 * count**2, f"a matrix of {len(groups):,} groups", "merge some")
        self._labels = labels = np.where(groups.labels < 0, len(groups), groups.labels)
        bulk = int(np.bincount(labels).argmax())
        self._output = memory.Exchange(self._device, self._queue, 8 * count**2)
        self._arguments |= {
            "labels": memory.filled(self._device, np.append(bulk, labels), np.int32),
            "matrix": memory.zeros(self._device, 16 * count**2),
            "output": self._output.buffer,
            "groups": count,
            "bulk": bulk,
        }
        self._by_group = self._launches("BY_GROUP")
        has_mesh = np.isin(np.arange(len(groups)), groups.mesh) | (not uses_pme(settings))
        self._complete = frozen(has_mesh[:, None] | has_mesh)
        self._note = _note(settings, groups, self._offload.cell.box is not None)
        self._groups = groups

    def _take_census(self, count: int) -> Census:
        charges, settings = self._charges(), self._offload.settings
        tail: list[Floats | None] = [None, None]
        if settings.tail_correction:
            matrices = self._long_range.tail.by_group(self._labels, count + 1)
            tail = [matrix[:count, :count].copy() if matrix.any() else None for matrix in matrices]
        return Census(self._sums(charges), self_potential(settings) / 2 * self._sums(charges**2), *tail)

    def _sums(self, values: Floats) -> Floats:
        """Return each group's sum. The atoms that are in none have the label after the last group's."""
        return np.bincount(self._labels, values, self._arguments["groups"])[:-1].astype(np.float64)

    def _long_range_matrix(self, groups: Groups, census: Census) -> Floats:
        count, charges = len(groups), self._charges()
        uniform = 2 * background(self._offload.settings, 1) / self._offload.cell.volume * census.charges
        matrix = np.zeros((count, count))
        for group in groups.mesh.tolist():
            row = self._sums(charges * self._mesh_potentials(group))
            matrix[group] = matrix[:, group] = row + census.charges[group] * uniform
            matrix[group, group] /= 2
        return matrix

    def _mesh_potentials(self, group: int | None) -> Floats:
        """Return the potential at each atom: of one group's charges, or as the evaluation left it."""
        mesh, queue, zone = self._long_range.mesh, self._long_range.queue, self.stage.zone
        assert mesh is not None
        if self._probed is None or self._probed[0] is not mesh:
            program = Program(self._device, "probe.cl", mesh.defines)
            teams = teams_for(self._device, zone.slots)
            arguments = self._arguments | {
                "potential": mesh.buffers["potential"],
                "chosen": self._chosen.buffers["placed"],
            }
            choose, gather = (
                Launch(program, name, teams, arguments) for name in ("choose_charges", "gather_potentials")
            )
            self._probed = mesh, choose, gather
        _, choose, gather = self._probed
        if group is not None:
            choose.set(labels=self._arguments["labels"], group=group)
            choose(queue)
            mesh.spread(self._chosen, None)
            mesh.solve(zone.buffers["geometry"], with_sums=False)
        gather(queue)
        return memory.read(queue, self._arguments["potentials"], np.float32)[: zone.atoms].astype(np.float64)


def _note(settings: Settings, groups: Groups, periodic: bool) -> str:
    parts = ["1-4 pairs are included"]
    if self_potential(settings):
        parts.append("the self term is on the diagonal")
    if uses_pme(settings) and not len(groups.mesh):
        parts.append("Coulomb is short-range only, without PME's mesh part and background")
    elif uses_pme(settings):
        which = (
            "all entries"
            if len(groups.mesh) == len(groups)
            else f"the rows and columns of {len(groups.mesh)} of the groups"
        )
        parts.append(
            f"{which} have PME's mesh part, and the background by the product of the groups' charges"
        )
    tail = settings.tail_correction and periodic
    parts.append(
        "the LJ tail is shared out by the groups' counts of each type" if tail else "there is no LJ tail"
    )
    return "; ".join(parts)
