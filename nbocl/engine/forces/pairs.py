"""The pairs within the cutoff, and the kernel that evaluates them together with the listed terms."""

from collections.abc import Iterable, Mapping, Sequence

from ...model import Indices
from ...opencl import Buffer, Defines, Launch, Program, cpu_threads
from ..box import Box
from ..constants import CLUSTER
from ..particle_parameters import ParticleParameters
from .potentials import mesh_dispersion, potential_defines, self_potential
from .term import ForceTerm, Listed, Locality


class Pairs(ForceTerm):
    """Lennard-Jones and short-range Coulomb interactions. It must be the first term, for the first slots."""

    energy_names = ("lj", "coulomb_short")

    def __init__(self, parameters: ParticleParameters) -> None:
        settings, expression = parameters.settings, parameters.particles._expression
        self.defines = {**parameters.defines, **potential_defines(settings)}
        if expression is not None:  # as the first term, it knows its parameters' places
            self.user_parameters = expression.parameters
        self._tail = parameters.tail
        self._self_terms = {"coulomb_short": (parameters.charges, self_potential(settings) / 2)}
        if parameters.roots is not None:
            self._self_terms["lj"] = parameters.roots, mesh_dispersion(settings, 0) / 2

    def assign(self, home: Indices, share: float) -> None:
        self.share = share
        self._squares = {name: sources.squares_of(home) for name, (sources, _) in self._self_terms.items()}

    def set_parameters(self, values: Mapping[str, float]) -> None:
        self._tail.set_parameters(values)  # here, since the impulse counts even without the tail's term

    def host_energies(self, volume: float) -> Mapping[str, float]:
        return {  # only a whole system has updates to follow
            name: factor * (sources.squares if self.share == 1 else self._squares[name])
            for name, (sources, factor) in self._self_terms.items()
        }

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
