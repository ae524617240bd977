"""One file of a structure, while it is being repaired."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ...io.coordinates import read_coordinates
from ...io.files import Kind, kind_of, read_text, reading
from ...io.input_files import STRUCTURES
from ...io.pdb import ATOM_RECORDS
from ...model import InputError, volume
from ..messages import counted, say
from .residues import Place, place_of, waters

STATED_PROTONATION = {
    **{name: ("HIS", name) for name in ("HID", "HIE", "HIP")},
    **{"HSD": ("HIS", "HID"), "HSE": ("HIS", "HIE"), "HSP": ("HIS", "HIP")},
    **{"ASH": ("ASP", "ASH"), "GLH": ("GLU", "GLH"), "LYN": ("LYS", "LYN"), "CYM": ("CYS", "CYX")},
}
"""For each name by which a file chooses a residue's hydrogens: the standard name, and Modeller's variant."""
WATER_VOLUME = 0.03  # nm³
COMPLETED_BY_MODELLER = ("HOH", "NH2", "FOR", "AIB", "ORN", "PCA")
"""Modeller knows the hydrogens of these residues, for which PDBFixer has no template."""


class Structure:
    """Reads a file as nbocl reads any other, and gives it to PDBFixer.

    Attributes:
        fixer: Holds the present ``topology`` and ``positions``, and the file's sequences.
        variants: The protonation that the names of the file's residues ask for.
    """

    def __init__(self, path: Path, platform: Any) -> None:
        from openmm import Vec3, unit
        from pdbfixer import PDBFixer

        if (kind := kind_of(path)) not in STRUCTURES:
            raise InputError(f"{path} is {kind}; give a PDB or mmCIF file")
        coordinates, text = read_coordinates(path, kind), read_text(path)
        lines = text.splitlines(keepends=True)
        records = [line for line in lines if line.startswith(ATOM_RECORDS)]
        with reading(path, kind):
            if kind is Kind.MMCIF:
                fixer = PDBFixer(pdbxfile=io.StringIO(text), platform=platform)
            else:  # PDBFixer needs only the sequences and one atom, since nbocl's reader knows more dialects
                header = [line for line in lines if line.startswith(("SEQRES", "MODRES"))]
                fixer = PDBFixer(pdbfile=io.StringIO("".join([*header, records[0]])), platform=platform)
        fixer.topology = coordinates.topology
        fixer.positions = [Vec3(*row) for row in coordinates.positions.tolist()] * unit.nanometer
        self.path, self.fixer, self._box = path, fixer, coordinates.box
        say(f"Read:     {counted(len(coordinates.positions), 'atom')} of {path}")
        if unread := len(records) - len(coordinates.positions):
            say(f"Removed:  {counted(unread, 'atom')} of later models or of alternate locations")

        names = coordinates.numbering and coordinates.numbering.names
        self.variants: dict[Place, str] = {}
        for residue in fixer.topology.residues():
            name = names[next(residue.atoms()).index][0] if names else residue.name
            if name in STATED_PROTONATION:
                residue.name, variant = STATED_PROTONATION[name]
                self.variants[place_of(residue)] = variant
        # A file may list the bonds of a metal to its ligands, but a force field takes it for a free ion.
        ions = {each for each in fixer.topology.residues() if len(each) == 1 and not self.can_complete(each)}
        self.delete([bond for bond in fixer.topology.bonds() if {atom.residue for atom in bond} & ions])

    def can_complete(self, residue: Any) -> bool:
        """Say whether PDBFixer and Modeller know which atoms a residue should have."""
        return residue.name in self.fixer.templates or residue.name in COMPLETED_BY_MODELLER

    def refuse_solvated(self) -> None:
        """Stop at a box that is full of water already, which would be taken for one large solute."""
        count = len(waters(self.fixer.topology))
        if self._box is not None and count * WATER_VOLUME > volume(self._box) / 2:
            raise InputError(
                f"{self.path} is in water already, with {count} molecules; give --remove water to solvate it "
                "anew, or run it as it is, with nbocl run and the same force field"
            )

    def delete(self, members: Collection[Any]) -> None:
        """Take out these atoms or bonds."""
        from openmm import app

        rest = app.Modeller(self.fixer.topology, self.fixer.positions)
        rest.delete(members)
        self.fixer.topology, self.fixer.positions = rest.topology, rest.positions

    def start_chains(self, firsts: Collection[Any]) -> None:
        """Make each of these residues the first of a chain, without its bond to the residue before it."""
        old, new = self.fixer.topology, type(self.fixer.topology)()
        atoms: dict[Any, Any] = {}
        for residue in old.residues():
            if residue in firsts or residue is next(residue.chain.residues()):
                chain = new.addChain(residue.chain.id)
            copy = new.addResidue(residue.name, chain, residue.id, residue.insertionCode)
            atoms |= {atom: new.addAtom(atom.name, atom.element, copy) for atom in residue.atoms()}
        for bond in old.bonds():
            earlier, later = sorted((atom.residue for atom in bond), key=lambda residue: residue.index)
            if not (later in firsts and later.index == earlier.index + 1):
                new.addBond(*map(atoms.get, bond))
        self.fixer.topology = new
