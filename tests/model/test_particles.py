"""Particles keep tidy copies of what they are given, and name what they cannot use."""

import numpy as np
import pytest

import nbocl
from nbocl.model.arrays import as_positions

TABLE = np.ones((2, 2))


def test_exclusions_are_merged_with_exceptions_and_sorted():
    exceptions = nbocl.Exceptions([(3, 0), (1, 2)], 0.1, 0, 0)
    particles = nbocl.Particles(
        np.zeros(4), 0.3, 1, exclusions=[(2, 1), (1, 0), (0, 1)], exceptions=exceptions
    )
    assert particles.exclusions.tolist() == [[0, 1], [0, 3], [1, 2]]


def test_later_changes_to_the_callers_array_do_not_reach_the_particles():
    charges = np.array([1.0, -1.0])
    particles = nbocl.Particles(charges, 0.3, 1)
    charges[0] = 5
    assert particles.charges.tolist() == [1, -1]
    with pytest.raises(ValueError, match="read-only"):
        particles.charges[0] = 5


def test_scales_are_nan_where_unknown():
    exceptions = nbocl.Exceptions([(0, 1), (1, 2)], 0.1, 0, 0, coulomb_scale=[0.5, np.nan])
    np.testing.assert_array_equal(exceptions.coulomb_scale, [0.5, np.nan])
    np.testing.assert_array_equal(exceptions.lj_scale, [np.nan, np.nan])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"charges": [[0, 0]]}, "charges must be one-dimensional"),
        ({"charges": [0, np.nan]}, r"charges\[1\] is nan"),
        ({"charges": [0, [1, 2]]}, "rectangular"),
        ({"charges": ["a", "b"]}, "real numbers"),
        ({"sigma": [0.3] * 3}, r"sigma must have shape \(2,\), but has shape \(3,\)"),
        ({"epsilon": [1, -1]}, "epsilon of atom 1 is -1"),
        ({"mixing": "arithmetic"}, "'arithmetic'; choose from"),
        ({"exclusions": [(0, 2)]}, "holds 2.* from 0 to 1"),
        ({"exclusions": [(0, -1)]}, "holds -1"),
        ({"exclusions": [(0, 0.5)]}, "holds 0.5"),
        ({"exclusions": [0, 1]}, r"shape \(M, 2\)"),
        ({"exclusions": [(1, 1)]}, "atom 1 with itself"),
        ({"exceptions": [(0, 1)]}, "must be an nbocl.Exceptions"),
        ({"exceptions": nbocl.Exceptions([(0, 7)], 0, 0, 0)}, "exception pairs holds 7"),
    ],
)
def test_bad_particles_are_refused(change, message):
    with pytest.raises(nbocl.Error, match=message) as caught:
        nbocl.Particles(**{"charges": [0, 0], "sigma": 0.3, "epsilon": 1} | change)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"types": [0, 2]}, "types holds 2"),
        ({"types": [0]}, "each of the 2 charges"),
        ({"c6": [[1, 2], [3, 1]]}, r"c6\[0, 1\] is 2.0 but c6\[1, 0\] is 3.0"),
        ({"c12": np.ones((3, 3))}, r"c12 must have shape \(2, 2\)"),
        ({"c4": [[0, np.inf], [np.inf, 0]]}, "finite"),
    ],
)
def test_bad_tables_are_refused(change, message):
    with pytest.raises(nbocl.Error, match=message):
        nbocl.Particles.from_table(**{"charges": [0, 0], "types": [0, 1], "c6": TABLE, "c12": TABLE} | change)


def test_a_pair_may_have_only_one_exception():
    with pytest.raises(nbocl.Error, match=r"atoms \[0, 1\] have more than one exception"):
        nbocl.Exceptions([(0, 1), (1, 0)], 0, 0, 0)


def test_positions_need_a_row_for_each_atom():
    with pytest.raises(nbocl.Error, match=r"shape \(2, 3\).* has shape \(3, 2\)"):
        as_positions(np.zeros((3, 2)), 2)
