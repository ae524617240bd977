"""An energy that PyTorch can differentiate. docs/plugins.md describes it."""

from typing import Any

from numpy.typing import ArrayLike

from ..calculators.nonbonded import Nonbonded
from ..model import InputError
from .gradients import check_box_derivative, checked_arguments, energy_and_gradients

try:
    import torch
except ModuleNotFoundError as error:
    advice = "this plugin needs PyTorch; run pip install 'nbocl[torch]'"
    raise ModuleNotFoundError(advice, name="torch") from error

__all__ = ["energy"]


def energy(
    calculator: Nonbonded,
    positions: torch.Tensor | ArrayLike,
    box: torch.Tensor | ArrayLike | None,
    charges: torch.Tensor | ArrayLike | None = None,
) -> torch.Tensor:
    """Return the energy in kJ/mol, as a tensor with first derivatives by positions, box and charges.

    The tensor is on the same device as the positions. It is float64, unless the positions have a narrower
    floating-point type.

    Args:
        calculator: A :class:`nbocl.Nonbonded` or :class:`nbocl.Potential`.
        positions: N × 3 positions, in nm.
        box: Three lengths or three row vectors in nm, or ``None``.
        charges: N charges in e, which apply to this call only. The default is the calculator's own charges.
    """
    tensors = checked_arguments(calculator, _as_tensor, positions, box, charges)
    wanted = [each is not None and each.requires_grad and torch.is_grad_enabled() for each in tensors]
    if wanted[1]:
        check_box_derivative(calculator, tuple(tensors[1].shape))
    return _Energy.apply(calculator, wanted, *tensors)


def _as_tensor(value: Any) -> Any:
    if not torch.is_tensor(value):
        return torch.tensor(value, dtype=torch.float64)
    return value if value.is_floating_point() else value.double()


class _Energy(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, calculator: Nonbonded, wanted: list[bool], *tensors: Any) -> torch.Tensor:
        arrays = [None if each is None else each.double().numpy(force=True) for each in tensors]
        value, gradients = energy_and_gradients(calculator, arrays, wanted)
        context.gradients = [
            tensor.new_tensor(gradient) if is_wanted else None
            for tensor, gradient, is_wanted in zip(tensors, gradients, wanted, strict=True)
        ]
        context.save_for_backward(*tensors)
        return tensors[0].new_tensor(value, dtype=torch.promote_types(tensors[0].dtype, torch.float32))

    @staticmethod
    def backward(context: Any, weight: torch.Tensor) -> tuple:
        gradients = (
            None if each is None else weight.to(each) * _Gradient.apply(each, *context.saved_tensors)
            for each in context.gradients
        )
        return None, None, *gradients


class _Gradient(torch.autograd.Function):
    """Ties a gradient to the arguments, so that a second derivative is an error and not silently zero."""

    @staticmethod
    def forward(context: Any, gradient: torch.Tensor, *arguments: Any) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, *weights: torch.Tensor) -> tuple:
        raise InputError(
            "nbocl's energy has no second derivatives; detach its gradient, or name other tensors in "
            "backward(inputs=...)"
        )
