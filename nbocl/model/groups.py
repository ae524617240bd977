"""Groups of atoms, and the energies between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Floats, as_indices, as_numbers, frozen
from .errors import InputError

MAX_GROUPS = 8192


class Groups:
    """Assigns atoms to groups, so that a calculator can report the energies between the groups.

    Create one ``Groups`` and reuse it for every frame, since the calculator keeps the last one on the device.

    Args:
        labels: N integers: each atom's group, counted from 0, or −1 for an atom in no group. There may be up
            to 8192 groups.
        mesh: The groups whose energies should include the reciprocal part of PME and LJ-PME, or ``True`` for
            all groups. Each such group costs about one more PME evaluation. Other methods have no reciprocal
            part.

    Attributes:
        labels: A read-only copy of the labels.
        mesh: The sorted numbers of the groups that include the reciprocal part.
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
    """The energies between G groups, as symmetric G × G matrices in kJ/mol.

    An entry is the whole energy between two groups or, on the diagonal, within one group. If every atom is in
    a group and every entry is ``complete``, ``np.triu(total).sum()`` is the system's nonbonded energy.

    Attributes:
        coulomb: The Coulomb energy of the real-space pairs, exclusion corrections and 1-4 pairs, with the
            self term on the diagonal. A ``complete`` entry also includes the mesh and background terms.
        lj: The Lennard-Jones energy of the pairs within the cutoff and the 1-4 pairs, with the tail
            correction if the settings have one. Under LJ-PME a ``complete`` entry also includes the mesh
            term.
        complete: G × G booleans that say whether each entry includes its mesh terms. They are all true
            without PME or LJ-PME.
        note: A description, in words, of what the entries include.
    """

    coulomb: Floats
    lj: Floats
    complete: NDArray[np.bool_]
    note: str

    @property
    def total(self) -> Floats:
        """The sum of ``coulomb`` and ``lj``."""
        return self.coulomb + self.lj
