"""Small systems with a solute to decouple, for the tests of the reference, the engine and dynamics."""

from dataclasses import replace

import numpy as np
from pool import PME, TYPES, lj_table, scattered, small_atoms

import nbocl
from nbocl.bench.systems import water_lattice
from nbocl.model.bonded import Constraints, Terms
from nbocl.model.box import nearest_image

SWITCHED_PME = replace(PME, lj_modifier="potential-switch", switch_distance=0.9, convention="gromacs")
"""FreeSolv's settings, but for the tail."""
CHAIN = 17
SOLUTE = np.arange(CHAIN + 2)
CUBE = 3.0 * np.eye(3)
THIN = 2.1 * np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]])
"""A rhombic dodecahedron whose faces are less than two cutoffs apart."""


def system_of(particles, settings, positions, box, bonds=()):
    """Return a system whose bonds hold its molecules together, but have no energy."""
    empty, pairs = water_lattice(1), np.array(bonds, int).reshape(-1, 2)
    return replace(
        empty,
        particles=particles,
        settings=settings,
        positions=np.array(positions, float),
        box=box,
        masses=np.full(len(particles), 12.0),
        _bonded=replace(empty._bonded, bonds=Terms(pairs, np.zeros((len(pairs), 2)))),
        constraints=Constraints(np.zeros((0, 2), int), np.zeros(0)),
    )


def chain_in_gas(settings, mixing="lorentz-berthelot", box=CUBE, count=150, charge=0.0):
    """Return a plain system. Its first atoms, SOLUTE, are a chain and two lone atoms.

    The chain is long enough to come within the cutoff of its own image. Atoms are wrapped into the box.
    """
    random, cell = np.random.default_rng(1), CUBE if box is None else box
    along = np.arange(CHAIN)
    chain = 0.9 + np.column_stack([0.05 * cell[0, 0] * along, 0.08 * (along % 2), 0.02 * along])
    others = scattered(3 * count, cell, apart=0.11)
    apart = np.linalg.norm(nearest_image((others[:, None] - chain).reshape(-1, 3), box), axis=1)
    positions = np.vstack([chain, others[apart.reshape(-1, CHAIN).min(axis=1) > 0.11]])[:count]
    positions[CHAIN + 2 : CHAIN + 5] = chain[[0, 4, 9]] + [0, 0, 0.12]  # where the soft core is felt
    if box is not None:
        positions = (positions @ np.linalg.inv(box) % 1) @ box

    atoms, bonds = small_atoms(count), np.column_stack([along[:-1], along[1:]])
    charges = atoms.charges.copy()
    charges[SOLUTE] += (charge - charges[SOLUTE].sum()) / len(SOLUTE)
    exceptions = nbocl.Exceptions(np.column_stack([along[:-3], along[3:]]), 0.1, 1e-3, 1e-6)
    pairs = {"exclusions": [*bonds, *zip(along, along[2:], strict=False), (30, 31)], "exceptions": exceptions}
    if mixing == "table":
        c6, c12 = lj_table()
        particles = nbocl.Particles.from_table(
            charges, random.integers(TYPES, size=count), c6, c12, 30 * c6, **pairs
        )
    else:
        particles = nbocl.Particles(charges, atoms.sigma, atoms.epsilon, mixing, **pairs)
    return system_of(particles, settings, positions, box, bonds)


def overlapping(system):
    """Return the positions with an atom of the rest exactly on each of the first six of the solute."""
    positions = system.positions.copy()
    positions[40:46] = positions[[0, 3, 2, 5, 8, 12]]  # with and without Lennard-Jones terms, on both sides
    return positions


def term_at_states(potential, states):
    """Return the device's energies of the last frame at these states, of the one term that they change."""
    pipeline = potential._open().pipeline
    (finder,) = pipeline.at_states(np.array(states, float))
    finder.executor.run()
    pipeline.queues.main.finish()
    return finder.read()[0]


def all_states(potential, states):
    """Return the energies of the last frame at these states, up to a constant."""
    energies = term_at_states(potential, states)
    field, box = potential._open().pipeline.force_field, potential._box
    present = field.parameter_values
    for number, state in enumerate(states):
        field.set_parameters(dict(zip(present, state, strict=True)))
        energies[number] += sum(field.host_energies(box.volume).values())
    field.set_parameters(present)
    return energies
