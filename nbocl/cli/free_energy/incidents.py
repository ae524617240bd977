"""What a result must say of its run that the samples do not show."""

import math
from typing import Any


def with_incidents(result: dict[str, Any], entries: dict[str, Any]) -> dict[str, Any]:
    """Add the repeats after blow-ups, and end a profile where the box did.

    Args:
        entries: Those of the checkpoint's ``run``.
    """
    repeats, warnings = entries["repeats"], result["warnings"]
    result["repeats"], result["windows"]["repeats"] = sum(repeats), repeats
    if any(repeats):
        worst = repeats.index(max(repeats))
        warnings.append(
            f"windows blew up {sum(repeats)} time{'s' * (sum(repeats) > 1)}, most often window {worst}, and "
            "were repeated from their last good state with new velocities. That leaves out the paths that "
            "blow up, so if it is frequent, start a new run with a shorter --dt"
        )
    # A wider sphere overlaps its own periodic image, so that its area is no longer 4πr².
    if (profile := result.get("profile")) and profile["distance"][-1] >= (
        reach := entries.get("reach", math.inf)
    ):
        kept = sum(distance < reach for distance in profile["distance"])
        profile |= {name: profile[name][:kept] for name in ("distance", "pmf", "error")}
        warnings.append(
            f"the profile ends before {reach:.3f} nm, since the barostat shrank the box until an atom's "
            "nearest image was only twice that far; for longer distances, start a new run in a larger box"
        )
    warnings += entries.get("warnings", [])
    return result
