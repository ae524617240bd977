"""The atoms that a structure lacks: loops, the ends of side chains, and hydrogens."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from ...io.files import explained
from ...model import InputError
from ..messages import counted, note, say
from .residues import count_hydrogens, label, listed, neighbours_of, place_of, positions_of, waters
from .structure import Structure

LONGEST_BOND = 0.3  # nm
LONGEST_LOOP = 20
"""In residues. PDBFixer needs many minutes for a longer one, whose shape would mean nothing."""
USUAL_VARIANTS = (None, "ASP", "GLU", "LYS", "CYS")


def completed(structures: list[Structure], cut_gaps: bool, ph: float, seed: int) -> Any:
    """Return an OpenMM Modeller of all the structures' molecules, with all their atoms."""
    from openmm import app

    whole, stated = app.Modeller(app.Topology(), []), []
    for each in structures:
        with explained(f"cannot repair {each.path}", "correct that in the file, or --remove it"):
            _end_chains(each)
            _choose_loops(each, cut_gaps)
            _build_heavy_atoms(each.fixer, seed)
        whole.add(each.fixer.topology, each.fixer.positions)
        stated += [each.variants.get(place_of(residue)) for residue in each.fixer.topology.residues()]
    with explained("cannot add the hydrogens", "correct that in the file, or --remove it"):
        _add_hydrogens(whole, stated, ph, structures[0].fixer.platform)
    if kept := waters(whole.topology):
        say(f"Kept:     {counted(len(kept), 'water')} of the structure")
    return whole


def _gaps(structure: Structure) -> dict[Any, str]:
    """Describe each gap in a chain, by the residue after it. OpenMM puts a bond across it, however wide."""
    positions, gaps = positions_of(structure.fixer), {}
    for bond in structure.fixer.topology.bonds():
        if pair := neighbours_of(bond):
            length = np.linalg.norm(positions[bond[0].index] - positions[bond[1].index])
            if length > LONGEST_BOND:
                gaps[pair[1]] = f"a gap of {length:.2f} nm between {label(pair[0])} and {label(pair[1])}"
    return gaps


def _end_chains(structure: Structure) -> None:
    """End a chain before the water, ions and ligands that follow it without a TER record."""
    topology = structure.fixer.topology
    links = [bond for bond in topology.bonds() if bond[0].residue is not bond[1].residue]
    polymer = {atom.residue for bond in links for atom in bond}
    polymer |= {residue for residue in topology.residues() if residue.name in structure.fixer.templates}
    pairs = [pair for chain in topology.chains() for pair in pairwise(chain.residues())]
    structure.start_chains({after for before, after in pairs if (before in polymer) != (after in polymer)})


def _choose_loops(structure: Structure, cut_gaps: bool) -> None:
    """Have PDBFixer build what the sequence says is missing within a chain, or else cut the chain there.

    No gap may stay, since the minimiser would close it by tearing the structure.
    """
    fixer, gaps = structure.fixer, _gaps(structure)
    fixer.findMissingResidues()
    chains = [list(chain.residues()) for chain in fixer.topology.chains()]
    for (chain, place), names in list(fixer.missingResidues.items()):
        residues, count = chains[chain], counted(len(names), "residue")
        if not 0 < place < len(residues):  # a disordered tail would be built as a rod, and enlarge the box
            del fixer.missingResidues[chain, place]
            where = f"after {label(residues[-1])}" if place else f"before {label(residues[0])}"
            say(f"Unbuilt:  {count} of the sequence {where}, where the chain ends")
        elif cut_gaps:
            del fixer.missingResidues[chain, place]
            gaps.setdefault(residues[place], f"a gap of {count} before {label(residues[place])}")
        elif len(names) > LONGEST_LOOP:
            raise InputError(
                f"{structure.path} lacks {count} before {label(residues[place])}, and loops of at most "
                f"{LONGEST_LOOP} are built; model it with another program, or give --cut-gaps to end the "
                "chain there"
            )
        else:
            gaps.pop(residues[place], None)
            note(f"the loop of {count} before {label(residues[place])} is built without any data; check it")
    for gap in gaps.values():
        if not cut_gaps:
            raise InputError(
                f"{structure.path} has {gap}, and no sequence that says what is missing; give the file with "
                "its SEQRES records to have the loop built, or --cut-gaps to end the chain there"
            )
        say(f"Cut:      {gap}, which now has a charged end on each side")
    if gaps:
        structure.start_chains(gaps)


def _build_heavy_atoms(fixer: Any, seed: int) -> None:
    fixer.findMissingAtoms()
    lacking = dict.fromkeys([*fixer.missingAtoms, *fixer.missingTerminals])
    if count := sum(map(len, [*fixer.missingAtoms.values(), *fixer.missingTerminals.values()])):
        say(f"Added:    {counted(count, 'heavy atom')}, to {listed(lacking)}")
    fixer.addMissingAtoms(seed)


def _add_hydrogens(modeller: Any, stated: list[str | None], ph: float, platform: Any) -> None:
    """Add the hydrogens that the residues' names or else the pH ask for. The file's own stay."""
    before = count_hydrogens(modeller.topology)
    variants = modeller.addHydrogens(pH=ph, variants=stated, platform=platform)
    added = count_hydrogens(modeller.topology) - before
    say(f"Added:    {counted(added, 'hydrogen')} for pH {ph:g}" + f", to the file's {before}" * bool(before))
    if before and ph > 7:
        note("the file's hydrogens stay, whatever the pH; --remove 'element H' has them made anew")
    by_variant = defaultdict(list)
    for residue, variant, asked in zip(modeller.topology.residues(), variants, stated, strict=True):
        if variant not in USUAL_VARIANTS:  # Modeller has one name for a thiolate and for half a disulfide
            by_variant["CYM" if asked == "CYX" else variant].append(residue)
    for variant, residues in by_variant.items():
        say(f"As {variant}:   {listed(residues)}")
