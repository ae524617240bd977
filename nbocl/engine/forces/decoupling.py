"""A decoupled solute's interactions, for ``kernels/forces/solute.h``. docs/decoupling.md defines them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from ...model import Floats, System, coulomb_constant
from ...model.arrays import are_among
from ...model.decoupling import COUPLED, DEFAULT_SIGMA, check_state
from ...model.molecules import Molecules
from ...opencl import struct
from ..box import Box
from ..particle_parameters import ParticleParameters
from ..pme.pme import Pme, background_energy
from .decoupling_states import solute_launch, solute_states
from .potentials import self_potential
from .term import ForceTerm, Listed, Locality, StateEnergies

SOLUTE_ATOM = struct("SoluteAtom", 16, lj="float2", charge="float", atom="int")  # as in AtomParameters
SOLUTE_PAIR = struct(
    "SolutePair",
    i="int",  # counted within the solute
    j="int",
    in_one_molecule="int",  # and so in images that are known; otherwise the nearest counts as inside
)
SOLUTE_PARTS = 4  # a GPU's pair kernel has four lanes for each slot, so each lane gets one block


class Decoupling(ForceTerm):
    """All pairs with an atom of the solute, and what its scaled charges change in the host's energies.

    The mesh and the exclusions need no change, since they find the scaled charges in ``xq``.
    """

    named_parameters = COUPLED
    defines = {"DECOUPLING": 1, "SOLUTE_PARTS": SOLUTE_PARTS, "DEFAULT_SIGMA_6": DEFAULT_SIGMA**6}  # noqa: RUF012

    def __init__(self, system: System, parameters: ParticleParameters, pme: Pme | None) -> None:
        solute, settings, charges = system._solute, parameters.settings, parameters.charges
        assert solute is not None
        parameters.decouple(solute)
        self._meshes, self._coupling = None if pme is None else pme.meshes, 1.0
        self._atoms = np.zeros(len(solute), SOLUTE_ATOM.dtype)
        self._atoms["atom"] = solute
        for name in ("lj", "charge"):
            self._atoms[name] = parameters.atoms[name][solute]

        i, j = np.triu_indices(len(solute), 1)
        molecules = Molecules(system).bonded_labels()[solute]
        pairs = np.zeros(len(i), SOLUTE_PAIR.dtype)
        pairs["i"], pairs["j"], pairs["in_one_molecule"] = i, j, molecules[i] == molecules[j]
        is_excluded = are_among(np.column_stack([solute[i], solute[j]]), system.particles.exclusions)
        self._pairs = np.concatenate([pairs[~is_excluded], pairs[is_excluded]])
        self._interacting = int(np.count_nonzero(~is_excluded))

        self._self_energy = self_potential(settings) / 2 * charges.squares_of(solute)
        self._background = coulomb_constant(settings) * background_energy(settings)
        self._total_charge, self._solute_charge = charges.total, float(charges.exact[solute].sum())
        self._arguments: dict[str, Any] = {}

    def check_parameters(self, values: Mapping[str, float]) -> None:
        check_state(values)

    def set_parameters(self, values: Mapping[str, float]) -> None:
        self._coupling = 1 - values["coulomb_off"]
        self.charge_removed = values["coulomb_off"] * self._solute_charge

    def listed(self, locality: Locality) -> Listed:
        shared, device = locality.workspace.shared, locality.workspace.device
        if not self._arguments:
            solute, pairs = shared(SOLUTE_ATOM, self._atoms), shared(SOLUTE_PAIR, self._pairs)
            self._arguments = {"solute": solute, "solute_atoms": len(self._atoms), "pairs": pairs}
        own = {"named_parameters": locality.named_parameters, **self._arguments}
        own["coulomb_off"] = locality.numbers.parameters["coulomb_off"]
        self._scaling = solute_launch("scale_solute", locality, own)
        size = SOLUTE_PARTS * -(-locality.i.slots // device.backend.pair_width) + self._interacting
        return Listed('#include "forces/solute.h"', "solute_item", self._arguments, size, size)

    def follow_parameters(self, locality: Locality, queue: cl.CommandQueue) -> None:
        self._scaling(queue).wait()

    def at_states(
        self, locality: Locality, box: Box, states: Floats, queue: cl.CommandQueue
    ) -> StateEnergies:
        mesh = None if self._meshes is None else self._meshes.for_grid(box.pme_grid)
        arguments = self._arguments | {"pair_count": len(self._pairs), "interacting": self._interacting}
        return solute_states(locality, mesh, arguments, states, queue)

    def host_energies(self, volume: float) -> Mapping[str, float]:
        self_energy = (self._coupling**2 - 1) * self._self_energy
        return {"coulomb_short": self_energy, "coulomb_reciprocal": self.host_virial(volume)}

    def host_virial(self, volume: float) -> float:
        charge = self._total_charge - self.charge_removed
        return self._background * (charge**2 - self._total_charge**2) / volume
