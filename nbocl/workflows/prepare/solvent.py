"""The box around a solute, and its water and ions."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...io.cells import cell_vectors, least_skewed
from ...io.files import explained
from ...io.openmm.force_fields import ForceField
from ...model import InputError, as_floats, volume
from ..messages import say
from .residues import as_vectors, positions_of, waters

TETRAHEDRAL = np.degrees(np.arccos(-1 / 3))
ANGLES = {
    "dodecahedron": (60, 60, 90),
    "octahedron": (180 - TETRAHEDRAL, TETRAHEDRAL, 180 - TETRAHEDRAL),
    "cube": (90, 90, 90),
}
CHOICES = {
    "--shape": tuple(ANGLES),
    "--cation": ("Na+", "K+", "Li+", "Rb+", "Cs+"),
    "--anion": ("Cl-", "Br-", "F-", "I-"),
}
WATER_BOXES = {3: "tip3p", 4: "tip4pew", 5: "tip5p"}
"""For each number of sites, the water whose coordinates Modeller copies. The force field gives the model."""
WIDEST_BOX = 30.0
"""In nm. Such a box holds two million atoms, and costs Modeller many minutes and gigabytes."""
MOST_SALT = 2.0
"""In mol/L. Modeller keeps ions 0.5 nm apart, and finds no room for many more."""
SHRINKAGE = 0.95
"""A barostat may shorten the new box by this factor, since its water is not packed around the solute."""


@dataclass(frozen=True)
class Solvent:
    """The arguments of :func:`nbocl.prepare` that have these names."""

    padding: float
    salt: float
    shape: str
    cation: str
    anion: str

    @classmethod
    def checked(cls, padding: Any, salt: Any, *choices: Any) -> "Solvent":
        for (flag, known), value in zip(CHOICES.items(), choices, strict=True):
            if value not in known:
                raise InputError(f"{flag} is {value!r}; give one of {', '.join(known)}")
        if (padding := float(as_floats(padding, "--padding", (), "nm"))) <= 0:
            raise InputError(f"--padding is {padding:g}; give a distance above 0 in nm, or none for a vacuum")
        if not 0 <= (salt := float(as_floats(salt, "--salt", ()))) <= MOST_SALT:
            raise InputError(f"--salt is {salt:g}; give 0 to {MOST_SALT:g}, in mol/L")
        return cls(padding, salt, *choices)

    def add_to(self, modeller: Any, force_field: ForceField) -> None:
        """Give the solute a box, put it in the middle, and fill the rest."""
        from openmm import Vec3, unit

        sites, solute = _sites_of_water(force_field), modeller.topology.getNumResidues()
        positions = positions_of(modeller)
        centre = (positions.min(axis=0) + positions.max(axis=0)) / 2
        diameter = 2 * np.linalg.norm(positions - centre, axis=1).max()
        assert force_field.usual_settings.cutoff is not None
        width = max(diameter + 2 * self.padding, 2 * force_field.usual_settings.cutoff / SHRINKAGE)
        if width > WIDEST_BOX:
            raise InputError(
                f"a solute of {diameter:.1f} nm with a --padding of {self.padding:g} nm needs a box of "
                f"{width:.0f} nm, and {WIDEST_BOX:g} nm is the most; give the padding in nm, not in Å, or "
                "--remove distant molecules"
            )
        box = least_skewed(cell_vectors([width] * 3, ANGLES[self.shape]))
        modeller.positions = as_vectors(positions - centre + box.sum(axis=0) / 2)
        with explained(f"cannot add water and ions under {force_field}", "give a force field that has them"):
            if sites > 3 and waters(modeller.topology):
                modeller.addExtraParticles(force_field.openmm)
            modeller.addSolvent(
                force_field.openmm,
                WATER_BOXES[sites],
                boxVectors=tuple(Vec3(*row) for row in box.tolist()),
                positiveIon=self.cation,
                negativeIon=self.anion,
                ionicStrength=self.salt * unit.molar,
            )
        residues = list(modeller.topology.residues())[solute:]
        added = Counter(residue.name for residue in residues)
        for ion in {residue.name: residue for residue in residues if len(residue) == 1}.values():
            if force_field.openmm.getUnmatchedResidues(_lone_residue(ion.name, [next(ion.atoms()).name])):
                raise InputError(
                    f"{force_field} has no ion {ion.name}; give a water model that comes with its ions, such "
                    "as amber14/tip3p.xml or charmm36/water.xml"
                )
        say(f"Box:      a {self.shape} of {volume(box):.0f} nm³, with images {width:.2f} nm apart")
        say(f"Added:    {', '.join(f'{count} {name}' for name, count in added.items())}")


def _lone_residue(name: str, atoms: list[str]) -> Any:
    """Return a Topology of one residue, whose atoms are named by their elements and maybe a digit."""
    from openmm import app

    topology = app.Topology()
    residue = topology.addResidue(name, topology.addChain())
    for atom in atoms:
        topology.addAtom(atom, app.Element.getBySymbol(atom.rstrip("12")), residue)
    topology.createStandardBonds()
    return topology


def _sites_of_water(force_field: ForceField) -> int:
    """Return how many particles a water has under this force field."""
    from openmm import app

    topology = _lone_residue("HOH", ["O", "H1", "H2"])
    modeller = app.Modeller(topology, as_vectors(np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]])))
    try:
        modeller.addExtraParticles(force_field.openmm)
    except ValueError:
        raise InputError(
            f"{force_field} has no water; add a model that suits it, as in --forcefield amber14/tip3p.xml, "
            "or give --padding none for a vacuum"
        ) from None
    return modeller.topology.getNumAtoms()
