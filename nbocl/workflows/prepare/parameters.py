"""Whether a force field covers a structure, and how it is applied to one."""

from collections.abc import Callable
from typing import Any

from ...io.openmm.force_fields import ForceField
from ...model import InputError, Settings
from ..messages import note
from .residues import count_hydrogens, listed
from .structure import Structure


def refuse_bare(structure: Structure, force_field: ForceField) -> None:
    """Refuse, before anything is built, the residues that have no parameters and will get no hydrogens.

    One that has hydrogens may still match a template with a patch, which shows only in the whole system.
    """
    unmatched = force_field.openmm.getUnmatchedResidues(structure.fixer.topology)
    unknown = [residue for residue in unmatched if not structure.can_complete(residue)]
    if any(not count_hydrogens(residue) for residue in unknown):
        raise _without_parameters(unknown, force_field)


def refuse_unmatched(modeller: Any, force_field: ForceField, can_complete: Callable[[Any], bool]) -> None:
    """Refuse a completed structure that the force field does not cover. Its water may still lack sites."""
    dry = type(modeller)(modeller.topology, modeller.positions)
    dry.deleteWater()
    if not (unmatched := force_field.openmm.getUnmatchedResidues(dry.topology)):
        return
    try:
        force_field.openmm.createSystem(dry.topology)  # which also tries patches, as for CHARMM's chain ends
    except Exception as error:  # OpenMM raises a plain one if several templates match
        if unknown := [residue for residue in unmatched if not can_complete(residue)]:
            raise _without_parameters(unknown, force_field) from None
        raise InputError(
            f"{force_field} has no parameters for {listed(unmatched)}; give a force field for that kind of "
            "molecule and chain end, or --remove the atoms that it lacks, such as a cap, a 5' phosphate or "
            f"the file's hydrogens ('element H'). OpenMM says: {error}"
        ) from None


def _without_parameters(residues: list[Any], force_field: ForceField) -> InputError:
    is_linked = {residue.name: any(True for _ in residue.external_bonds()) for residue in residues}
    linked, free = ([name for name in is_linked if is_linked[name] == kind] for kind in (True, False))
    return InputError(
        f"{force_field} has no parameters for {listed(residues)}; for each, do one of these:\n"
        f"  - turn a modified residue into its parent, with --standardize {(linked or ['NAME'])[0]}\n"
        f"  - leave it out, as with --remove 'resname {' '.join(free or linked)}'\n"
        "  - add a force-field XML that has it, with --forcefield. OpenMM ships lipids and sugars. For a "
        "ligand, AmberTools' antechamber (GAFF), OpenFF or CGenFF makes the parameters: see "
        "docs/how-to/ligands.md. Its atoms in the file then need all their hydrogens, and CONECT records"
    )


def periodic_options(settings: Settings) -> dict[str, Any]:
    """Return the keywords with which OpenMM makes a System that has a force field's usual settings."""
    from openmm import app

    if settings.lj_modifier == "force-switch":
        note(
            "an OpenMM System switches the Lennard-Jones potential; for CHARMM's own switch of the force, "
            "run it with --lj-modifier force-switch"
        )
    return {
        "nonbondedMethod": app.PME,
        "nonbondedCutoff": settings.cutoff,
        "switchDistance": settings.switch_distance,
        "ewaldErrorTolerance": settings.tolerance,
        "useDispersionCorrection": settings.tail_correction,
    }
