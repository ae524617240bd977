"""For tests that drive an ``MdLoop`` by itself."""

from nbocl.dynamics.measurement import measurement_of


def measured(loop):
    """Return a measurement of each replica."""
    observables, boxes = loop.observe(0.0)
    return [
        measurement_of(
            loop._setup, loop.state.parameter_rows[replica], observables[replica], box, loop.step, 0.0
        )
        for replica, box in enumerate(boxes)
    ]
