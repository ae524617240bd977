"""For tests that drive an ``MdLoop`` by itself."""

from nbocl.dynamics.measurement import Measurer, sums_of


def measured(loop):
    """Return a measurement of each replica."""
    (observables, boxes), setup = loop.observe(0.0), loop._setup
    measure, rows = Measurer(setup.force_field).measurement, loop.state.parameter_rows
    return [
        measure(setup, rows[n], sums_of(observables, n), box, loop.step, 0.0) for n, box in enumerate(boxes)
    ]
