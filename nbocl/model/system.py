"""A molecular system as its files describe it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Floats, as_positions
from .bonded import Bonded, Constraints
from .box import as_box
from .errors import InputError
from .particles import Particles
from .settings import Settings
from .sites import Sites

if TYPE_CHECKING:
    import mdtraj


@dataclass(frozen=True, eq=False, repr=False)
class System:
    """What :func:`nbocl.load` and :func:`nbocl.from_openmm` return. Its arrays are read-only.

    The fields ``_bonded``, ``_constraints`` and ``_sites`` serve nbocl's own dynamics. They are not public.

    Attributes:
        particles: The nonbonded parameters.
        settings: Those that the files state or, failing that, the usual ones for their force field.
        positions: N × 3, in nm, with virtual sites placed; ``None`` if no coordinates were given.
        box: Three row vectors in nm, or ``None``.
        topology: Names of atoms and residues, and bonds; ``None`` if the files have none.
        masses: In g/mol; 0 for virtual sites.
        velocities: N × 3, in nm/ps, or ``None``.
    """

    particles: Particles
    settings: Settings
    positions: Floats | None
    box: Floats | None
    topology: "mdtraj.Topology | None"
    masses: Floats
    velocities: Floats | None
    _bonded: Bonded
    _constraints: Constraints
    _sites: Sites

    def place_sites(self, positions: ArrayLike, box: ArrayLike | None) -> Floats:
        """Return a copy of N × 3 positions, in nm, with each virtual site where its parent atoms put it.

        The parents may lie in different periodic images.
        """
        self._sites.require_complete()
        placed = as_positions(positions, len(self.particles)).astype(np.float64)
        self._sites.place(placed, None if box is None else as_box(box))
        return placed

    def pass_site_forces(
        self, forces: ArrayLike, positions: ArrayLike, box: ArrayLike | None, virial: Floats | None = None
    ) -> Floats:
        """Return a copy of N × 3 forces with each virtual site's force moved to its parent atoms.

        Args:
            forces: In kJ/mol/nm.
            positions: Those at which the forces were computed, in nm.
            box: Likewise.
            virial: The 3 × 3 virial that came with the forces, which is corrected in place. Only sites
                outside their parents' plane, as in TIP5P, change it.
        """
        self._sites.require_complete()
        if virial is not None and not (isinstance(virial, np.ndarray) and virial.shape == (3, 3)):
            raise InputError(f"virial is {virial!r}; give a 3 × 3 numpy array, to be corrected in place")
        passed = as_positions(forces, len(self.particles), "forces").astype(np.float64)
        located = as_positions(positions, len(self.particles)).astype(np.float64, copy=False)
        correction = self._sites.pass_forces(passed, located, None if box is None else as_box(box))
        if virial is not None:
            virial += correction
        return passed

    def __repr__(self) -> str:
        return f"<System: {len(self.particles)} atoms, {'no box' if self.box is None else 'periodic'}>"
