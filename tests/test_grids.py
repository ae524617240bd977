"""PME is right on grids that no tolerance would choose: odd, prime, very thin and very long."""

import numpy as np
import pytest
from bounds import check
from gromacs import needs_gromacs, rerun_terms
from pool import SKEWED, TURN, scattered, small_atoms

import nbocl
from nbocl.opencl import fusion

IONS = """
[ defaults ]
1 2
[ atomtypes ]
I 11 23 0 A 0 0
[ moleculetype ]
SALT 0
[ atoms ]
1 I 1 SALT P 1 1
2 I 1 SALT M 1 -1
[ system ]
slab
[ molecules ]
SALT 10
"""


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


@pytest.mark.parametrize("kernels", ["", "portable"], ids=["own kernels", "portable kernels"])
@pytest.mark.parametrize("grid", [(3125, 8, 9), (9, 8192, 8), (8, 9, 16_384), (1050, 8, 1029)], ids=str)
def test_lines_too_long_for_local_memory_converge_on_the_ewald_sum(monkeypatch, kernels, grid):
    """The first three lengths take five passes, which is one more than any shorter line does."""
    monkeypatch.setenv("NBOCL_KERNELS", kernels)
    box, settings = SKEWED @ TURN, nbocl.Settings(ewald_alpha=0.45, pme_grid=grid, pme_order=8)
    with nbocl.Nonbonded(small_atoms(50), settings) as nonbonded:
        for seed in range(2):
            check(nonbonded, scattered(50, box, seed), box)


def test_long_lines_are_right_in_a_fused_launch(monkeypatch):
    if nbocl.opencl.choose_device().kernels == "portable":
        pytest.skip("the portable kernels are never fused")
    monkeypatch.setattr(fusion, "fuses", lambda *_: True)
    settings = nbocl.Settings(ewald_alpha=0.45, pme_grid=(9, 8, 1200), pme_order=8)
    with nbocl.Nonbonded(small_atoms(50), settings) as nonbonded:
        check(nonbonded, scattered(50, SKEWED), SKEWED)


@needs_gromacs
@pytest.mark.parametrize("axis", range(3))
def test_a_slab_in_a_wide_vacuum_has_gromacss_energy(tmp_path, axis):
    box, grid = np.diag(np.roll([130.0, 3, 3], axis)), tuple(np.roll([1120, 25, 25], axis))
    positions, topology = scattered(20, apart=0.3), tmp_path / "slab.top"
    topology.write_text(IONS)
    settings = nbocl.Settings(ewald_alpha=3.1, pme_grid=grid, pme_order=8, convention="gromacs")
    expected = rerun_terms(tmp_path, topology, positions, box, settings)
    ions = nbocl.Particles([1, -1] * 10, 0.3, 0)
    with nbocl.Nonbonded(ions, settings) as nonbonded:
        terms = nonbonded.compute(positions, box).terms
    assert terms == pytest.approx(nbocl.reference.compute(ions, settings, positions, box).terms, rel=1e-5)
    # On this grid GROMACS's reciprocal energy is itself 2e-4 below the Ewald sum.
    assert terms == pytest.approx(expected, rel=3e-4)
