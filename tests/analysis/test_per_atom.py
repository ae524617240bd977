"""Each atom's energy, and the potential at it."""

import numpy as np
import pytest
from bounds import FIT, MESH
from chains import SETTINGS, Chains, ExpectedShares, frame
from pool import BOX, SKEWED
from samples import COULOMB

import nbocl


@pytest.mark.parametrize("mixing", SETTINGS)
def test_energies_are_the_references_and_sum_to_the_total(mixing):
    chains, positions = Chains.drawn(mixing), frame()
    with chains.calculator() as nonbonded:
        result = nonbonded.compute(positions, SKEWED, per_atom=True)
    ExpectedShares(chains.particles(), chains.settings, positions, SKEWED).check_atoms(result.atom_energies)
    assert result.atom_energies.sum() == pytest.approx(result.energy, rel=1e-5)


@pytest.mark.parametrize("mixing", SETTINGS)
def test_potentials_are_the_derivatives_by_the_charges(mixing):
    chains, positions = Chains.drawn(mixing), frame()
    charges = chains.values["charges"]
    with chains.calculator() as nonbonded:
        potentials = nonbonded.compute(positions, SKEWED, per_atom=True).potentials

    def energy(atom, step):
        changed = Chains(mixing, chains.values | {"charges": charges + step * (np.arange(120) == atom)})
        return nbocl.reference.compute(changed.particles(), chains.settings, positions, SKEWED).energy

    # Atoms 0, 7 and 14 have no charge. The 1-4 pairs 0-3 and 4-7 have a scale, and 8-11 has none.
    atoms = [0, 3, 4, 7, 8, 9, 14]
    slopes = [energy(atom, 0.5) - energy(atom, -0.5) for atom in atoms]  # exact, as the energy is quadratic
    # The errors of the fit and the mesh, for each source, add up at random.
    bound = COULOMB * (FIT + 3 * MESH) * np.linalg.norm(charges)
    np.testing.assert_allclose(potentials[atoms], slopes, rtol=0, atol=bound)


def test_a_lone_charge_feels_its_images_and_the_background():
    with nbocl.Nonbonded(nbocl.Particles([1], 0, 0), SETTINGS["lorentz-berthelot"]) as nonbonded:
        result = nonbonded.compute([[0.3, 1, 2]], BOX, energy=False, per_atom=True)
    wigner = -2.837297479 * COULOMB / 3
    assert [*result.potentials, *result.atom_energies] == pytest.approx([wigner, wigner / 2], rel=1e-5)


def test_no_atoms_give_empty_arrays():
    with nbocl.Nonbonded(nbocl.Particles([], [], []), SETTINGS["lorentz-berthelot"]) as nonbonded:
        result = nonbonded.compute([], BOX, per_atom=True)
    assert result.atom_energies.shape == result.potentials.shape == (0,)
