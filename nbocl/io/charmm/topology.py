"""CHARMM topologies (psf) with their parameter files."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...model.arrays import Floats, Indices, as_floats
from ...model.errors import InputError
from ...model.settings import Settings
from ...model.sites import Sites
from ...model.system import System
from ..bonded_tables import bonded_without_images, with_bonds_checked
from ..cells import cell_box
from ..files import Kind, read_text, reading
from ..neighbours import without
from ..residues import atomic_number, atomic_numbers, named_topology
from ..rigidity import constrained, find_waters, selected, water_sites
from ..topologies import Rigidity, Source
from .bonded import Lookup
from .lone_pairs import lone_pair_sites
from .nonbonded import read_particles, read_settings, type_entries
from .parameter_files import read_parameters
from .parameters import Parameters
from .psf import Psf

READING_ORDER = (Kind.CHARMM_TOPOLOGY, Kind.CHARMM_PARAMETERS, Kind.CHARMM_STREAM)
MOST_NAMED = 5


def read_charmm(path: Path, parameter_files: Sequence[tuple[Path, Kind]], rigidity: Rigidity) -> Source:
    """Read a psf with its residue topology, parameter and stream files."""
    if not parameter_files:
        raise InputError(
            f"{path} holds no parameters; give its CHARMM .prm, .str and .rtf files as well, or the "
            "toppar.str that names them"
        )
    files = [file for file, _ in sorted(parameter_files, key=lambda entry: READING_ORDER.index(entry[1]))]
    with reading(path, Kind.PSF):
        psf = Psf(read_text(path))
    parameters = read_parameters(files)
    try:
        with reading(path, Kind.PSF):
            system = _read_system(psf, parameters, rigidity)
    except _MissingParameters as error:
        given = ", ".join(map(str, files[:MOST_NAMED])) + ", ..." * (len(files) > MOST_NAMED)
        raise InputError(f"cannot find parameters for {path} in {given}: {error}") from error
    if fixed := psf.is_fixed.sum():
        warnings.warn(f"{path} marks {fixed} atoms as fixed, so they will not move", stacklevel=2)
    return Source(system, read_settings(parameters), _read_box(parameters), included=parameters.files)


class _MissingParameters(InputError):
    """The files do not cover the psf. The message says what they lack."""


def _read_system(psf: Psf, parameters: Parameters, choice: Rigidity) -> System:
    names, types = _atom_types(psf, parameters)
    lone_pairs = [pair for pair in psf.lone_pairs if pair.hosts]
    masses, is_fixed = psf.masses.copy(), psf.is_fixed.copy()
    placed = [pair.atom for pair in lone_pairs]
    masses[placed] = 0
    is_fixed[[pair.atom for pair in psf.lone_pairs if not pair.hosts]] = True
    bonds, angles = (psf.terms[name] for name in ("NBOND", "NTHETA"))
    bonds = bonds[~np.isin(bonds, placed).any(axis=1)]
    stated = np.array([atomic_number(parameters.elements.get(name, "")) for name in names])
    elements = atomic_numbers(psf.names, masses, bonds, stated[types])

    # A bond between water's hydrogens serves SHAKE alone, and needs no parameters where there is an angle.
    water_angles = angles[(elements[angles] == [1, 8, 1]).all(axis=1)]
    bonds = without(bonds, water_angles[:, ::2])
    has_hydrogen = (elements[angles[:, ::2]] == 1).any(axis=1)
    lookup = Lookup(parameters, names, types)
    springs, bends = lookup.bonds(bonds), lookup.angles(angles[np.argsort(~has_hydrogen, kind="stable")])
    torsions, harmonic_torsions = lookup.torsions("dihedral", psf.terms["NPHI"])
    periodic_impropers, impropers = lookup.torsions("improper", psf.terms["NIMPHI"])
    cmap, maps = lookup.cmap(psf.terms["NCRTERM"])
    _require_all(lookup, psf)

    # NAMD's four-site water has no entry for its lone pair, but a bond to it.
    waters = find_waters(elements, springs, bends)
    is_link = (masses[bonds] == 0).any(axis=1)
    links = selected(springs, is_link & (masses[bonds] > 0).any(axis=1))
    is_point = masses[links.atoms] == 0
    points, owners = links.atoms[is_point], links.atoms[~is_point]
    of_water = water_sites(waters, points, owners, links.parameters[:, 0])
    sites = Sites.joined([lone_pair_sites(lone_pairs, masses, bonds), of_water])
    if len(unplaced := np.setdiff1d(np.flatnonzero((masses == 0) & ~is_fixed), sites.indices)):
        name = f"atom {unplaced[0] + 1} of the psf, which has no mass and no hosts"
        sites = replace(sites, unsupported=(name,))
    springs = selected(springs, ~is_link)
    is_to_hydrogen = (elements[springs.atoms] == 1).any(axis=1)
    springs, bends, constraints = constrained(choice, springs, bends, is_to_hydrogen, waters, is_fixed)
    terms = {
        "bonds": [springs, lookup.urey_bradley(angles)],
        "angles": [bends],
        "periodic_torsions": [torsions, periodic_impropers],
        "impropers": [impropers, harmonic_torsions],
        "cmap": [cmap],
    }
    system = System(
        particles=read_particles(psf, parameters, names, types, sites.indices, sites.first_parents),
        settings=Settings(cutoff=None),
        positions=None,
        box=None,
        topology=named_topology(
            psf.names, elements, psf.residue_starts, psf.residue_names, psf.numbering, bonds
        ),
        masses=as_floats(np.where(is_fixed, 0, masses), "masses"),
        velocities=None,
        _bonded=bonded_without_images(terms, maps, constraints, len(masses)),
        constraints=constraints,
        _sites=sites,
    )
    return with_bonds_checked(system, bonds)


def _atom_types(psf: Psf, parameters: Parameters) -> tuple[list[str], Indices]:
    """Return the types in the order of their first use, and each atom's index among them."""
    named = {each: each for each in psf.types}
    known = parameters.elements.keys() | {name for (name,), _ in parameters.nonbonded}
    for number in [each for each in named if each.isdigit() and each not in known]:
        if number not in parameters.numbered:
            raise _MissingParameters(
                f"the psf numbers its atom types, and no MASS line has the number {number}; add the "
                ".rtf file that it was made with, or give the psf in X-PLOR form, which names the types"
            )
        named[number] = parameters.numbered[number]
    names = list(dict.fromkeys(named.values()))
    rows = {given: names.index(name) for given, name in named.items()}
    return names, np.array([rows[each] for each in psf.types])


def _require_all(lookup: Lookup, psf: Psf) -> None:
    """Refuse a psf that lacks parameters. Unknown types go first, since they explain the rest."""
    unknown = [row for row, entry in enumerate(type_entries(lookup.parameters, lookup.names)) if not entry]
    first_atoms = np.unique(lookup.types, return_index=True)[1]
    residues = np.searchsorted(psf.residue_starts, first_atoms, side="right") - 1
    missing = [f"type {lookup.names[row]} (in {psf.residue_names[residues[row]]})" for row in unknown]
    if missing := missing or list(lookup.missing):
        more = f" and {len(missing) - MOST_NAMED} more" * (len(missing) > MOST_NAMED)
        raise _MissingParameters(
            f"there are none for {', '.join(missing[:MOST_NAMED])}{more}; add the file that has them, "
            "such as toppar_water_ions.str or the ligand's own"
        )


def _read_box(parameters: Parameters) -> Floats | None:
    """Return the box that CHARMM-GUI sets in a stream file, such as step3_pbcsetup.str."""
    try:
        cell = [float(parameters.variables[name]) for name in ("A", "B", "C", "ALPHA", "BETA", "GAMMA")]
    except (KeyError, ValueError):
        return None
    if cell[3:] == [90, 90, 90]:
        return cell_box(cell[:3], cell[3:])
    warnings.warn(
        f"the stream files set a box with the angles {cell[3:]}, but not how the coordinates lie in it; give "
        "its vectors with --box (box=)",
        stacklevel=2,
    )
    return None
