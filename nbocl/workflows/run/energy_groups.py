"""The columns that an mdp's ``energygrps`` adds to the log."""

from collections.abc import Sequence

import numpy as np

from ...calculators.nonbonded import Nonbonded
from ...dynamics.views import Trajectory
from ...io.loaded import Loaded
from ...model import Groups, InputError


class EnergyGroups:
    """The short-range energies within and between some groups, and with the ``rest`` of the atoms.

    Attributes:
        columns: For each pair of groups, as in ``coulomb_Protein-SOL`` and ``lj_Protein-SOL``.
    """

    def __init__(self, names: Sequence[str], loaded: Loaded) -> None:
        labels = np.full(len(loaded.system.masses), len(names))
        for number, atoms in enumerate(loaded.mdp_groups(names, "energygrps")):
            if (earlier := labels[atoms].min()) < number:
                raise InputError(
                    f"the energygrps {names[earlier]} and {names[number]} share atoms; leave one out"
                )
            labels[atoms] = number
        self._groups, every = Groups(labels), [*names, "rest"]
        self._pairs = np.triu_indices(len(self._groups))
        pairs = [f"{every[first]}-{every[second]}" for first, second in zip(*self._pairs, strict=True)]
        self.columns = [f"{term}_{pair}" for pair in pairs for term in ("coulomb", "lj")]

    def values(self, calculator: Nonbonded, replica: Trajectory) -> dict[str, float]:
        """Return the energies in kJ/mol, by column."""
        energies = calculator.compute(replica.positions(), replica.box, groups=self._groups).groups
        assert energies is not None
        table = np.column_stack([energies.coulomb[self._pairs], energies.lj[self._pairs]])
        return dict(zip(self.columns, table.ravel().tolist(), strict=True))
