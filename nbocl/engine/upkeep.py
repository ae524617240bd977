"""Deciding when to search, and how far."""

from ..model.settings import Settings
from .constants import NO_CUTOFF
from .geometry import Geometry

BUFFER_SHARE = 0.25
"""How far a list reaches past the cutoff, as a share of it. The shift codes allow up to 0.3."""

FARTHEST_MOVE = 10.0
"""In nm. Without a cutoff no list goes stale, but atoms must stay near the origin to keep their digits."""


class Upkeep:
    """Follows how far the atoms have moved, so as to search just before a list would go stale.

    A wrong guess costs time and never a pair: the device measures every call's displacement, and a call on a
    stale list is done again. Nothing here depends on timing, so the same calls give the same lists.

    Attributes:
        radius: Of the present list, in the grid's frame, in nm; zero while there is none.
    """

    def __init__(self, settings: Settings) -> None:
        self.cutoff = settings.cutoff or NO_CUTOFF
        self.radius = 0.0
        self._moved = 0.0  # the largest displacement since the search, at the last call
        self._pace = 0.0  # how much that grew in one call

    def allowance(self, geometry: Geometry) -> float:
        """Return how far an atom may be from its anchor. Both atoms of a pair may be closing in."""
        spare = self.radius * geometry.shrinkage - self.cutoff
        return min(spare / 2 - geometry.rounding, FARTHEST_MOVE)

    def is_due(self, geometry: Geometry) -> bool:
        """Say whether the next call is likely to find the list stale."""
        return self._moved + self._pace >= self.allowance(geometry)

    def begin_search(self, geometry: Geometry) -> None:
        """Choose the radius. Frames that are too far apart to share a list get no buffer."""
        buffer = BUFFER_SHARE * self.cutoff
        self.radius = (self.cutoff + (buffer if 2 * self._pace < buffer else 0)) / geometry.shrinkage
        self.radius += 4 * geometry.rounding

    def observe(self, moved: float | None, searched: bool) -> None:
        """Take note of a call's largest displacement from the anchors before it, if there were any."""
        if moved is not None:
            self._pace = max(moved - self._moved, 0.0)
        self._moved = 0.0 if searched or moved is None else moved
