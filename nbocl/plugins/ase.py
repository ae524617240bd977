"""A calculator for the Atomic Simulation Environment. docs/plugins.md describes it."""

from collections.abc import Sequence
from typing import Any

from ..calculators.nonbonded import Nonbonded
from ..calculators.potential import Potential
from ..model import InputError, Particles, Result, Settings, uses_mesh
from ..opencl import Choice
from .supercell import Supercell

try:
    from ase import units
    from ase.calculators.calculator import BaseCalculator
    from ase.stress import full_3x3_to_voigt_6_stress
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("this plugin needs ASE; run pip install 'nbocl[ase]'", name="ase") from error

__all__ = ["Calculator"]

KILOJOULE_PER_MOLE = units.kJ / units.mol  # in eV


class Calculator(BaseCalculator):
    """An ASE calculator for the energy, forces, stress and per-atom energies, in eV and Å.

    The atoms may have a periodic cell of any size, or no cell.

    Args:
        particles: The :class:`nbocl.Particles`, in nbocl's units and in the order of ASE's atoms. ASE's own
            charges and elements are not read. To compute the whole force field, pass a
            :class:`nbocl.Potential` instead, and omit ``settings`` and ``device``. The cell must then span at
            least twice the cutoff, and there are no per-atom energies.
        settings: The nonbonded method, in nbocl's units. The default is ``Settings()``.
        device: The OpenCL device, as for :class:`nbocl.Nonbonded`.
    """

    implemented_properties = ["energy", "free_energy", "energies", "forces", "stress"]  # noqa: RUF012
    results: dict[str, Any]
    _computed_with: tuple

    def __init__(
        self, particles: Particles | Potential, settings: Settings | None = None, device: Choice = None
    ) -> None:
        super().__init__()
        self._calculator: Nonbonded
        self._supercell, self._computed_with = None, ()
        if isinstance(particles, Potential):
            if settings is not None or device is not None:
                raise InputError("a Potential has its own settings and device; leave those out here")
            self._calculator = particles
            self.implemented_properties = [name for name in self.implemented_properties if name != "energies"]
        else:
            self._calculator = Nonbonded(particles, settings, device)  # which checks the arguments
            self._supercell = Supercell(particles, self._calculator.settings, device)

    def get_property(self, name: str, atoms: Any = None, allow_calculation: bool = True) -> Any:
        """Return a property as ASE does, but discard cached results if a Potential's parameters changed."""
        if self._computed_with != self._parameters_now():
            self.results = {}
        return super().get_property(name, atoms, allow_calculation)

    def check_state(self, atoms: Any, tol: float = 1e-15) -> list[str]:
        """Return ASE's list of changes since the last calculation, with ``"parameters"`` if those changed."""
        changes = super().check_state(atoms, tol)
        return changes if self._computed_with == self._parameters_now() else [*changes, "parameters"]

    def todict(self) -> dict[str, Any]:
        """Return an empty dict, since the calculator has no parameters for ASE to store with the results."""
        return {}

    def calculate(
        self, atoms: Any, properties: Sequence[str] = (), system_changes: Sequence[str] = ()
    ) -> None:
        """Fill ``results``. ASE calls this method. Atoms without a periodic cell have no stress."""
        self.atoms = atoms.copy()  # ASE checks its cache against this, and does not always set it
        self.results, self._computed_with = {}, self._parameters_now()
        result = self._compute(atoms, "energies" in properties and self._supercell is not None)
        energy = result.energy * KILOJOULE_PER_MOLE
        forces = result.forces * (KILOJOULE_PER_MOLE / units.nm)
        self.results.update(energy=energy, free_energy=energy, forces=forces)
        if result.atom_energies is not None:
            self.results["energies"] = result.atom_energies * KILOJOULE_PER_MOLE
        if result.virial is not None:  # ASE's stress is dU/d(strain) / V, so tension is positive
            stress = -result.virial * (KILOJOULE_PER_MOLE / atoms.get_volume())
            self.results["stress"] = full_3x3_to_voigt_6_stress(stress)

    def _get_name(self) -> str:
        return "nbocl"

    def _parameters_now(self) -> tuple:
        named = self._calculator.parameters if isinstance(self._calculator, Potential) else {}
        return self._calculator.particles, *named.values()

    def _compute(self, atoms: Any, per_atom: bool) -> Result:
        settings, expected = self._calculator.settings, len(self._calculator.particles)
        if len(atoms) != expected:
            raise InputError(
                f"there are {len(atoms)} atoms but parameters for {expected}; "
                "make a calculator with Particles for these atoms"
            )
        positions, flags = atoms.positions / units.nm, atoms.pbc.tolist()
        if all(flags):
            if settings.cutoff is None:
                raise InputError("the atoms are periodic but cutoff is None; give a cutoff, or set pbc=False")
            box = atoms.cell.array / units.nm
            if self._supercell is None:
                return self._calculator.compute(positions, box, virial=True)
            return self._supercell.compute(positions, box, per_atom)
        if any(flags):
            raise InputError(
                f"pbc is {flags}, but nbocl is periodic in all three directions or in none; "
                "for a slab or a wire, add vacuum and set pbc=True"
            )
        if uses_mesh(settings):
            raise InputError("pbc is False but PME needs a periodic cell; set pbc=True, or use cutoff=None")
        return self._calculator.compute(positions, per_atom=per_atom)
