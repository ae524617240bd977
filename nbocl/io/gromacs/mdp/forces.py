"""What an mdp file says about the forces."""

import math
from typing import Any

import numpy as np
from scipy.special import erfcinv

from ....model import Floats, InputError, Settings
from ....model.box import edge_lengths
from ....model.settings import LARGEST_PME_GRID, PME_ORDERS
from .file import Mdp, plain
from .options import FIELD_AMPLITUDES, LACKING_FORCES

COULOMB_TYPES = {
    "PME": "pme",
    "Reaction-Field": "reaction-field",
    "Reaction-Field-zero": "reaction-field",
    "Cut-off": "cutoff",
    "Ewald": "pme",
    "P3M-AD": "pme",
}
SHIFTS = {"Potential-shift": "potential-shift", "Potential-shift-Verlet": "potential-shift", "None": "none"}
LJ_MODIFIERS = SHIFTS | {"Force-switch": "force-switch", "Potential-switch": "potential-switch"}
OLD_VDW_TYPES = {"Shift": "force-switch", "Switch": "potential-switch"}

# The sizes among which grompp chooses: the small ones, and the multiples of 4 that are one of the others
# times a power of 2, but for 140.
SMALL_GRIDS = (6, 8, 10, 12, 14, 16, 20, 24, 25, 28, 32, 36, 40, 42, 44)
GRID_BASES = (48, 50, 52, 54, 56, 60, 64, 70, 72, 75, 80, 81, 84)


def force_settings(mdp: Mdp, box: Floats | None) -> tuple[Settings, list[str]]:
    """Return the settings for a system in this box, and notes on what is computed in another way."""
    mdp.refuse(LACKING_FORCES)
    for name, place in FIELD_AMPLITUDES.items():
        if name in mdp.entries and any(mdp.numbers(name)[place : place + 1]):
            raise mdp.error(name, "nbocl lacks an applied electric field; remove the line to go without")
    notes: list[str] = []
    if mdp.choice("cutoff-scheme", {"Verlet": False, "group": True}):
        notes.append(mdp.about("cutoff-scheme", "the cutoffs act on atoms, as in the Verlet scheme"))
    if not mdp.is_periodic() and mdp.number("rcoulomb") == mdp.number("rvdw") == 0:
        mdp.choice("coulombtype", {"Cut-off": None})
        return Settings(cutoff=None, relative_permittivity=_permittivity(mdp)), notes
    fields = _coulomb(mdp, notes) | _lennard_jones(mdp)
    if fields["coulomb"] == "pme" or fields["lj_pme"]:
        if not mdp.is_periodic():
            raise mdp.error("pbc", "PME needs a periodic box; give pbc = xyz, or plain cutoffs")
        # Under Ewald the grid's options count wave vectors, and the tolerance chooses a mesh that is as good.
        if plain(mdp.text("coulombtype")) != "ewald":
            fields |= _mesh(mdp, box, notes)
    fields["convention"] = "gromacs"
    fields["coulomb_shift"] = mdp.choice("coulomb-modifier", SHIFTS) != "none"
    try:
        return Settings(**fields), notes
    except InputError as error:
        raise InputError(f"{mdp.path}: {error}") from None


def _permittivity(mdp: Mdp) -> float:
    if mdp.number("epsilon-r") == 0:
        raise mdp.error("epsilon-r", "nbocl lacks an infinite permittivity; give a large one, such as 1e12")
    return mdp.number("epsilon-r")


def _coulomb(mdp: Mdp, notes: list[str]) -> dict[str, Any]:
    method, kind = mdp.choice("coulombtype", COULOMB_TYPES), plain(mdp.text("coulombtype"))
    cutoff, permittivity = mdp.number("rcoulomb", above=True), _permittivity(mdp)
    fields = {"coulomb": method, "cutoff": cutoff, "relative_permittivity": permittivity}
    if method == "reaction-field":
        stated = 0 if kind == "reactionfieldzero" else mdp.number("epsilon-rf")
        if 0 < stated < permittivity:
            raise mdp.error("epsilon-rf", f"give at least epsilon-r, {permittivity:g}, or 0 for infinity")
        fields["dielectric"] = stated or math.inf
    if method == "pme":
        mdp.choice("ewald-geometry", {"3d": None})
        if mdp.number("epsilon-surface"):
            raise mdp.error("epsilon-surface", "nbocl lacks the dipole correction; give 0 to go without")
        if kind != "pme":
            notes.append(mdp.about("coulombtype", "the same sum is taken by PME"))
        reach = float(erfcinv(_share(mdp, "ewald-rtol", 1e-12, 0.1)))
        # The tolerance that gives the same α, so that it still holds if the cutoff is changed.
        fields |= {"ewald_alpha": reach / cutoff, "tolerance": math.exp(-(reach**2)) / 2}
    return fields


def _lennard_jones(mdp: Mdp) -> dict[str, Any]:
    kind = mdp.choice("vdwtype", {"Cut-off": None, "PME": "pme"} | OLD_VDW_TYPES)
    modifier, cutoff = mdp.choice("vdw-modifier", LJ_MODIFIERS), mdp.number("rvdw", above=True)
    if kind is not None and modifier.endswith("switch") and modifier != kind:
        raise mdp.error("vdw-modifier", f"this cannot go with vdwtype = {mdp.text('vdwtype')}; change one")
    modifier = modifier if kind in (None, "pme") else str(kind)
    tail = mdp.choice("DispCorr", {"no": False, "EnerPres": True, "Ener": True})
    fields = {"lj_modifier": modifier, "tail_correction": tail, "lj_pme": kind == "pme"}
    if cutoff != mdp.number("rcoulomb"):
        fields["lj_cutoff"] = cutoff
    if modifier.endswith("switch"):
        if mdp.number("rvdw-switch") >= cutoff:
            raise mdp.error("rvdw-switch", f"the switch must begin before rvdw, {cutoff:g} nm; lower it")
        fields["switch_distance"] = mdp.number("rvdw-switch")
    if kind == "pme":
        mdp.choice("lj-pme-comb-rule", {"Geometric": None})
        if tail:
            raise mdp.error("DispCorr", "nbocl lacks a correction on top of LJ-PME; give DispCorr = no")
        fields["tolerance"] = _share(mdp, "ewald-rtol-lj", 2e-12, 0.2) / 2
    return fields


def _share(mdp: Mdp, name: str, least: float, most: float) -> float:
    if not least <= (share := mdp.number(name)) <= most:
        raise mdp.error(name, f"give a number from {least:g} to {most:g}")
    return share


def _mesh(mdp: Mdp, box: Floats | None, notes: list[str]) -> dict[str, Any]:
    """Return the grid and the order that GROMACS takes."""
    stated = [mdp.whole(f"fourier-n{axis}") for axis in "xyz"]
    order = min(max(mdp.whole("pme-order", 3), PME_ORDERS[0]), PME_ORDERS[-1])
    if order != mdp.whole("pme-order"):
        notes.append(mdp.about("pme-order", f"the order is {order}, the nearest that nbocl has"))
    if all(stated):
        return {"pme_grid": tuple(stated), "pme_order": order}
    spacing = mdp.number("fourierspacing", above=True)
    if box is None:
        notes.append(mdp.about("fourierspacing", "there is no box yet, so nbocl chooses the grid and order"))
        return {}
    wanted = np.array(edge_lengths(box)) / spacing
    if wanted.max() > LARGEST_PME_GRID:
        raise mdp.error(
            "fourierspacing", f"the grid would have over {LARGEST_PME_GRID} points a side; raise it"
        )
    grid = (points or _grid_size(least, order) for points, least in zip(stated, wanted, strict=True))
    return {"pme_grid": tuple(grid), "pme_order": order}


def _grid_size(wanted: float, order: int) -> int:
    least = max(int(wanted + 0.999), 2 * (order - 1))
    large = {base << power for base in GRID_BASES for power in range(least.bit_length())}
    sizes = [*SMALL_GRIDS, *(size for size in large - {140} if size % 4 == 0)]
    return min(size for size in sizes if size >= least)
