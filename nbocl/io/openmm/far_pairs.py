"""Which excluded pairs of a periodic OpenMM System are taken as their atoms lie, without images.

OpenMM takes no image in an exception or a custom bond unless it is told to. For atoms within three bonds the
nearest image gives the same, and mends a broken molecule too. So only pairs that reach further are *direct*.
"""

from typing import Any

import numpy as np

from ...model import Indices, InputError, System, frozen
from ...model.arrays import are_among
from ...model.graphs import components
from ...model.images import is_chemical, reaches_far
from .values import custom_terms, describe, read_rows


def direct_pairs(system: System, main: Any, pair_forces: list[Any]) -> Indices | None:
    """Return the direct ones among a system's exclusions, if there are any.

    Two molecules that only exclude each other keep the nearest image. Otherwise their energy would depend on
    the images in which they lie.

    Args:
        main: The NonbondedForce.
        pair_forces: Every CustomBondForce that holds Lennard-Jones terms of excluded pairs.
    """
    sites, (bonds, parameters), pairs = system._sites, system._bonded.bonds, system.particles.exclusions
    hosts = np.arange(len(system.masses))
    hosts[sites.indices] = sites.first_parents
    links = np.vstack([bonds[is_chemical(parameters)], system.constraints.pairs])
    if not len(far := pairs[reaches_far(hosts[pairs], links, most_links=3)]):
        return None
    listed = read_rows(main.getExceptionParameters, main.getNumExceptions(), 5)
    has_energy = are_among(far, listed[listed[:, [2, 4]].any(axis=1), :2].astype(np.int64))
    molecules = components(len(hosts), links)[hosts]
    is_direct = has_energy | (molecules[far[:, 0]] == molecules[far[:, 1]])
    is_direct &= not main.getExceptionsUsePeriodicBoundaryConditions()
    for force in pair_forces:
        own = are_among(far, custom_terms(force, "Bond", 2)[0])
        is_periodic = force.usesPeriodicBoundaryConditions()
        for first, second in far[own & has_energy & (is_direct == is_periodic)]:
            raise InputError(
                f"{describe(force)} and another force disagree on whether atoms {first} and {second} "
                "interact through images; make the exceptions and the custom bonds all periodic, or none"
            )
        is_direct[own], has_energy = not is_periodic, has_energy | own
    return frozen(far[is_direct]) if is_direct.any() else None
