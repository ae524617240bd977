"""A solute with a virtual site and bonded terms, through ``Potential`` and the autograd plugins."""

import numpy as np
import pytest
from test_autograd import Jax, Torch
from whole import BOX, CHARGES, slopes, start, system

import nbocl
from nbocl.model import InputError
from nbocl.reference import decoupling

pytestmark = pytest.mark.exhaustive
STATE = {"coulomb_off": 0.4, "lj_off": 0.3}


@pytest.fixture(scope="module")
def solvated():
    with pytest.warns(UserWarning, match=r"net charge of \+0.05 e"):
        return system().with_decoupling(range(6))


@pytest.mark.parametrize("kind", [Torch, Jax])
def test_the_gradients_change_with_the_state_as_the_references_energy_does(solvated, kind):
    def change(positions, box):
        placed = solvated.place_sites(positions, box)
        at_state, coupled = (
            decoupling.compute(solvated, placed, box, *each) for each in (STATE.values(), (0, 0))
        )
        return at_state.energy - coupled.energy

    library, positions = kind(), start()
    with nbocl.Potential(solvated) as potential:
        before = library.gradients(lambda x, box: library.energy(potential, x, box), positions, BOX)
        potential.parameters.update(STATE)
        after = library.gradients(lambda x, box: library.energy(potential, x, box), positions, BOX)
    assert after[0] - before[0] == pytest.approx(change(positions, BOX), abs=2e-3)
    by_positions, by_box = (new - old for new, old in zip(after[1], before[1], strict=True))
    parents, others = [6, 9, 10, 12, 13, 14], [0, 19, 26]  # the first are coordinates of the site's parents
    expected = slopes(lambda x: change(x, BOX), positions, parents + others)
    assert abs(expected).max() > 5
    np.testing.assert_allclose(by_positions.flat[parents + others], expected, atol=0.02)
    expected = slopes(lambda box: change(positions, box), BOX, [0, 3, 8])
    np.testing.assert_allclose(by_box.flat[[0, 3, 8]], expected, atol=0.02)


def test_the_derivative_by_the_charges_is_refused(solvated):
    library = Torch()
    with (
        nbocl.Potential(solvated) as potential,
        pytest.raises(InputError, match="derivatives by the charges"),
    ):
        library.gradients(lambda charges: library.energy(potential, start(), BOX, charges), CHARGES)
