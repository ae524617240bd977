"""Virtual sites from an OpenMM System."""

from collections import defaultdict
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...model import Floats, Indices, as_indices, site_kinds
from ...model.sites import Sites
from .values import default_box, unitless


def read_sites(system: Any) -> Sites:
    """Return the virtual sites of an OpenMM System, and the names of any kinds that nbocl does not know."""
    atoms = system.getNumParticles()
    alike: dict[tuple[str, int], dict[int, Any]] = defaultdict(dict)
    for index in filter(system.isVirtualSite, range(atoms)):
        site = system.getVirtualSite(index)
        alike[type(site).__name__, site.getNumParticles()][index] = site
    parts = []
    for (name, count), sites in alike.items():
        parents = [[site.getParticle(parent) for parent in range(count)] for site in sites.values()]
        parts.append(_read_kind(system, name, sites, as_indices(parents, "parents of virtual sites", atoms)))
    return Sites.joined(parts)


def _read_kind(system: Any, name: str, by_index: dict[int, Any], parents: Indices) -> Sites:
    indices, sites = list(by_index), list(by_index.values())

    def column(getter: str, *arguments: int) -> Floats:
        return np.array([unitless(getattr(site, getter)(*arguments)) for site in sites])

    if name in ("TwoParticleAverageSite", "ThreeParticleAverageSite"):
        weights = np.column_stack([column("getWeight", parent) for parent in range(parents.shape[1])])
        return site_kinds.average_sites(indices, parents, weights)
    if name == "OutOfPlaneSite":
        weights = np.column_stack([column(f"getWeight{which}") for which in ("12", "13", "Cross")])
        return site_kinds.gromacs_sites("3out", indices, parents, weights)
    if name == "LocalCoordinatesSite":
        weights = np.stack([column(f"get{which}Weights") for which in ("Origin", "X", "Y")], axis=2)
        return site_kinds.local_coordinates_sites(indices, parents, weights, column("getLocalPosition"))
    if name in ("SymmetrySite", "VirtualSite"):
        return _read_symmetry_sites(system, indices, parents)
    return replace(Sites.empty(), unsupported=(name,))


def _read_symmetry_sites(system: Any, indices: list[int], parents: Indices) -> Sites:
    """OpenMM's Python layer hands these out as plain VirtualSites, so only its XML has their numbers."""
    import openmm

    particles = ElementTree.fromstring(openmm.XmlSerializer.serialize(system)).findall("Particles/Particle")
    elements = [particles[index][0] for index in indices]
    if others := {element.tag for element in elements} - {"SymmetrySite"}:
        return replace(Sites.empty(), unsupported=tuple(sorted(others)))

    def columns(*names: str) -> Floats:
        return np.array([[float(element.attrib[name]) for name in names] for element in elements])

    rotations = np.stack([columns(f"R{row}x", f"R{row}y", f"R{row}z") for row in "xyz"], axis=1)
    translations, fractional = columns("vx", "vy", "vz"), columns("useBoxVectors")[:, 0] > 0
    if not system.usesPeriodicBoundaryConditions():  # OpenMM still has a box, but nbocl will have none
        box = default_box(system)
        rotations[fractional] = box.T @ rotations[fractional] @ np.linalg.inv(box.T)
        translations[fractional], fractional[:] = translations[fractional] @ box, False
    return site_kinds.symmetry_sites(indices, parents, rotations, translations, fractional)
