import pytest
from slab_systems import PARTICLES, SETTINGS, drifting

import nbocl


@pytest.fixture(scope="session")
def whole():
    """A calculator with one domain, which the others are to agree with."""
    with nbocl.Nonbonded(PARTICLES, SETTINGS) as nonbonded:
        yield nonbonded


@pytest.fixture(scope="session")
def run(whole):
    """The positions, box and one-domain result of each frame of the drifting liquid."""
    return [(positions, box, whole.compute(positions, box, virial=True)) for positions, box in drifting()]
