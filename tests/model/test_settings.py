"""Settings refuse what has no meaning, and say what would do."""

import numpy as np
import pytest

import nbocl
from nbocl.model.settings import ewald_alpha


def test_alpha_is_openmms_unless_given():
    assert ewald_alpha(nbocl.Settings(cutoff=0.9, tolerance=5e-4)) == pytest.approx(2.92029, abs=1e-5)
    assert ewald_alpha(nbocl.Settings(ewald_alpha=3.5)) == 3.5


def test_numpy_values_give_equal_and_hashable_settings():
    given = nbocl.Settings(cutoff=np.float32(1), pme_grid=np.array([32, 32, 40]), pme_order=np.int64(5))
    assert len({given, nbocl.Settings(pme_grid=(32, 32, 40), pme_order=5)}) == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cutoff": 0}, "cutoff is 0"),
        ({"cutoff": np.nan}, "cutoff is nan"),
        ({"cutoff": "1.0"}, "cutoff is '1.0'"),
        ({"coulomb": "ewald"}, "coulomb is 'ewald'; choose from"),
        ({"convention": "amber"}, "convention is 'amber'"),
        ({"tail_correction": "no"}, "tail_correction is 'no'"),
        ({"tolerance": 0.5}, "tolerance is 0.5"),
        ({"dielectric": 0}, "dielectric is 0"),
        ({"ewald_alpha": -1}, "ewald_alpha is -1"),
        ({"pme_order": 3}, "pme_order is 3"),
        ({"pme_grid": 32}, "pme_grid is 32"),
        ({"pme_grid": (32, 32, 4), "pme_order": 5}, "three whole numbers from 5"),
        ({"pme_grid": (32, 32, 32.5)}, "three whole numbers"),
        ({"lj_modifier": "switch"}, "lj_modifier is 'switch'"),
        ({"lj_modifier": "force-switch"}, "switch_distance is None"),
        ({"lj_modifier": "force-switch", "switch_distance": 1.0}, "under the cutoff"),
        ({"lj_modifier": "potential-switch", "switch_distance": 0}, "infinite tail"),
        ({"lj_modifier": "potential-shift", "cutoff": None}, "needs a cutoff"),
        ({"switch_distance": 0.8}, "lj_modifier is 'none'"),
        ({"lj_cutoff": 0}, "lj_cutoff is 0"),
        ({"lj_cutoff": 1.2, "cutoff": None}, "lj_cutoff is 1.2 but cutoff is None"),
        ({"lj_cutoff": 0.7, "lj_modifier": "force-switch", "switch_distance": 0.8}, "the cutoff, 0.7 nm"),
        ({"lj_pme": "yes"}, "lj_pme is 'yes'"),
        ({"lj_pme": True, "cutoff": None}, "lj_pme is True but cutoff is None"),
        ({"lj_pme": True, "lj_modifier": "force-switch", "switch_distance": 0.8}, "lj_pme cannot go with"),
        ({"relative_permittivity": 0}, "relative_permittivity is 0"),
    ],
)
def test_bad_settings_are_refused(keywords, message):
    with pytest.raises(nbocl.Error, match=message) as caught:
        nbocl.Settings(**keywords)
    assert isinstance(caught.value, ValueError)
