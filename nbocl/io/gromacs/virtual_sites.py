"""What grompp does for a molecule's virtual sites: it derives their parameters, and drops what they replace.

A site that stands for a hydrogen keeps that hydrogen's bonds and angles in the topology. They give the site
its geometry, and are then dropped, since the construction holds them constant.
"""

from collections.abc import Sequence
from math import cos, degrees, radians, sin, sqrt

import numpy as np

from .functions import CENTRE, CONNECTION, CONSTRAINTS, FUNCTIONS, IMPROPER, LINEAR_ANGLE, PROPER, Function
from .lines import Line
from .molecule_type import Interaction, MoleculeType

# pdb2gmx replaces the atoms of a methyl or amine group by two masses whose types begin like this.
DUMMY_MASSES = ("MCH3", "MNH")
FIXED_DISTANCE = ("3fd", "3fad", "4fd", "4fdn")  # kinds that keep their distance from the first parent


def complete_sites(molecule: MoleculeType) -> None:
    """Give every site its parameters, and remove the bonded terms that the sites make constant."""
    if not molecule.having(lambda function: function.site):
        return
    geometry = _RestGeometry(molecule)
    for function, sites in molecule.interactions.items():
        if function.site and function is not CENTRE:
            sites[:] = [site._replace(parameters=_parameters(function, site, geometry)) for site in sites]
    _drop_constant_terms(molecule)


class _RestGeometry:
    """The lengths in nm and the angles in radians at which a molecule's bonds and angles are at rest."""

    def __init__(self, molecule: MoleculeType) -> None:
        self.types = [atom.type.name.upper() for atom in molecule.atoms]
        self._values: dict[tuple[int, ...], float] = {}
        for section in ("bonds", "angles", "constraints"):
            for function in FUNCTIONS[section].values():
                for each in molecule.interactions[function] if function.geometry else ():
                    self._values.setdefault(min(each.atoms, each.atoms[::-1]), each.parameters[0])

    def length(self, *atoms: int) -> float:
        return self._values[min(atoms, atoms[::-1])]

    def angle(self, *atoms: int) -> float:
        return radians(self.length(*atoms))


def _parameters(function: Function, site: Interaction, geometry: _RestGeometry) -> tuple[float, ...]:
    kind, line = function.site, site.line
    if site.parameters or not function.parameters:
        return site.parameters
    remedy = f"give {', '.join(function.parameters.split())} on the line"
    try:
        values = _derived(kind, site.atoms, geometry, line)
    except KeyError as error:
        atoms = " ".join(str(atom + 1) for atom in error.args[0])
        raise line.error(f"the site needs a bond or angle for atoms {atoms}; add it, or {remedy}") from None
    except (ArithmeticError, ValueError):
        raise line.error(f"no site fits its atoms' bonds and angles; correct those, or {remedy}") from None
    if site.mirrored:
        return (360 - values[0], values[1]) if kind == "3fad" else (*values[:2], -values[2])
    return values


def _derived(kind: str, atoms: Sequence[int], rest: _RestGeometry, line: Line) -> tuple[float, ...]:
    """Return the parameters that put a site at its bond's length from its first parent, at its angles."""
    site, first, *others = atoms
    if kind in ("3", "3out") and all(rest.types[atom].startswith(DUMMY_MASSES) for atom in others):
        return _on_dummy_masses(kind, atoms, rest)
    if kind in ("2", "2fd", "3"):
        raise line.error("this site's parameters do not follow from bonds and angles; give them on the line")
    distance = rest.length(site, first)
    if kind == "3fad":
        return degrees(rest.angle(site, first, others[0])), distance
    arms = [rest.length(first, other) for other in others]
    angles = [rest.angle(site, first, other) for other in others]
    along = [arm * cos(angle) for arm, angle in zip(arms, angles, strict=True)]  # the site's bond
    across = [arm * sin(angle) for arm, angle in zip(arms, angles, strict=True)]
    if kind == "3fd":
        return across[0] / sum(across), -distance
    if kind == "4fdn":
        return along[0] / along[1], along[0] / along[2], distance
    between = [rest.angle(others[0], first, other) for other in others[1:]]
    if kind == "3out":
        overlap, cosines = cos(between[0]), np.cos(angles)
        shares = (cosines - overlap * cosines[::-1]) / (1 - overlap**2)  # of the two arms' unit vectors
        height = distance * sqrt(1 - shares @ cosines)
        return *(distance * shares / arms), -height / (arms[0] * arms[1] * sin(between[0]))
    # Seen along the site's bond, the other two arms lie either side of the first, and must cancel it.
    turns = [
        (cos(gap) - cos(angles[0]) * cos(angle)) / (sin(angles[0]) * sin(angle))
        for gap, angle in zip(between, angles[1:], strict=True)
    ]
    sides = [
        [r * c - across[0], side * r * sqrt(1 - c * c)]
        for r, c, side in zip(across[1:], turns, (1, -1), strict=True)
    ]
    return *np.linalg.solve(np.transpose(sides), [-across[0], 0]), -distance


def _on_dummy_masses(kind: str, atoms: Sequence[int], rest: _RestGeometry) -> tuple[float, ...]:
    """Place an atom of an XH₂ or XH₃ group, from the atom that bears it and two masses beside its axis."""
    site, base, one, other = atoms
    centre = max(one, other) + 1  # X follows the masses
    if rest.length(base, one) != rest.length(base, other):
        raise ValueError
    half_span = rest.length(one, other) / 2
    reach = sqrt(rest.length(base, one) ** 2 - half_span**2)
    along, across = rest.length(base, centre), 0.0
    if site != centre:
        bond, angle = rest.length(centre, site), rest.angle(base, centre, site)
        along, across = along - bond * cos(angle), bond * sin(angle)
    if kind == "3":
        return (along / reach + across / half_span) / 2, (along / reach - across / half_span) / 2
    # The two hydrogens out of the masses' plane are 120° round the axis from the one in it.
    sideways, height = across * cos(radians(120)) / half_span, across * sin(radians(120))
    return (along / reach + sideways) / 2, (along / reach - sideways) / 2, height / (2 * reach * half_span)


def _drop_constant_terms(molecule: MoleculeType) -> None:
    """Drop a term among sites of the same parents and those parents. A bond or angle needs them rigid."""
    sites = {
        site.atoms[0]: (function.site, site.atoms[1:])
        for function, listed in molecule.interactions.items()
        if function.site and function is not CENTRE
        for site in listed
    }
    centres = {site.atoms[0] for site in molecule.interactions[CENTRE]}
    rigid = {frozenset(each.atoms) for each in molecule.having(CONSTRAINTS.__contains__)}

    def is_constant(function: Function, atoms: tuple[int, ...]) -> bool:
        built = [sites[atom] for atom in atoms if atom in sites]
        real = [atom for atom in atoms if atom not in sites and atom not in centres]
        if not built:
            return False
        kinds, parents = {kind for kind, _ in built}, built[0][1]
        if len(atoms) == 2 and real == [parents[0]] and "3out" in kinds and function in CONSTRAINTS:
            return True
        if len(atoms) == 4:  # grompp compares only the sites that have as many parents as the first
            built = [(kind, others) for kind, others in built if len(others) == len(parents)]
        if any(set(others) != set(parents) for _, others in built) or not set(real) <= set(parents):
            return False
        if len(atoms) == 4:
            return True
        if kinds <= set(FIXED_DISTANCE if len(atoms) == 2 else ["3fad"]) and set(real) <= set(parents[:2]):
            return True
        return all(frozenset((parents[n - 1], parents[n])) in rigid for n in range(len(parents)))

    for function, listed in list(molecule.interactions.items()):
        if function.geometry or function in (LINEAR_ANGLE, PROPER, IMPROPER):
            molecule.interactions[function] = []
            for each in listed:
                if not is_constant(function, each.atoms):
                    molecule.interactions[function].append(each)
                elif function.connects:
                    molecule.interactions[CONNECTION].append(each._replace(parameters=()))
    molecule.release(every_site := sites.keys() | centres)
    for each in molecule.rigid_distances():
        for atom in every_site.intersection(each.atoms):
            raise each.line.error(
                f"atom {atom + 1} is a virtual site, and so cannot be constrained; remove this constraint"
            )
