"""Amber topologies (prmtop)."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...model.arrays import Floats, Indices, as_floats
from ...model.bonded import Terms
from ...model.settings import Settings
from ...model.sites import Sites
from ...model.system import System
from ..bonded_tables import bonded_without_images, with_bonds_checked
from ..cells import compact_box
from ..files import Kind, read_text, reading
from ..residues import Numbering, atomic_numbers, named_topology, unwrapped
from ..rigidity import Waters, constrained, find_waters, selected, water_sites
from ..topologies import AMBER, CHARMM, Rigidity, Source
from .bonded import read_angles, read_bonds, read_cmap, read_impropers, read_torsions, read_urey_bradley
from .features import check_features
from .nonbonded import read_particles
from .prmtop import Prmtop

OCTAHEDRON_ANGLE = 109.4712  # degrees
LEAP_WATERS = ("WAT", "HOH", "TP4", "TP5", "T4E")


def read_amber(path: Path, rigidity: Rigidity) -> Source:
    """Read a prmtop, from LEaP, chamber or a converter."""
    with reading(path, Kind.PRMTOP):
        prmtop = Prmtop(read_text(path))
        check_features(path, prmtop)
        system, box = _read_system(prmtop, rigidity), _read_box(prmtop)
    isolated = not prmtop.counts["IFBOX"] or not prmtop.reals("BOX_DIMENSIONS")[1:].any()
    return Source(system, CHARMM if "CTITLE" in prmtop else AMBER, box, isolated=isolated)


def _read_system(prmtop: Prmtop, choice: Rigidity) -> System:
    count, residues = prmtop.counts["NATOM"], prmtop.counts["NRES"]
    names, labels = prmtop.names("ATOM_NAME", count), prmtop.names("RESIDUE_LABEL", residues)
    starts = prmtop.indices("RESIDUE_POINTER", prmtop.integers("RESIDUE_POINTER", residues), count)
    if starts[0] or (np.diff(starts) < 0).any():
        raise ValueError("its %FLAG RESIDUE_POINTER does not rise from 1")
    is_extra_point = np.array(prmtop.names("AMBER_ATOM_TYPE", count)) == "EP"
    masses = as_floats(np.where(is_extra_point, 0, prmtop.reals("MASS", count)), "masses")
    bonds, angles, torsions = read_bonds(prmtop), read_angles(prmtop), read_torsions(prmtop)
    stated = prmtop.integers("ATOMIC_NUMBER", count) if "ATOMIC_NUMBER" in prmtop else np.zeros(count, int)
    elements = atomic_numbers(names, masses, bonds.atoms, stated)
    waters = find_waters(elements, bonds, angles)

    # Amber's SHAKE takes the first list. A converter that missed a hydrogen puts its bond in the second.
    has_hydrogen = (elements[bonds.atoms] == 1).any(axis=1)
    has_hydrogen[: prmtop.counts["NBONH"]] = True
    sites, unplaced, hosts = _read_sites(prmtop, masses, bonds, waters)
    # Amber drops the terms of extra points. In LEaP's waters they have no energy, and checkpoints know them.
    in_leap_water = np.repeat(np.isin(labels, LEAP_WATERS), np.diff(starts, append=count))
    stays = (masses > 0) | in_leap_water
    listed = (masses[bonds.atoms] > 0).all(axis=1) | ~(has_hydrogen | (choice.bonds == "all-bonds"))
    kept, none = selected(bonds, listed), np.zeros(count, bool)
    springs, bends, constraints = constrained(choice, kept, angles, has_hydrogen[listed], waters, none)
    cmap, maps = read_cmap(prmtop)
    terms = {
        "bonds": [springs, *read_urey_bradley(prmtop)],
        "angles": [bends],
        "periodic_torsions": [torsions],
        "impropers": read_impropers(prmtop),
        "cmap": cmap,
    }
    for parts in terms.values():
        parts[:] = [selected(part, np.all(stays[part.atoms], axis=1)) for part in parts]
    # A bond between water's hydrogens serves SHAKE alone.
    chemical = bonds.atoms[~np.isin(bonds.atoms, waters.atoms[:, 1:]).all(axis=1)]
    system = System(
        particles=read_particles(prmtop, unplaced, hosts),
        settings=Settings(cutoff=None),
        positions=None,
        box=None,
        topology=named_topology(names, elements, starts.tolist(), labels, _numbering(prmtop), chemical),
        masses=masses,
        velocities=None,
        _bonded=bonded_without_images(terms, maps, constraints, count),
        constraints=constraints,
        _sites=sites,
    )
    return with_bonds_checked(system, bonds.atoms)


def _read_sites(
    prmtop: Prmtop, masses: Floats, bonds: Terms, waters: Waters
) -> tuple[Sites, Indices, Indices]:
    """Return the extra points as sites; and those that nbocl cannot place, with the atom of each."""
    links = selected(bonds, (masses[bonds.atoms] == 0).sum(axis=1) == 1)
    # A converter may bond a water's extra point to the hydrogens too. Its atom is the nearest.
    links = selected(links, np.argsort(links.parameters[:, 0], kind="stable"))
    is_point = masses[links.atoms] == 0
    points, rows = np.unique(links.atoms[is_point], return_index=True)
    hosts = links.atoms[~is_point][rows]
    if any(flag.startswith("VIRTUAL_SITE_") for flag in prmtop.flags):
        name = "the extra points of %FLAG VIRTUAL_SITE_FRAMES"
        return replace(Sites.empty(), unsupported=(name,)), points, hosts
    sites = water_sites(waters, points, hosts, links.parameters[rows, 0])
    if len(others := np.setdiff1d(np.flatnonzero(masses == 0), sites.indices)):
        name = f"an extra point that is not on a water's oxygen, as atom {others[0] + 1} of the prmtop is"
        sites = replace(sites, unsupported=(name,))
    unplaced = np.isin(points, others)
    return sites, points[unplaced], hosts[unplaced]


def _numbering(prmtop: Prmtop) -> Numbering:
    """Return the numbers and chains that ParmEd's addPDB stores, or else a count from 1."""
    count = prmtop.counts["NRES"]
    blank, numbers = [""] * count, list(range(1, count + 1))
    if "RESIDUE_NUMBER" in prmtop:
        numbers = unwrapped(prmtop.integers("RESIDUE_NUMBER", count).tolist(), 4)
    chains = prmtop.names("RESIDUE_CHAINID", count) if "RESIDUE_CHAINID" in prmtop else blank
    return Numbering(numbers, blank, [chain.strip("*") for chain in chains], blank)


def _read_box(prmtop: Prmtop) -> Floats | None:
    """Return the box, if the one angle that the file has says what shape it is."""
    if not prmtop.counts["IFBOX"]:
        return None
    angle, *lengths = prmtop.reals("BOX_DIMENSIONS", 4)
    if prmtop.counts["IFBOX"] == 2 or abs(angle - OCTAHEDRON_ANGLE) < 0.01:
        return compact_box(lengths, [angle] * 3)
    is_upright = prmtop.counts["IFBOX"] == 1 and 0 <= angle < 180
    return compact_box(lengths, [90, angle or 90, 90]) if is_upright else None
