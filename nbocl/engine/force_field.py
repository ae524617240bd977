"""The list of force terms, and the names of their energies and parameters."""

from collections.abc import Callable

import numpy as np

from ..model import TERMS, Floats, System
from .constants import DEFINES
from .energies import energy_slots, tensor_of
from .forces.bonded import BondedTerm
from .forces.dispersion_correction import DispersionCorrection
from .forces.exclusions import Exclusions, IsRigid
from .forces.pairs import Pairs
from .forces.term import ForceTerm
from .particle_parameters import ParticleParameters
from .pme.pme import Pme

SYSTEM_TERMS: list[Callable[[System], ForceTerm]] = [BondedTerm]
"""What makes each of a system's terms beyond the nonbonded ones. A new force term is registered here."""


class ForceField:
    """The terms that one pipeline evaluates. Those of a ``system`` need all atoms at home, in order."""

    def __init__(
        self,
        parameters: ParticleParameters,
        pme: Pme | None,
        system: System | None = None,
        is_rigid: IsRigid | None = None,
        with_tail: bool = True,
    ) -> None:
        self.parameters, self.settings, self.pme = parameters, parameters.settings, pme
        self.exclusions = Exclusions(parameters.particles, parameters.settings, is_rigid)
        # The listed terms run in this order, so the slow ones come before the exclusions.
        others = [] if system is None else [make(system) for make in SYSTEM_TERMS]
        self.terms = terms = [Pairs(parameters), *others, self.exclusions]
        terms += filter(None, [pme, DispersionCorrection(parameters.tail) if with_tail else None])
        self._slots = energy_slots(name for term in terms if not term.on_mesh for name in term.energy_names)
        self._mesh_slots = energy_slots(name for term in terms if term.on_mesh for name in term.energy_names)
        self.sum_count = -(-(6 + len(self._slots)) // 8) * 8  # the slots in use, in whole eights
        self.named_parameters = dict(item for term in terms for item in term.named_parameters.items())
        self.defines = {
            **DEFINES,
            **{name: value for term in terms for name, value in term.defines.items()},
            **{f"SUM_{name.upper()}": slot for name, slot in (self._slots | self._mesh_slots).items()},
            **{f"PARAMETER_{name.upper()}": index for index, name in enumerate(self.named_parameters)},
            "SUM_COUNT": self.sum_count,
        }

    def energies(self, sums: Floats, mesh_sums: Floats, volume: float) -> dict[str, float]:
        """Return the energies by name, in kJ/mol, from what the device has summed and what the host adds."""
        energies = dict.fromkeys(TERMS, 0.0)
        for slots, values in ((self._slots, sums), (self._mesh_slots, mesh_sums)):
            energies.update(zip(slots, values[6 : 6 + len(slots)].tolist(), strict=True))
        for term in self.terms:
            for name, energy in term.host_energies(volume).items():
                energies[name] = energies.get(name, 0.0) + energy
        return energies

    def host_virial(self, volume: float) -> float:
        """Return the part of each diagonal element of the virial, in kJ/mol, that no force holds."""
        return sum([term.host_virial(volume) for term in self.terms])

    def virial(self, sums: Floats, mesh_sums: Floats, volume: float) -> Floats:
        """Return the 3 × 3 virial in kJ/mol."""
        elements = np.add(sums[:6], mesh_sums[:6])
        elements[:3] += self.host_virial(volume)
        return tensor_of(elements)
