"""What :func:`nbocl.free_energy` returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...model import Floats, InputError
from .mbar import HIGHEST
from .samples import Samples, Windows, varying

if TYPE_CHECKING:
    import pandas


class FreeEnergy:
    """A free energy, and the samples on which it rests: those that are left after the transient and thinning.

    Attributes:
        delta_g: The free energy from the first state to the last, in kJ/mol. With ``decouple`` in place of
            ``states`` it is the solvation free energy, which goes the other way.
        error: Its standard error, which allows for correlation between the samples.
        report: The contents of the ``.json`` file: each window's free energy, the overlap, the convergence,
            an umbrella run's profile, and the warnings.
    """

    def __init__(
        self, report: dict[str, Any], path: Windows, samples: Samples, used: slice, is_solvation: bool
    ) -> None:
        self.report, windows = report, report["windows"]
        self.delta_g: float = report["delta_g"] if is_solvation else windows["free_energy"][-1]
        self.error: float = windows["error"][-1]
        self._lambdas = {name: path[name] for name in varying(path)}
        self._times, self._reduced = samples.times[used], samples.reduced[used]
        self._derivatives = {name: values[used] for name, values in samples.derivatives.items()}

    @property
    def u_nk(self) -> "pandas.DataFrame":
        """Each sample's reduced energy in every state, less that in its own, for alchemlyb's MBAR and BAR.

        The index is the time and the parameters that differ between the states, each as ``NAME-lambda``. A
        column is named by its state's values of those.
        """
        states = list(zip(*self._lambdas.values(), strict=True))
        names = states if len(self._lambdas) > 1 else [value for (value,) in states]
        return self._frame(np.minimum(self._reduced, HIGHEST), names, self._lambdas)

    @property
    def dhdl(self) -> "pandas.DataFrame":
        """Each sample's derivative of the reduced energy by each of those parameters, for alchemlyb's TI.

        TI sorts the states by their λ. So for a parameter that falls along the path, λ is how far it has
        fallen, and the derivative is by that.
        """
        if not self._derivatives:
            raise InputError(
                "this run did not sample dH/dλ; start one with dhdl=True, and with states that differ only "
                "in named parameters"
            )
        lambdas, derivatives = {}, []
        for name, values in self._lambdas.items():
            rises, falls = (np.diff(values) > 0).any(), (np.diff(values) < 0).any()
            if rises and falls:
                raise InputError(
                    f"{name} rises and falls along the states, which alchemlyb's TI would put in another "
                    "order; use u_nk, or the columns dhdl_ of the .csv file"
                )
            lambdas[name] = [values[0] - each for each in values] if falls else values
            derivatives.append(-self._derivatives[name] if falls else self._derivatives[name])
        return self._frame(np.stack(derivatives, axis=-1), list(lambdas), lambdas)

    def _frame(self, values: Floats, columns: list[Any], lambdas: Windows) -> "pandas.DataFrame":
        """Return times × windows × columns of values as rows, window after window."""
        import pandas

        if len(set(zip(*lambdas.values(), strict=True))) < values.shape[1]:
            raise InputError("two of the states are the same, which alchemlyb cannot take; list each once")
        levels = [self._times.T.ravel(), *(np.repeat(each, len(values)) for each in lambdas.values())]
        index = pandas.MultiIndex.from_arrays(levels, names=["time", *(f"{n}-lambda" for n in lambdas)])
        rows = values.swapaxes(0, 1).reshape(-1, len(columns))
        frame = pandas.DataFrame(rows, index, pandas.Index(columns, tupleize_cols=False))
        frame.attrs = {"temperature": self.report["temperature"], "energy_unit": "kT"}
        return frame

    def __repr__(self) -> str:
        return f"<FreeEnergy: {self.delta_g:.2f} ± {self.error:.2f} kJ/mol>"
