"""The gradients of PyTorch and JAX, against finite differences of OpenMM's and the reference's energies."""

import functools
import importlib
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from whole import BOX, CHARGES, expected, slopes, start, system

import nbocl

OTHER_CHARGES = CHARGES * np.linspace(0.7, 1.3, 12)


class Torch:
    def __init__(self):
        self.torch = pytest.importorskip("torch", reason="PyTorch is not installed")
        self.energy = importlib.import_module("nbocl.plugins.torch").energy

    def gradients(self, function, *arrays):
        tensors = [self.torch.tensor(each, requires_grad=True) for each in arrays]
        value = function(*tensors)
        return value.item(), [each.numpy() for each in self.torch.autograd.grad(value, tensors)]

    def second_derivative(self, function, array):
        tensor = self.torch.tensor(array, requires_grad=True)
        (gradient,) = self.torch.autograd.grad(function(tensor), tensor, create_graph=True)
        (gradient.square().sum() + tensor.sum()).backward()


class Jax:
    def __init__(self):
        self.jax = pytest.importorskip("jax", reason="JAX is not installed")
        self.energy = importlib.import_module("nbocl.plugins.jax").energy

    def gradients(self, function, *arrays):
        value, gradients = self.jax.jit(self.jax.value_and_grad(function, range(len(arrays))))(*arrays)
        return float(value), [np.asarray(each) for each in gradients]

    def second_derivative(self, function, array):
        self.jax.grad(lambda x: (self.jax.grad(function)(x) ** 2).sum())(array)


@pytest.fixture(params=[Torch, Jax])
def library(request):
    return request.param()


@pytest.fixture(scope="module")
def potential():
    with nbocl.Potential(system()) as made:
        yield made


def test_the_gradients_of_a_whole_force_field_are_openmms(library, potential):
    def scaled(*arguments):
        return -2 * library.energy(potential, *arguments)

    value, (by_positions, by_box, by_charges) = library.gradients(scaled, start(), BOX, OTHER_CHARGES)
    energy, forces = expected(start(), charges=OTHER_CHARGES)
    assert value / -2 == pytest.approx(energy, abs=3e-3)
    np.testing.assert_allclose(by_positions / 2, forces, atol=0.05)
    lower = [0, 3, 4, 6, 7, 8]  # OpenMM takes no other elements
    box_slopes = slopes(lambda box: expected(start(), box, charges=OTHER_CHARGES)[0], BOX, lower)
    np.testing.assert_allclose(by_box.flat[lower] / -2, box_slopes, atol=0.05)
    charge_slopes = slopes(lambda charges: expected(start(), charges=charges)[0], OTHER_CHARGES, range(12))
    np.testing.assert_allclose(by_charges / -2, charge_slopes, atol=0.01)

    np.testing.assert_array_equal(potential.particles.charges, CHARGES)
    assert float(library.energy(potential, start(), BOX)) == pytest.approx(expected(start())[0], abs=3e-3)


@pytest.mark.parametrize(
    "box", [BOX @ Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix(), np.diag(BOX)], ids=["turned", "lengths"]
)
def test_every_element_of_the_box_has_the_references_slope(library, box):
    particles, settings, positions = system().particles, system().settings, system().positions
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        _, (found,) = library.gradients(functools.partial(library.energy, nonbonded, positions), box)

    def reference(box):
        return nbocl.reference.compute(particles, settings, positions, box).energy

    assert abs(found).max() > 1
    np.testing.assert_allclose(found.ravel(), slopes(reference, box, range(box.size)), atol=0.02)


@pytest.mark.parametrize("expression", ["30 * z1^2", "30 * z^2"])
def test_terms_that_are_tied_to_the_axes_allow_only_the_boxs_lengths(library, expression):
    wall = nbocl.Term("wall", expression, [[0]])
    lengths, positions = np.diag(BOX), system().positions
    with nbocl.Potential(system().with_terms(wall)) as potential:
        at_box = functools.partial(library.energy, potential, positions)
        with pytest.raises(nbocl.Error, match="the term 'wall' is tied to the coordinate axes"):
            library.gradients(at_box, BOX)
        _, (found,) = library.gradients(at_box, lengths)
    without_wall = slopes(lambda box: expected(positions, np.diag(box))[0], lengths, range(3))
    np.testing.assert_allclose(found, without_wall, atol=0.05)


def test_restraints_have_a_slope_for_every_element_of_the_box(library):
    positions, reference = start(), start() + np.random.default_rng(3).normal(0, 0.1, (12, 3))
    restrained = replace(system(), box=BOX).with_restraints(range(12), reference=reference)
    with nbocl.Potential(restrained) as potential:
        _, (found,) = library.gradients(functools.partial(library.energy, potential, positions), BOX)
        wanted = slopes(
            lambda box: potential.compute(positions, box, energy=True).energy, BOX, range(9), 2e-3
        )
    np.testing.assert_allclose(found.ravel(), wanted, atol=0.3)


def test_a_box_that_is_ignored_has_no_gradient_and_places_no_site(library):
    restrained = system().with_restraints([0], reference=start() + 0.1)
    with nbocl.Potential(restrained, nbocl.Settings(cutoff=None)) as potential:
        at_box = functools.partial(library.energy, potential, start())
        value, (found,) = library.gradients(at_box, np.full(3, 0.25))
        assert value == pytest.approx(float(at_box(None)), rel=1e-6) and not found.any()


def test_what_cannot_be_given_is_refused(library, potential):
    with pytest.raises(nbocl.Error, match="no second derivatives"):
        library.second_derivative(lambda positions: library.energy(potential, positions, BOX), start())
    with pytest.raises(nbocl.Error, match=r"charges has shape \(3,\); give \(12,\) or None"):
        library.energy(potential, start(), BOX, np.zeros(3))
    with pytest.raises(nbocl.Error, match="calculator"):
        library.energy(system(), start(), BOX)


def test_jax_maps_over_frames_and_differentiates_forwards(potential):
    library, move = Jax(), np.sin(np.arange(36)).reshape(12, 3)
    frames, at = (
        np.array([start(), start() + 0.01 * move]),
        functools.partial(library.energy, potential, box=BOX),
    )
    energies = library.jax.jit(library.jax.vmap(at))(frames)
    np.testing.assert_allclose(energies, [expected(frame)[0] for frame in frames], atol=5e-3)
    _, slope = library.jax.jvp(at, [start().astype(np.float32)], [move.astype(np.float32)])
    assert slope == pytest.approx(-np.vdot(expected(start())[1], move), abs=0.1)
