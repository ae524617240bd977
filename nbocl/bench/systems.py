"""Systems of any size: tiled ones, and boxes of water."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from ..model import InputError, Particles, Settings, System
from ..model.bonded import Bonded, Constraints, Terms
from ..model.molecules import Molecules
from ..model.sites import Sites
from ..model.term import Term
from ..model.tiling import cell_offsets, tiled_particles
from ..workflows.simulation import Simulation

# TIP3P: Jorgensen, Chandrasekhar, Madura, Impey and Klein, J. Chem. Phys. 79, 926 (1983).
WATER = np.array([[0, 0, 0], [0.075695, 0.058588, 0], [-0.075695, 0.058588, 0]])
WATER_BONDS = np.array([[0, 1], [0, 2], [1, 2]])
WATER_SPACING = 0.3119  # nm between the sites of a cubic lattice, at the model's density
LARGEST_TILE = 12  # molecules along an edge


def tiled(system: System, times: int | tuple[int, int, int]) -> System:
    """Return copies of a periodic system side by side, so many along each axis, without a topology."""
    assert system.positions is not None and system.box is not None
    x, y, z = copies = (times,) * 3 if isinstance(times, int) else times
    cells = cell_offsets(copies)
    source, sites = system.particles, system._sites

    def values(array: NDArray) -> NDArray:
        return np.concatenate([array] * len(cells))

    def indices(array: NDArray) -> NDArray:
        return np.concatenate([array + copy * len(source) for copy in range(len(cells))])

    tables = {name: table for name, table in vars(system._bonded).items() if isinstance(table, Terms)}
    terms = {name: Terms(indices(table.atoms), values(table.parameters)) for name, table in tables.items()}
    direct = {name: values(rows) for name, rows in system._bonded.direct.items()}
    whole = Molecules(system).joined(system.positions, system.box)
    grid = system.settings.pme_grid
    return System(
        particles=tiled_particles(source, copies),
        settings=replace(system.settings, pme_grid=grid and (x * grid[0], y * grid[1], z * grid[2])),
        positions=((cells @ system.box)[:, None] + whole).reshape(-1, 3),
        box=np.diag(copies) @ system.box,
        topology=None,
        masses=values(system.masses),
        velocities=None if system.velocities is None else values(system.velocities),
        _bonded=replace(system._bonded, **terms, direct=direct),  # type: ignore[arg-type]
        constraints=Constraints(indices(system.constraints.pairs), values(system.constraints.lengths)),
        _sites=sites.tiled(len(cells), len(source)),
        _terms=tuple(_tiled_term(term, len(cells), len(source)) for term in system._terms),
    )


def _tiled_term(term: Term, copies: int, atoms: int) -> Term:
    if copies == 1:
        return term
    if not term._is_internal():
        raise InputError(f"the term {term.name!r} acts at fixed places, so its system cannot be tiled")
    rows: list[list[Any]] = []
    for first in range(0, copies * atoms, atoms):
        centres = [centre._replace(atoms=centre.atoms + first) for centre in term._centres]
        rows += [[n + first if n >= 0 else centres[~n] for n in row] for row in term._entries.tolist()]
    values = {name: np.tile(column, copies) for name, column in term.values.items()}
    return replace(term, atoms=rows, values=values)


def water_box(atoms: int, device: str | None) -> System:
    """Return a cube of liquid water with about this many atoms, at 300 K, with PME and a cutoff of 0.9 nm."""
    across = max((atoms / 3) ** (1 / 3), 6)
    times = math.ceil(across / LARGEST_TILE)
    return tiled(relaxed(water_lattice(round(across / times)), device), times)


def relaxed(system: System, device: str | None) -> System:
    """Return the system minimised and warmed to 300 K, so that pair lists last as in a real run."""
    with Simulation(system, temperature=300, friction=20, seed=0, device=device) as simulation:
        simulation.minimize(max_steps=100)
        simulation.step(1000)
        return replace(system, positions=simulation.positions(), velocities=simulation.velocities())


def water_lattice(across: int) -> System:
    """Return across³ rigid waters on a cubic lattice, turned at random."""
    count = across**3
    centres = np.indices((across,) * 3).reshape(3, -1).T * WATER_SPACING
    quaternions = np.random.default_rng(0).normal(size=(count, 4))
    rotations = scipy.spatial.transform.Rotation.from_quat(quaternions).as_matrix()
    bonds = (3 * np.arange(count)[:, None, None] + WATER_BONDS).reshape(-1, 2)
    lengths = np.linalg.norm(WATER[WATER_BONDS[:, 0]] - WATER[WATER_BONDS[:, 1]], axis=1)
    charges, epsilon = np.tile([-0.834, 0.417, 0.417], count), np.tile([0.635968, 0, 0], count)
    shapes = ((2, 2), (2, 2), (3, 2), (4, 3), (4, 6), (4, 2), (8, 1))
    no_terms = (Terms(np.zeros((0, atoms), int), np.zeros((0, parameters))) for atoms, parameters in shapes)
    return System(
        particles=Particles(charges, 0.315075, epsilon, exclusions=bonds),
        settings=Settings(cutoff=0.9),
        positions=(centres[:, None] + WATER @ rotations).reshape(-1, 3),
        box=across * WATER_SPACING * np.eye(3),
        topology=None,
        masses=np.tile([15.9994, 1.008, 1.008], count),
        velocities=None,
        _bonded=Bonded(*no_terms, (), ()),  # type: ignore[call-arg, arg-type]
        constraints=Constraints(bonds, np.tile(lengths, count)),
        _sites=Sites.empty(),
    )
