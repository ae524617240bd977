"""GROMACS topologies, read as grompp reads them. docs/gromacs.md states the rules."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...model.arrays import frozen
from ...model.errors import InputError
from ...model.settings import Settings
from ...model.system import System
from ..files import UNREADABLE, Kind, reading
from ..topologies import CHARMM, Rigidity, Source
from .atom_types import AtomTypes
from .blocks import Block, tiled_values
from .bonded import bonded_of, constraints_of, sites_of, terms_of
from .coincident_sites import constant_energy, exclude_coincident_pairs
from .functions import SETTLE
from .molecule_type import MoleculeType
from .names import topology_of
from .nonbonded import particles_of
from .preprocessor import Preprocessor
from .sections import POLARIZATION, Sections
from .virtual_sites import complete_sites


def read_gromacs(
    path: Path,
    include_dirs: Sequence[Path],
    rigidity: Rigidity,
    define: Sequence[str] = (),
    check_size: Callable[[int], None] = lambda atoms: None,
) -> Source:
    """Read a top file and the files that it includes.

    Args:
        check_size: Is given the number of atoms before any molecule is copied, and may refuse it. One line of
            ``[ molecules ]`` can ask for millions of atoms, which take minutes to build.
    """
    with reading(path, Kind.TOP):
        lines = Preprocessor(path, include_dirs, define if rigidity.water else ["FLEXIBLE", *define])
        sections = Sections(lines)
    if not rigidity.water:  # a system without water need not know that macro
        lines.unused.discard("FLEXIBLE")
    # An unused switch such as POSRES is refused later, since what it asks for would not happen. A value
    # only gets a warning: CHARMM-GUI's mdp files give one for every kind of restraint that may occur.
    switches = tuple(name for name in sorted(lines.unused) if not lines.macros.get(name))
    for name in sorted(lines.unused.difference(switches)):
        warnings.warn(f"{name} is defined, but the topology never uses it; check its spelling", stacklevel=1)
    if not (blocks := sections.blocks):
        raise InputError(f"cannot read {path} as {Kind.TOP}: it lists no [ molecules ]; {UNREADABLE}")
    check_size(sections.atom_count)
    used = list(dict.fromkeys(block.molecule for block in blocks))
    for molecule in used:
        if not rigidity.water and (settles := molecule.interactions[SETTLE]):
            raise settles[0].line.error("FLEXIBLE leaves this water rigid; leave out rigid_water=False")
        molecule.constrain(rigidity.bonds)
        complete_sites(molecule)
        _check_particles(molecule)
    between = [] if sections.intermolecular is None else [Block(sections.intermolecular, 1, 0)]
    molecules = [*used, *(block.molecule for block in between)]
    unsupported = _lacking(molecules)

    coincident = exclude_coincident_pairs(blocks, sections.atom_types)
    particles = particles_of(blocks, between, sections.atom_types)
    terms = terms_of(blocks + between)
    if len(coincident):
        terms.append(constant_energy(coincident, particles.charges))
    system = System(
        particles=particles,
        settings=_usual_settings(sections.atom_types),
        positions=None,
        box=None,
        topology=topology_of(blocks),
        masses=frozen(tiled_values(blocks, lambda molecule: np.array([a.mass for a in molecule.atoms]))),
        velocities=None,
        _bonded=bonded_of(blocks + between, sections.bonded_types.cmaps, unsupported),
        constraints=constraints_of(blocks),
        _sites=sites_of(blocks),
        _terms=tuple(term for term in terms if term._reference is None),
    )
    return Source(
        system,
        system.settings,
        included=lines.repetition.paths,
        anchored=tuple(term for term in terms if term._reference is not None),
        unused_defines=switches,
        perturbed=next((molecule.perturbed.place for molecule in molecules if molecule.perturbed), None),
    )


def _check_particles(molecule: MoleculeType) -> None:
    """Refuse shells, a site with a mass, and an atom without one."""
    sites = {site.atoms[0] for site in molecule.having(lambda function: function.site)}
    for index, atom in enumerate(molecule.atoms):
        if atom.type.particle == "S" and index not in sites:
            raise atom.line.error(f"{atom.name} is a shell; nbocl computes fixed charges only")
        if index in sites or atom.type.particle in "VD":
            if atom.mass != 0:
                raise atom.line.error(f"the virtual site {atom.name} has a mass of {atom.mass:g}; give it 0")
        elif atom.mass <= 0:
            raise atom.line.error(
                f"{atom.name} has a mass of {atom.mass:g}; give it a positive one, or make it a virtual site"
            )


def _lacking(molecules: Sequence[MoleculeType]) -> tuple[str, ...]:
    """Refuse what nbocl lacks, but for restraints, which are returned: nonbonded terms can do without."""
    noted: dict[str, str] = {}
    for molecule in molecules:
        for function, listed in molecule.interactions.items():
            if function.lacking and listed:
                raise listed[0].line.error(
                    f"nbocl cannot compute {function.name}; remove it, and add its formula as an nbocl.Term"
                )
        for section, line in molecule.lacking.items():
            if section in POLARIZATION:
                raise line.error(f"nbocl computes fixed charges only, and so no [ {section} ]; remove it")
            noted.setdefault(section, f"[ {section} ] ({line.place})")
    return tuple(noted.values())


def _usual_settings(atom_types: AtomTypes) -> Settings:
    defaults = atom_types.defaults
    is_charmm = defaults.rule == 2 and defaults.fudge_lj == defaults.fudge_qq == 1 and atom_types.pairs
    return CHARMM if is_charmm else Settings()
