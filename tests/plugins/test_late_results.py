"""A result belongs to the parameters at its call, however late a library computes or reads it."""

import numpy as np
import openmm
import pytest

import nbocl
from nbocl.model import COULOMB

POSITIONS = np.array([[0, 0, 0], [0.5, 0, 0]])


@pytest.fixture
def spring():
    """Two ions 0.5 nm apart, whose energy is 2 COULOMB q₀ q₁ + 50 (0.5 − r0)²."""
    system, pairs = openmm.System(), openmm.NonbondedForce()
    for charge in (0, 1):
        system.addParticle(12), pairs.addParticle(charge, 0.3, 0)
    system.addForce(pairs)
    term = nbocl.Term("spring", "50*(r-r0)^2", [[0, 1]], parameters={"r0": 0.5})
    with nbocl.Potential(nbocl.from_openmm(system).with_terms(term)) as potential:
        yield potential


@pytest.fixture
def jax():
    return pytest.importorskip("jax", reason="JAX is not installed")


def test_compiled_jax_calls_finish_before_a_change_or_a_close(jax, spring):
    from nbocl.plugins.jax import energy

    # The first function keeps JAX busy, so the second is queued behind it.
    busy = jax.jit(lambda x: x + 0 * jax.numpy.sin(jax.numpy.arange(2e6) * x[1, 0]).sum())
    score = jax.jit(lambda x: energy(spring, x, None))
    lengths, charges, results = np.repeat([0.1, 0.8, 1.5, 2], 2), np.repeat([0, 1, -1, 2, 3], 2)[1:-1], []
    for number, (length, charge) in enumerate(zip(lengths, charges, strict=True)):
        spring.update([0], charges=charge) if number % 2 else spring.parameters.update(r0=length)
        results.append(score(busy(POSITIONS)))
    spring.close()
    np.testing.assert_allclose(results, 2 * COULOMB * charges + 50 * (0.5 - lengths) ** 2, rtol=1e-5)


def test_a_change_inside_a_compiled_function_is_refused(jax, spring):
    from nbocl.plugins.jax import energy

    def difference(x):
        before = energy(spring, x, None)
        spring.parameters["r0"] += 1
        return energy(spring, x, None) - before

    assert jax.value_and_grad(difference)(POSITIONS)[0] == pytest.approx(50)
    with pytest.raises(nbocl.Error, match="inside a function that JAX compiles"):
        jax.jit(difference)(POSITIONS)


def test_a_change_from_a_jax_callback_does_not_wait_for_itself(jax, spring):
    from nbocl.plugins.jax import energy

    def stretch(x):
        spring.parameters["r0"] = 1.5
        return x

    busy = jax.jit(lambda x: x + 0 * jax.numpy.sin(jax.numpy.arange(2e6) * x[1, 0]).sum())
    score = jax.jit(lambda x: energy(spring, jax.pure_callback(stretch, x, x), None))
    assert score(busy(POSITIONS)) == pytest.approx(50)


def test_torch_goes_backward_with_the_parameters_of_the_forward_pass(spring):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    from nbocl.plugins.torch import energy

    positions, spring.parameters["r0"] = torch.tensor(POSITIONS, requires_grad=True), 0.3
    value = energy(spring, positions, None)
    spring.parameters["r0"] = 2
    spring.update([0], charges=1)
    value.backward()
    assert positions.grad[1, 0].item() == pytest.approx(100 * 0.2, rel=1e-5)


def test_submitted_calls_and_series_keep_their_parameters(spring):
    pending, lengths = spring.submit(POSITIONS), np.repeat([1.5, 2.5, 0.5], [3, 40, 35])

    def frames():
        for length in lengths:
            if length != spring.parameters["r0"]:
                spring.parameters["r0"] = length
            yield POSITIONS

    np.testing.assert_allclose(spring.compute_frames(frames()).energy, 50 * (0.5 - lengths) ** 2, atol=1e-4)
    assert pending.result().energy == pytest.approx(0, abs=1e-4)


def test_ase_knows_that_a_change_needs_a_new_calculation(spring):
    ase = pytest.importorskip("ase", reason="ASE is not installed")
    from nbocl.plugins.ase import KILOJOULE_PER_MOLE, Calculator

    atoms = ase.Atoms("C2", 10 * POSITIONS, calculator=Calculator(spring))
    assert atoms.get_potential_energy() == pytest.approx(0, abs=1e-6)
    assert not atoms.calc.calculation_required(atoms, ["energy"])
    spring.parameters["r0"] = 1.5
    assert atoms.calc.calculation_required(atoms, ["energy"])
    assert atoms.get_potential_energy() == pytest.approx(50 * KILOJOULE_PER_MOLE)
