"""Groups of atoms, and the energies between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, as_indices, as_numbers, frozen
from .errors import InputError

MAX_GROUPS = 8192


class Groups:
    """A group for each atom. Make it once and use it for every frame: a calculator keeps it on the device.

    Args:
        labels: Each atom's group, counted from 0, or −1 for an atom in none.
        mesh: The groups whose energies are to include PME's reciprocal part; ``True`` for all. Each costs
            about one more PME evaluation. Without PME there is no such part.

    Attributes:
        labels: As given, read-only.
        mesh: The groups that include the reciprocal part, sorted.
    """

    def __init__(self, labels: ArrayLike, mesh: ArrayLike | bool = False) -> None:
        given = as_numbers(labels, "labels")
        if given.ndim != 1 or not (given >= 0).any():
            raise InputError("labels must hold a number for each atom, and put at least one atom in a group")
        if given.max() >= MAX_GROUPS:
            raise InputError(
                f"labels holds {given.max()}, and the limit is {MAX_GROUPS:,} groups; "
                "number them from 0 without gaps, or merge some"
            )
        self.labels = frozen(np.where(given == -1, -1, as_indices(np.where(given == -1, 0, given), "labels")))
        self._count = int(self.labels.max()) + 1
        if isinstance(mesh, bool | np.bool_):
            mesh = np.arange(self._count if mesh else 0)
        self.mesh = frozen(np.unique(as_indices(mesh, "mesh", self._count)))

    def __len__(self) -> int:
        return self._count


@dataclass(frozen=True, eq=False)
class GroupEnergies:
    """Symmetric G × G matrices in kJ/mol. An entry is the whole energy between two groups, or within one.

    If every atom is in a group and every entry is ``complete``, the upper triangle of ``total``, with the
    diagonal, sums to the system's energy.

    Attributes:
        coulomb: Real-space pairs, exclusion corrections and 1-4 pairs, and the self term on the diagonal.
        lj: Pairs within the cutoff, 1-4 pairs, and the tail if the settings have one.
        complete: Whether an entry of ``coulomb`` has its long-range part: under PME, the mesh and the
            background. Other methods have no such part to leave out.
        note: Says in words what the entries hold.
    """

    coulomb: Floats
    lj: Floats
    complete: NDArray[np.bool_]
    note: str

    @property
    def total(self) -> Floats:
        return self.coulomb + self.lj
