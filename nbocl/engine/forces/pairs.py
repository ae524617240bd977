"""The pairs within the cutoff, and the kernel that evaluates them together with the listed terms."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...model import Indices
from ...opencl import Buffer, Defines, Launch, Program, cpu_threads
from ..box import Box
from ..constants import CLUSTER
from ..particle_parameters import ParticleParameters
from .potentials import potential_defines, self_potential
from .term import ForceTerm, Listed, Locality


class Pairs(ForceTerm):
    """Lennard-Jones and short-range Coulomb interactions. It must be the first term, for the first slots."""

    energy_names = ("lj", "coulomb_short")

    def __init__(self, parameters: ParticleParameters) -> None:
        self._parameters, self._self_potential = parameters, self_potential(parameters.settings)
        self.defines = {**parameters.defines, **potential_defines(parameters.settings)}

    def assign(self, home: Indices, share: float) -> None:
        # The charges as rounded for the device, since the self energy cancels most of the excluded pairs'.
        self.share, self._squares = share, float(np.square(self._parameters.charges[home], dtype=float).sum())

    def host_energies(self, volume: float) -> Mapping[str, float]:
        squares = self._parameters.charge_squares if self.share == 1 else self._squares  # it follows updates
        return {"coulomb_short": self._self_potential / 2 * squares}

    def launches(self, locality: Locality, box: Box, with_sums: bool) -> Sequence[Launch]:
        listed = locality.listed.values()
        program = pair_program(locality, "forces/pairs.cl", {"WITH_SUMS": with_sums}, 80, **_snippets(listed))
        i, teams = locality.i, pair_teams(locality)
        arguments: dict[str, object] = {"geometry": i.geometry, "table": i.table, "i": i, "j": locality.j}
        arguments |= {"i_forces": locality.i_forces, "j_forces": locality.j_forces}
        for each in listed:
            own = {"size": each.size if with_sums else each.size_for_forces, **each.arguments}
            arguments |= {f"{each.function}_{name}": value for name, value in own.items()}
        return [Launch(program, "pair_forces", teams, locality, locality.pair_list, **arguments)]


def pair_program(locality: Locality, file: str, outputs: Defines, registers: int, **snippets: str) -> Program:
    """Return a program that includes the pair loop, with any of WITH_SUMS, BY_ATOM and BY_GROUP set."""
    modes: Defines = {"WITH_SUMS": 0, "BY_ATOM": 0, "BY_GROUP": 0, "IDLE_TEAMS": "KERNELS_CPU", **outputs}
    return Program(locality.workspace, file, {**locality.defines, **modes}, registers, **snippets)


def pair_teams(locality: Locality) -> int:
    """Return how many teams go through a list: one for each cluster, or an idle one and a CPU's threads."""
    device = locality.workspace.device
    return 1 + cpu_threads(device) if device.kernels == "cpu" else locality.i.slots // CLUSTER


def _snippets(listed: Iterable[Listed]) -> dict[str, str]:
    headers = arguments = calls = ""
    for source, function, own, *_ in listed:
        headers, arguments, passed = f"{headers}{source}\n", f"{arguments}, int {function}_size", ""
        for name, value in own.items():
            kind = f"global const {value.type.name} *restrict" if isinstance(value, Buffer) else "int"
            arguments, passed = f"{arguments}, {kind} {function}_{name}", f"{passed}, {function}_{name}"
        calls += f"RUN_LISTED({function}_size, {function}(&data, n, partial{passed}))\n"
    return {"listed_headers": headers, "listed_arguments": arguments, "listed_calls": calls}
