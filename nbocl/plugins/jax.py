"""An energy that JAX can differentiate and compile. docs/plugins.md describes it."""

import traceback
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..calculators.nonbonded import Nonbonded
from ..model import InputError
from .gradients import check_box_derivative, checked_arguments, energy_and_gradients

try:
    import jax
    import jax.numpy as jnp
    from jax.custom_derivatives import SymbolicZero
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("this plugin needs JAX; run pip install 'nbocl[jax]'", name="jax") from error

__all__ = ["energy"]

CALLBACK_MODULES = ("jax._src.callback", "jax._src.debugging")
"""Those through which a compiled function calls back into Python."""


def energy(
    calculator: Nonbonded,
    positions: jax.Array | ArrayLike,
    box: jax.Array | ArrayLike | None,
    charges: jax.Array | ArrayLike | None = None,
) -> jax.Array:
    """Return the energy in kJ/mol, which JAX can differentiate once by positions, box and charges.

    The function works under ``jit``, ``grad``, ``jvp`` and ``vmap``. The energy is float32 unless JAX's
    64-bit mode is on.

    Args:
        calculator: A :class:`nbocl.Nonbonded` or :class:`nbocl.Potential`.
        positions: N × 3 positions, in nm.
        box: Three lengths or three row vectors in nm, or ``None``.
        charges: N charges in e, which apply to this call only. The default is the calculator's own charges.
    """
    # These are copies, since the caller may change a numpy array before JAX gets to it.
    arrays = checked_arguments(calculator, partial(jnp.array, dtype=float), positions, box, charges)
    calculator._await_deferred_calls = _await_results
    return _energy(calculator, *arrays)


def _await_results() -> None:
    """Wait for all that JAX has been asked to compute, before a calculator is changed or closed.

    A compiled function returns at once and runs no Python of ours, so nothing tells us of its call. But if
    its result can still matter, then that result or one that depends on it is a live array.
    """
    if any(frame.f_globals.get("__name__") in CALLBACK_MODULES for frame, _ in traceback.walk_stack(None)):
        return  # a callback would wait for its own result
    if isinstance(jnp.add(0, 0), jax.core.Tracer):
        raise InputError(
            "a calculator cannot be changed or closed inside a function that JAX compiles, since that would "
            "happen once, and before all the function's energies; do it between calls of the function"
        )
    for platform in {jax.default_backend(), "cpu"}:
        for array in jax.live_arrays(platform):
            with suppress(RuntimeError):  # a failure is raised to whoever uses that result
                array.block_until_ready()


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _energy(calculator: Nonbonded, *arrays: Any) -> jax.Array:
    return _on_host(calculator, (False, False, False), *arrays)[0]


@partial(_energy.defjvp, symbolic_zeros=True)
def _energy_change(calculator: Nonbonded, arrays: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # Only what is differentiated is computed: the box costs a virial, and the charges a second pass.
    wanted = tuple(each is not None and not isinstance(each, SymbolicZero) for each in tangents)
    if wanted[1]:
        check_box_derivative(calculator, arrays[1].shape)
    value, *gradients = _on_host(calculator, wanted, *arrays)
    return value, sum(map(jnp.vdot, gradients, _chosen(tangents, wanted)), jnp.zeros_like(value))


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _on_host(calculator: Nonbonded, wanted: tuple[bool, ...], *arrays: Any) -> list[jax.Array]:
    """Return the energy and the wanted gradients."""
    dtype = arrays[0].dtype

    def evaluate(*values: Any) -> list[np.ndarray]:
        value, gradients = energy_and_gradients(calculator, values, wanted)
        return [np.asarray(each, dtype) for each in (value, *_chosen(gradients, wanted))]

    shapes = [(), *(each.shape for each in _chosen(arrays, wanted))]
    results = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes]
    return jax.pure_callback(evaluate, results, *arrays, vmap_method="sequential")


@_on_host.defjvp
def _refuse_second_derivatives(*_: Any) -> Any:
    raise InputError("nbocl's energy has no second derivatives; put its gradient in jax.lax.stop_gradient")


def _chosen(values: Any, wanted: tuple[bool, ...]) -> list:
    return [value for value, is_wanted in zip(values, wanted, strict=True) if is_wanted]
