"""PME is right on grids that no tolerance would choose: odd, prime, very thin and very long."""

import pytest
from bounds import check
from pool import SKEWED, TURN, scattered, small_atoms

import nbocl


@pytest.mark.parametrize(
    ("grid", "order", "alpha"),
    [
        ((31, 127, 33), 5, 0.6),
        ((8, 9, 1024), 8, 0.45),
        ((121, 97, 75), 4, 0.6),
        ((11, 13, 17), 7, 0.45),
        ((9, 750, 8), 8, 0.45),
    ],
)
def test_any_grid_converges_on_the_ewald_sum(grid, order, alpha):
    """Each α is low enough for its grid to have converged. The reference has the same."""
    box, settings = SKEWED @ TURN, nbocl.Settings(ewald_alpha=alpha, pme_grid=grid, pme_order=order)
    with nbocl.Nonbonded(small_atoms(50), settings) as nonbonded:
        for seed in range(2):  # the second call finds whatever the first left on the grid
            check(nonbonded, scattered(50, box, seed), box)
