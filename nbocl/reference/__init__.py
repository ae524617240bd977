"""The reference implementation, in float64 numpy and scipy. It shares no physics code with the engine.

docs/physics.md states the same equations.
"""

from .evaluate import compute

__all__ = ["compute"]
