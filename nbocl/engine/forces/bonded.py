"""Bonded interactions, for ``kernels/forces/bonded.h``."""

import numpy as np
from numpy.polynomial.chebyshev import poly2cheb
from numpy.typing import ArrayLike, NDArray

from ...model import Floats, Indices, InputError, System
from ...model.bonded import Terms
from ...opencl import struct
from .term import ForceTerm, Listed, Locality

BONDED_TERMS = ("bond", "urey_bradley", "angle", "torsion", "improper", "cmap")
"""In the order of the kernel's kinds."""
DIRECT = 8

BONDED_INTERACTION = struct(
    "BondedInteraction",
    atoms="int4",
    parameters="float4",
    kind="int",  # with DIRECT added if it takes no periodic images
    fifth_atom="int",  # for CMAP, whose other dihedral is made of the last four atoms
    map_start="int",
    map_size="int",
)


class BondedTerm(ForceTerm):
    """A system's bonds, angles, torsions and CMAP."""

    energy_names = BONDED_TERMS

    def __init__(self, system: System) -> None:
        bonded, direct = system._bonded, system._bonded.is_direct
        bonded.require_complete()
        rest_angles, stiffnesses = bonded.impropers.parameters.T
        impropers = np.column_stack([np.cos(rest_angles), np.sin(rest_angles), stiffnesses])
        cmap, self._maps = _cmap(bonded.cmap, bonded.cmap_maps, direct("cmap"))
        slowest_first = [
            cmap,
            _packed("improper", bonded.impropers.atoms, impropers, direct("impropers")),
            _periodic(bonded.periodic_torsions, direct("periodic_torsions")),
            _ryckaert_bellemans(bonded.rb_torsions, direct("rb_torsions")),
            _packed("angle", *bonded.angles, direct("angles")),
            _packed("urey_bradley", *bonded.urey_bradley, direct("urey_bradley")),
            _packed("bond", *bonded.bonds, direct("bonds")),
        ]
        self._interactions = np.concatenate(slowest_first)

    def listed(self, locality: Locality) -> Listed:
        shared, size = locality.workspace.shared, len(self._interactions)
        bonded, cmaps = shared(BONDED_INTERACTION, self._interactions), shared("float", self._maps)
        arguments = {"bonded": bonded, "cmaps": cmaps}
        return Listed('#include "forces/bonded.h"', "bonded_interaction", arguments, size, size)


def bonded_atoms(interactions: NDArray) -> NDArray:
    """Return five atoms for each ``BondedInteraction``. One that has fewer repeats its last."""
    is_cmap = interactions["kind"] % DIRECT == BONDED_TERMS.index("cmap")
    atoms = interactions["atoms"]
    return np.column_stack([atoms, np.where(is_cmap, interactions["fifth_atom"], atoms[:, 3])])


def _packed(name: str, atoms: Indices, parameters: ArrayLike, direct: NDArray) -> NDArray:
    packed, parameters = np.zeros(len(atoms), BONDED_INTERACTION.dtype), np.asarray(parameters)
    packed["atoms"] = np.pad(atoms, ((0, 0), (0, 4 - atoms.shape[1])), mode="edge")
    packed["kind"] = BONDED_TERMS.index(name) + DIRECT * direct
    packed["parameters"][:, : parameters.shape[1]] = parameters
    return packed


def _periodic(torsions: Terms, direct: NDArray) -> NDArray:
    atoms, parameters, direct = (table[torsions.parameters[:, 2] != 0] for table in (*torsions, direct))
    n, phase, k = parameters.T
    columns = abs(n), k * np.cos(phase), np.sign(n) * k * np.sin(phase), k
    return _packed("torsion", atoms, np.column_stack(columns), direct)


def _ryckaert_bellemans(torsions: Terms, direct: NDArray) -> NDArray:
    """Powers of cos(φ − π) are sums of cos nφ, with Chebyshev's coefficients."""
    change = np.array([np.pad(poly2cheb([0] * n + [(-1) ** n]), (0, 5 - n)) for n in range(6)])
    constants, *_ = series = (torsions.parameters @ change).T
    parts = []
    for n in range(1, 6):
        rows = np.column_stack(np.broadcast_arrays(n, series[n], 0, constants * (n == 1)))
        needed = rows[:, 1:].any(axis=1)
        parts.append(_packed("torsion", torsions.atoms[needed], rows[needed], direct[needed]))
    return np.concatenate(parts)


def _cmap(cmap: Terms, maps: tuple[Floats, ...], direct: NDArray) -> tuple[NDArray, NDArray[np.float32]]:
    """Return each term twice, from either end of its five atoms, and the maps and their transposes."""
    apart = (cmap.atoms[:, 1:4] != cmap.atoms[:, 4:7]).any(axis=1)
    if apart.any():
        raise InputError(
            f"nbocl cannot compute the CMAP term on atoms {cmap.atoms[apart][0].tolist()}, whose two "
            "dihedrals do not follow each other along five atoms; remove it"
        )
    chains, which = cmap.atoms[:, [0, 1, 2, 3, 7]], cmap.parameters[:, 0].astype(int)
    sizes = np.array([len(energies) for energies in maps], int)
    starts = np.cumsum(2 * sizes**2) - 2 * sizes**2
    halves = []
    for chain, start in ((chains, starts), (chains[:, ::-1], starts + sizes**2)):
        halves.append(half := _packed("cmap", chain[:, :4], [[]], direct))
        half["fifth_atom"], half["map_start"], half["map_size"] = chain[:, 4], start[which], sizes[which]
    tables = [table.ravel() for splines in map(_spline_coefficients, maps) for table in (splines, splines.T)]
    return np.concatenate(halves), np.concatenate([[], *tables], dtype=np.float32)


def _spline_coefficients(energies: Floats) -> Floats:
    """Return the weights of the periodic bicubic B-splines that pass through a map's values."""
    response = (4 + 2 * np.cos(2 * np.pi * np.arange(len(energies)) / len(energies))) / 6
    return np.fft.ifft2(np.fft.fft2(energies) / np.outer(response, response)).real
