"""Domains that share nothing but host arrays, driven as another MD code would drive them."""

import numpy as np
import pytest
from slab_systems import ATOMS, BOX, PARTICLES, POSITIONS, SETTINGS, assert_agree, film

import nbocl
from nbocl.model.result import summed
from nbocl.opencl.devices import choose_device
from nbocl.opencl.staging import modes_of


def evaluate(domains, homes, halos, positions, box):
    for domain, home, halo in zip(domains, homes, halos, strict=True):
        domain.launch_local(positions[home], box, virial=True)
        domain.launch_nonlocal(positions[halo])
        domain.copy_back_nonlocal()
    total = sum(domain.wait_charges() for domain in domains)
    forces, parts = np.zeros((ATOMS, 3)), []
    for domain, home, halo in zip(domains, homes, halos, strict=True):
        domain.launch_mesh(total)
        domain.copy_back_local()
        forces[halo] += domain.wait_nonlocal()
        parts.append(domain.wait_local())
        forces[home] += parts[-1].forces
    return summed(parts, forces)


@pytest.mark.parametrize("memory", modes_of(choose_device()))
def test_equal_slabs_of_a_film_sum_to_the_whole_though_one_is_empty(whole, memory):
    positions, box = film()
    slab = np.floor((positions @ np.linalg.inv(box)[:, 2] + 0.05) % 1 * 4)
    homes = [np.flatnonzero(slab == number) for number in range(4)]
    halos = [np.flatnonzero(slab > number) for number in range(4)]
    assert [len(home) > 0 for home in homes] == [True, True, True, False]
    domains = [
        nbocl.Domain(PARTICLES, SETTINGS, home=home, halo=halo, memory=memory, long_range=True)
        for home, halo in zip(homes, halos, strict=True)
    ]
    domains[0].launch_local(positions[homes[0]], box, virial=True)  # abandoned, with its charges spread
    for moved in (positions, positions + 0.3):  # the second makes every list stale
        result = evaluate(domains, homes, halos, moved, box)
        assert_agree(result, whole.compute(moved, box, virial=True), moved, box)


def test_the_grid_holds_the_home_atoms_charge_in_e():
    home = np.flatnonzero(PARTICLES.charges > 0)
    with nbocl.Domain(PARTICLES, SETTINGS, home=home, long_range=True) as domain:
        domain.launch_local(POSITIONS[home], BOX, virial=True)
        charges = domain.wait_charges()
        assert charges.shape == SETTINGS.pme_grid and charges.dtype == np.float32
        # B-splines sum to one; what is left is the rounding of 125 weights an atom.
        assert charges.sum(dtype=float) == pytest.approx(PARTICLES.charges[home].sum(), rel=1e-6)


def test_mesh_steps_out_of_turn_are_refused():
    with nbocl.Domain(PARTICLES, SETTINGS) as domain, pytest.raises(nbocl.Error, match="long_range=True"):
        domain.wait_charges()
    with nbocl.Domain(PARTICLES, SETTINGS, long_range=True) as domain:
        with pytest.raises(nbocl.Error, match="out of turn"):
            domain.wait_charges()
        domain.launch_local(POSITIONS, BOX, virial=True)
        domain.launch_nonlocal()
        domain.copy_back_nonlocal()
        with pytest.raises(nbocl.Error, match="launch_mesh first"):
            domain.copy_back_local()
        with pytest.raises(ValueError, match=r"\(16, 16, 60\), but has shape \(16, 16\)"):
            domain.launch_mesh(np.zeros((16, 16)))
