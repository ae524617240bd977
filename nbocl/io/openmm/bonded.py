"""Bonded terms, constraints and virtual sites from an OpenMM System."""

import re
from typing import Any

import numpy as np

from ...model.arrays import Floats, as_indices, frozen, unordered_pair_keys
from ...model.bonded import Bonded, Constraints, Terms
from ...model.sites import Sites
from .values import canonical, custom_terms, describe, read_rows, unitless

# For each kind of term: how many atoms and how many parameters it has.
SHAPES = {
    "bonds": (2, 2),
    "angles": (3, 2),
    "periodic_torsions": (4, 3),
    "rb_torsions": (4, 6),
    "impropers": (4, 2),
    "cmap": (8, 1),
}
# For each class of force: the kind of its terms, and OpenMM's word for one.
STANDARD_FORCES = {
    "HarmonicBondForce": ("bonds", "Bond"),
    "HarmonicAngleForce": ("angles", "Angle"),
    "PeriodicTorsionForce": ("periodic_torsions", "Torsion"),
    "RBTorsionForce": ("rb_torsions", "Torsion"),
}
# How the CHARMM, Amber, force-field XML and GROMACS readers write a harmonic improper, and the factor on k.
IMPROPER_FORMS = {
    "k*min(dtheta,2*pi-dtheta)^2;dtheta=abs(theta-theta0)": 1.0,
    "k*(theta-theta0)^2": 1.0,
    "0.5*k*(thetap-theta0)^2;thetap=step(-(theta-theta0+pi))*2*pi+theta+step(theta-theta0-pi)*(-2*pi)": 0.5,
}


def read_bonded(forces: list[Any], atoms: int) -> Bonded:
    """Return the terms of a system's bonded forces, and the names of those that have another form."""
    tables = {kind: [np.zeros((0, sum(shape)))] for kind, shape in SHAPES.items()}
    maps: list[Floats] = []
    unsupported = []
    for force in forces:
        name = type(force).__name__
        if name in STANDARD_FORCES:
            kind, term = STANDARD_FORCES[name]
            getter, count = getattr(force, f"get{term}Parameters"), getattr(force, f"getNum{term}s")()
            tables[kind].append(read_rows(getter, count, sum(SHAPES[kind])))
        elif name == "CMAPTorsionForce":
            table = read_rows(force.getTorsionParameters, force.getNumTorsions(), 9)
            tables["cmap"].append(np.column_stack([table[:, 1:], table[:, 0] + len(maps)]))
            for size, energies in map(force.getMapParameters, range(force.getNumMaps())):
                maps.append(frozen(np.reshape(unitless(energies), (size, size))))
        elif name == "CustomTorsionForce" and (impropers := _read_impropers(force)) is not None:
            tables["impropers"].append(impropers)
        elif not _is_empty(force):
            unsupported.append(describe(force))

    def terms(kind: str, table: Floats) -> Terms:
        width = SHAPES[kind][0]
        return Terms(as_indices(table[:, :width], kind, atoms), frozen(table[:, width:].copy()))

    joined = {kind: np.vstack(parts) for kind, parts in tables.items()}
    bonds = joined.pop("bonds")
    urey_bradley = _is_urey_bradley(bonds[:, :2], joined["angles"][:, :3])
    return Bonded(
        bonds=terms("bonds", bonds[~urey_bradley]),
        urey_bradley=terms("bonds", bonds[urey_bradley]),
        **{kind: terms(kind, table) for kind, table in joined.items()},
        cmap_maps=tuple(maps),
        unsupported=tuple(unsupported),
    )


def read_constraints(system: Any) -> Constraints:
    """Return the constrained distances of an OpenMM System."""
    table = read_rows(system.getConstraintParameters, system.getNumConstraints(), 3)
    pairs = as_indices(table[:, :2], "constraints", system.getNumParticles())
    return Constraints(pairs, frozen(table[:, 2].copy()))


def read_sites(system: Any) -> Sites:
    """Return the virtual sites of an OpenMM System, and the names of the kinds that have another form."""
    atoms = system.getNumParticles()
    sites = {index for index in range(atoms) if system.isVirtualSite(index)}
    known, unsupported = [], set()
    for index in sorted(sites):
        site = system.getVirtualSite(index)
        name = type(site).__name__
        parents = [site.getParticle(parent) for parent in range(site.getNumParticles())]
        if not sites.isdisjoint(parents):
            unsupported.add(f"{name} built on another site")
        elif name == "OutOfPlaneSite":
            known.append([index, *parents, site.getWeight12(), site.getWeight13(), site.getWeightCross()])
        elif name in ("TwoParticleAverageSite", "ThreeParticleAverageSite"):
            weights = [site.getWeight(parent) for parent in range(len(parents))]
            if abs(sum(weights) - 1) > 1e-5:
                unsupported.add(f"{name} whose weights do not sum to 1")
            else:
                known.append([index, *[*parents, parents[1]][:3], *[*weights, 0][1:3], 0])
        else:
            unsupported.add(name)
    table = np.reshape(known, (-1, 7))
    return Sites(
        indices=as_indices(table[:, 0], "virtual sites", atoms),
        parents=as_indices(table[:, 1:4], "parents of virtual sites", atoms),
        weights=frozen(table[:, 4:].astype(np.float64)),
        unsupported=tuple(sorted(unsupported)),
    )


def _read_impropers(force: Any) -> Floats | None:
    form = re.sub(r"3\.14159\d*", "pi", canonical(force.getEnergyFunction())).replace(";pi=pi", "")
    atoms, values = custom_terms(force, "Torsion", 4)
    if form not in IMPROPER_FORMS or values.keys() != {"k", "theta0"}:
        return None
    return np.column_stack([atoms, values["theta0"], IMPROPER_FORMS[form] * values["k"]])


def _is_empty(force: Any) -> bool:
    counters = ("getNumBonds", "getNumAngles", "getNumTorsions")
    return any(getattr(force, counter)() == 0 for counter in counters if hasattr(force, counter))


def _is_urey_bradley(bonds: Floats, angles: Floats) -> np.ndarray:
    """Say which bonds join the two ends of an angle, other than the real bonds of a three-membered ring."""
    keys = unordered_pair_keys(bonds)
    real_bonds = unordered_pair_keys(np.vstack([angles[:, :2], angles[:, 1:]]))
    return np.isin(keys, unordered_pair_keys(angles[:, ::2])) & ~np.isin(keys, real_bonds)
