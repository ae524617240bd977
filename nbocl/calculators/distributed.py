"""The force calculator for a system that is spread over MPI ranks."""

import math
import platform
import zlib
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..engine.box import Box, checked_box
from ..engine.diagnosis import check_usable
from ..engine.domain.rank_call import RankCall
from ..engine.pme.part import axes_to_cut
from ..model import DeviceError, InputError, Particles, Result, Settings, longest_cutoff, summed
from ..model.arrays import Floats, Indices, as_indices, as_output, as_positions, check_kind, frozen
from ..model.description import describe_pair_expression
from ..model.digest import digest_of
from ..model.particles import special_pairs
from ..model.units import ANY_UNIT, without_unit
from ..opencl import Choice, choose_device
from ..parallel import slabs
from ..parallel.distributed_mesh import grid_directions, grid_key
from ..parallel.evaluation import Evaluation
from ..parallel.halos import Halos
from ..parallel.ranks import MpiRanks

MIGRATION_MARGIN = 0.8
"""The share of the halos' margin after which atoms migrate, so that ``compute`` seldom finds it used up."""


class DistributedNonbonded:
    """Computes the nonbonded forces of a system whose atoms are divided among MPI ranks.

    Each rank has a device, passes the positions of its own :attr:`atoms`, and gets the forces on them. Every
    rank must make the same calls in the same order. An error in a call is raised on all ranks, and an
    uncaught exception ends the whole job. A typical loop is::

        with DistributedNonbonded(particles, settings) as nonbonded:
            x, v = positions[nonbonded.atoms], velocities[nonbonded.atoms]
            for step in range(steps):
                x, v = nonbonded.migrate(x, box, v)
                forces = nonbonded.compute(x, box, energy=False).forces
                ...

    Args:
        particles: The whole system's :class:`Particles`, the same on every rank.
        settings: The nonbonded method, the same on every rank. The default is ``Settings()``.
        comm: An mpi4py communicator. The default is ``COMM_WORLD``.
        device: One device, named as for :class:`Nonbonded`. If several devices match, the ranks of a machine
            take them in turn.
        atoms: The indices of the atoms that this rank owns at first. By default each rank gets an equal block
            of consecutive indices.
        memory: The memory mode, as for :class:`Nonbonded`.
    """

    _halos: Halos | None
    _planned_box: Box  # in which they were found

    def __init__(
        self,
        particles: Particles,
        settings: Settings | None = None,
        comm: Any = None,
        device: Choice = None,
        *,
        atoms: ArrayLike | None = None,
        memory: str | None = None,
    ) -> None:
        self._ranks = ranks = MpiRanks(comm)
        self._particles, self._settings = particles, Settings() if settings is None else settings
        with ranks.agreed():
            check_kind(particles, "particles", Particles)
            check_kind(self._settings, "settings", Settings)
            self._device = choose_device(device, turn=ranks.local_rank)
            self._call = RankCall(particles, self._settings, self._device, memory)
            if atoms is None:
                atoms = np.array_split(np.arange(len(particles)), ranks.size)[ranks.rank]
            own = as_indices(atoms, "atoms", len(particles)).ravel()
        if len(set(ranks.allgather((_checksums(particles), self._settings)))) > 1:
            raise InputError(
                "the ranks were given different particles or settings; give all the whole system"
            )
        self._evaluation = Evaluation(ranks, self._call, self._device.backend.pack)
        self._own(own)
        self._shares = self._shares_of_work()
        self._box: Box | None = None
        self._migration_is_due, self._closed = True, False

    @property
    def atoms(self) -> Indices:
        """The indices of this rank's atoms in the whole system, in the order of its positions and forces."""
        return self._atoms

    @property
    def device(self) -> str:
        """The name of this rank's device."""
        return str(self._device)

    def migrate(
        self, positions: ArrayLike, box: ArrayLike | None, *payload: ArrayLike
    ) -> tuple[NDArray, ...]:
        """Redistribute the atoms among the ranks if necessary, and return ``(positions, *payload)``.

        Atoms are redistributed at the first call, and after :meth:`compute` has found that they have moved
        far. Each rank then gets a slab with an equal share of the work, :attr:`atoms` becomes a new array,
        and the returned arrays have a row for each of the new atoms. Other calls send nothing, so call this
        method at every step. Without it the forces are still correct, but the halos grow.

        Args:
            positions: The positions of this rank's atoms, len(atoms) × 3, in nm.
            box: Three lengths or three row vectors in nm, or ``None``. It must be the same on every rank.
            payload: Any arrays that must travel with the atoms, such as velocities, with one row per atom.
        """
        self._check_open()
        if not self._migration_is_due:
            return np.asarray(without_unit(positions, "positions", "nm")), *map(_as_payload, payload)
        with self._ranks.agreed(checksums := [0.0, 0.0]):
            own, checked = self._checked(positions, box)
            check_usable(self._atoms, own)
            arrays = [self._atoms, own, *map(_as_payload, payload)]
            for array in arrays:
                if array.shape[:1] != (len(own),):
                    raise InputError(
                        f"a payload has shape {array.shape}; give a row for each of {len(own)} atoms"
                    )
            checksums[:] = _both_signs(checked, [array.shape[1:] for array in arrays])
        _require_same("box and kinds of payload", *checksums)

        axis, owners = self._cut(own, checked)
        leaving = [[array[owners == rank] for array in arrays] for rank in range(self._ranks.size)]
        arrays = [np.concatenate(parts) for parts in zip(*self._ranks.comm.alltoall(leaving), strict=True)]
        order = np.argsort(arrays[0])
        atoms, own, *carried = (array[order] for array in arrays)
        self._own(frozen(atoms))
        self._find_halos(axis, own, checked)
        self._migration_is_due = False
        return own, *carried

    def compute(
        self,
        positions: ArrayLike,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
        out: NDArray | None = None,
    ) -> Result:
        """Return a :class:`Result` with the forces on this rank's atoms.

        The energies and the virial, if requested, are those of the whole system.

        Args:
            positions: The positions of this rank's atoms, len(atoms) × 3, in nm, in any periodic images.
            box: Three lengths or three row vectors in nm, or ``None``. It must be the same on every rank.
            energy: Whether to compute ``energy`` and ``terms``.
            virial: Whether to compute ``virial``, ``shift_forces`` and ``shift_vectors``.
            out: A len(atoms) × 3 array of float32 or float64 that receives the forces, in kJ/mol/nm.
        """
        self._check_open()
        with self._ranks.agreed(largest := [0.0, 0.0, 0.0]):
            own, checked = self._checked(positions, box)
            if out is not None:
                as_output(out, len(own))
            largest[:] = self._margin_used(own, checked), *_both_signs(checked, (bool(energy), bool(virial)))
        margin_used, *checksums = largest
        _require_same("box, energy and virial", *checksums)
        self._migration_is_due |= margin_used >= MIGRATION_MARGIN
        if margin_used >= 1:
            with self._ranks.agreed():
                check_usable(self._atoms, own)
            self._find_halos(self._cut(own, checked)[0], own, checked)

        halos, self._halos = self._halos, None  # after a failure, all is made anew
        part = self._evaluation.run(own, checked, energy, virial, out)
        self._halos = halos
        if not (energy or virial):
            return part
        return summed(self._ranks.allgather(replace(part, forces=np.empty((0, 3)))), part.forces)

    def close(self) -> None:
        """Free the device's memory and the communicator."""
        if not self._closed:
            self._closed = True
            self._evaluation.close()
            self._call.close()
            self._ranks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, failure: object, _traceback: object) -> None:
        self._ranks.abort_if_exiting(failure)
        self.close()

    def _margin_used(self, positions: NDArray, box: Box) -> float:
        if self._halos is None:
            return math.inf
        has_same_grid = box is self._planned_box or grid_key(box) == grid_key(self._planned_box)
        return self._halos.margin_used(positions, box.vectors) if has_same_grid else math.inf

    def _cut(self, positions: NDArray, box: Box) -> tuple[slabs.SlabAxis, Indices]:
        common = positions, box.vectors, longest_cutoff(self._settings), self._shares, self._ranks.gather
        if box.pme_grid is None:
            return slabs.cut(*common)
        return slabs.cut(*common, grid_directions(box), axes_to_cut(self._settings, box.pme_grid))

    def _own(self, atoms: Indices) -> None:
        """Take these atoms, and learn who has each of the others."""
        by_rank = self._ranks.allgather(atoms)
        times = np.bincount(np.concatenate(by_rank), minlength=len(self._particles))
        if (times != 1).any():
            atom = int(np.argmax(times != 1))
            raise InputError(f"atom {atom} is given {times[atom]} times among the ranks; give each atom once")
        self._atoms, self._owners = atoms, np.empty(len(times), np.int64)
        for rank, theirs in enumerate(by_rank):
            self._owners[theirs] = rank
        self._halos = None

    def _find_halos(self, axis: slabs.SlabAxis, positions: NDArray, box: Box) -> None:
        ranks, self._halos, self._planned_box = self._ranks, None, box
        halos = Halos(axis, positions, box.vectors, longest_cutoff(self._settings))
        pairs = special_pairs(self._particles)
        wanted = halos.find(self._atoms, self._owners, pairs, ranks.size, ranks.gather)
        self._evaluation.assign(self._atoms, wanted)
        if box.pme_grid is not None:
            normal = axis.normal(box.vectors)
            self._evaluation.share_mesh(box.pme_grid, normal, self._shares, self._atoms, positions)
        self._halos = halos

    def _shares_of_work(self) -> Floats:
        """Return a share for each rank, by its device's strength and by how many ranks that serves."""
        devices = self._ranks.allgather((platform.node(), self._device.index, self._device.name))
        strengths = np.divide(self._ranks.allgather(self._device.strength), list(map(devices.count, devices)))
        return strengths / strengths.sum()

    def _checked(self, positions: ArrayLike, box: ArrayLike | None) -> tuple[NDArray, Box]:
        self._box = checked_box(self._settings, box, self._box)
        return as_positions(positions, len(self._atoms), "this rank's positions"), self._box

    def _check_open(self) -> None:
        if self._closed:
            raise DeviceError("this calculator has been closed; make a new one")


def _both_signs(box: Box, rest: object) -> tuple[int, int]:
    """Return a checksum and its negative, whose largest values over the ranks show whether all agree."""
    checksum = zlib.crc32(repr(rest).encode() + np.asarray(box.vectors, float).tobytes())
    return checksum, -checksum


def _require_same(what: str, highest: float, negated_lowest: float) -> None:
    if highest != -negated_lowest:
        raise InputError(f"the ranks disagree on the {what}; pass the same on every rank, to the bit")


def _as_payload(values: ArrayLike) -> NDArray:
    return np.asarray(without_unit(values, "a payload", ANY_UNIT))


def _checksums(particles: Particles) -> tuple[int, ...]:
    of_expression = digest_of(describe_pair_expression(particles._expression))
    values = *vars(particles).values(), *vars(particles.exceptions).values(), of_expression
    arrays = (np.asarray(value) for value in values if isinstance(value, np.ndarray | str))
    return tuple(zlib.crc32(array.tobytes()) for array in arrays)
