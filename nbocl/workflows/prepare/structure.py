"""One file of a structure, while it is being repaired."""

import io
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ...io.coordinates import read_coordinates
from ...io.files import Kind, kind_of, read_text, reading
from ...io.input_files import STRUCTURES
from ...io.pdb import ATOM_RECORDS, openmm_topology, read_structure
from ...model import Floats, InputError, volume
from ..messages import counted, say
from .residues import Place, as_vectors, listed, neighbours_of, place_of, positions_of, waters

STATED_PROTONATION = {
    **{name: ("HIS", name) for name in ("HID", "HIE", "HIP")},
    **{"HSD": ("HIS", "HID"), "HSE": ("HIS", "HIE"), "HSP": ("HIS", "HIP")},
    **{"ASH": ("ASP", "ASH"), "GLH": ("GLU", "GLH"), "LYN": ("LYS", "LYN"), "CYM": ("CYS", "CYX")},
}
"""For each name by which a file chooses a residue's hydrogens: the standard name, and Modeller's variant."""
WATER_VOLUME = 0.03  # nm³
ION_CONTACT = 0.3  # nm; an ion that is closer to the solute is bound to it
COMPLETED_BY_MODELLER = ("HOH", "NH2", "FOR", "AIB", "ORN", "PCA")
"""Modeller knows the hydrogens of these residues, for which PDBFixer has no template."""


def _with_standard_names(lines: list[str]) -> Any:
    """Return the Topology of a PDB file. OpenMM gives bonds only to residues whose names it knows."""
    model = read_structure(lines)
    for index, line in enumerate(model.records):
        if (name := line[17:21].strip()) in STATED_PROTONATION:
            model.records[index] = line[:17] + STATED_PROTONATION[name][0] + line[20:]
    return openmm_topology(model, [line for line in lines if line.startswith("CONECT")])


class Structure:
    """Reads a file as nbocl reads any other, and gives it to PDBFixer.

    Attributes:
        fixer: Holds the present ``topology`` and ``positions``, and the file's sequences.
        variants: The protonation that the names of the file's residues ask for.
    """

    def __init__(self, path: Path, platform: Any) -> None:
        from pdbfixer import PDBFixer

        kind = None
        with suppress(InputError):  # whose message would list formats that are of no use here
            kind = kind_of(path)
        if kind is None or kind not in STRUCTURES:
            raise InputError(
                f"{path} is no PDB or mmCIF file; give one. For a ligand, see docs/how-to/ligands.md"
            )
        coordinates, text = read_coordinates(path, kind), read_text(path)
        lines = text.splitlines(keepends=True)
        records = [line for line in lines if line.startswith(ATOM_RECORDS)]
        with reading(path, kind):
            if kind is Kind.MMCIF:
                fixer = PDBFixer(pdbxfile=io.StringIO(text), platform=platform)
            else:  # PDBFixer needs only the sequences and one atom, since nbocl's reader knows more dialects
                header = [line for line in lines if line.startswith(("SEQRES", "MODRES"))]
                fixer = PDBFixer(pdbfile=io.StringIO("".join([*header, records[0]])), platform=platform)
            fixer.topology = coordinates.topology if kind is Kind.MMCIF else _with_standard_names(lines)
        fixer.positions = as_vectors(coordinates.positions)
        self.path, self.fixer, self._box = path, fixer, coordinates.box
        say(f"Read:     {counted(len(coordinates.positions), 'atom')} of {path}")
        if unread := len(records) - len(coordinates.positions):
            say(f"Removed:  {counted(unread, 'atom')} of later models or of alternate locations")

        names = coordinates.numbering and coordinates.numbering.names
        self.variants: dict[Place, str] = {}
        for residue in fixer.topology.residues():
            if names and (name := names[next(residue.atoms()).index][0]) in STATED_PROTONATION:
                self.variants[place_of(residue)] = STATED_PROTONATION[name][1]
                for atom in residue.atoms() if name == "LYN" else ():  # Amber drops HZ1, and Modeller HZ3
                    atom.name = atom.name.replace("HZ3", "HZ1")
        self._was_solvated = self._fills_box()
        # A file may list the bonds of a metal to its ligands, but a force field takes it for a free ion.
        ions = {each for each in fixer.topology.residues() if self.is_ion(each)}
        self.delete([bond for bond in fixer.topology.bonds() if {atom.residue for atom in bond} & ions])

    def can_complete(self, residue: Any) -> bool:
        """Say whether PDBFixer and Modeller know which atoms a residue should have."""
        return residue.name in self.fixer.templates or residue.name in COMPLETED_BY_MODELLER

    def heavy_atoms(self) -> tuple[list[Any], Floats]:
        """Return the atoms that are heavier than hydrogen, and their positions in nm."""
        atoms = [
            atom for atom in self.fixer.topology.atoms() if atom.element and atom.element.atomic_number > 1
        ]
        return atoms, positions_of(self.fixer)[[atom.index for atom in atoms]]

    def is_ion(self, residue: Any) -> bool:
        return len(residue) == 1 and not self.can_complete(residue)

    def leave_old_solvent(self) -> None:
        """Refuse a box that is still full of water. Once that has been removed, its ions go too.

        Either would be taken for part of the solute, and get a far larger box around it.
        """
        if self._fills_box():
            raise InputError(
                f"{self.path} is in water already; give --remove water to solvate it anew, or run it as it "
                "is, with nbocl run and the same force field"
            )
        if self._was_solvated:
            atoms, positions = self.heavy_atoms()
            is_ion = np.array([self.is_ion(atom.residue) for atom in atoms], bool)
            is_free = is_ion & (KDTree(positions[~is_ion]).query(positions)[0] > ION_CONTACT)
            if free := [atoms[index].residue for index in np.flatnonzero(is_free)]:
                say(f"Removed:  {listed(free)}, as ions of the old solvent")
                self.delete(free)

    def _fills_box(self) -> bool:
        return (
            self._box is not None and len(waters(self.fixer.topology)) * WATER_VOLUME > volume(self._box) / 2
        )

    def delete(self, members: Collection[Any]) -> None:
        """Take out these atoms, residues or bonds."""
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
            if not ((pair := neighbours_of(bond)) and pair[1] in firsts):
                new.addBond(*map(atoms.get, bond))
        self.fixer.topology = new
