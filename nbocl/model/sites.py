"""Virtual sites: massless particles whose positions follow from three parent atoms. Not public."""

from dataclasses import dataclass

import numpy as np

from .arrays import Floats, Indices
from .box import nearest_image
from .errors import InputError


@dataclass(frozen=True, eq=False)
class Sites:
    """Sites at p₀ + w₁ r₀₁ + w₂ r₀₂ + wₓ (r₀₁ × r₀₂), where r₀ₖ is the nearest image of pₖ − p₀.

    Attributes:
        indices: The M sites.
        parents: M × 3 atoms, none of them a site. A site with two parents repeats the second, with w₂ = 0.
        weights: M × 3: w₁, w₂, and wₓ in 1/nm.
        unsupported: Names of the kinds of site in the input that nbocl cannot place.
    """

    indices: Indices
    parents: Indices
    weights: Floats
    unsupported: tuple[str, ...]

    def require_complete(self) -> None:
        """Refuse a system that has sites which these arrays do not describe."""
        if self.unsupported:
            raise InputError(
                f"nbocl cannot place {', '.join(self.unsupported)}, or pass its forces on; "
                "it can only score such virtual sites where the coordinates put them"
            )

    def place(self, positions: Floats, box: Floats | None) -> None:
        """Construct each site from its parents, in place, in the periodic image of the first parent."""
        first, second = self._parent_vectors(positions, box)
        positions[self.indices] = positions[self.parents[:, 0]] + self._offsets(first, second)

    def pass_forces(self, forces: Floats, positions: Floats, box: Floats | None) -> Floats:
        """Move the sites' forces to their parents, in place, and return the change of the virial.

        A site in its parents' plane scales with the box as an atom does, so the virial stays the same. An
        out-of-plane site does not, so its r ⊗ f in the virial is replaced by that of its parents.
        """
        first, second = self._parent_vectors(positions, box)
        w_first, w_second, w_cross = self.weights.T[:, :, None]
        on_site = forces[self.indices]
        on_first = w_first * on_site + w_cross * np.cross(second, on_site)
        on_second = w_second * on_site + w_cross * np.cross(on_site, first)
        forces[self.indices] = 0
        np.add.at(forces, self.parents.T, np.array([on_site - on_first - on_second, on_first, on_second]))
        return first.T @ on_first + second.T @ on_second - self._offsets(first, second).T @ on_site

    def _parent_vectors(self, positions: Floats, box: Floats | None) -> tuple[Floats, Floats]:
        origin, first, second = positions[self.parents.T]
        return nearest_image(first - origin, box), nearest_image(second - origin, box)

    def _offsets(self, first: Floats, second: Floats) -> Floats:
        w_first, w_second, w_cross = self.weights.T[:, :, None]
        return w_first * first + w_second * second + w_cross * np.cross(first, second)
