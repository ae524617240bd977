"""Energies between groups, against OpenMM with parameters switched off, and GROMACS's energy groups."""

import itertools
from dataclasses import replace

import gromacs
import numpy as np
import openmm
import pytest
from chains import SETTINGS, Chains, frame
from pool import BOX, lj_table, scattered
from samples import CHAIN, gromacs_top, openmm_state
from scipy.spatial.transform import Rotation

import nbocl
from nbocl.model.settings import ewald_alpha


def openmm_energy(particles, settings, positions, charged, dispersive):
    """Return the energy when only the marked atoms keep their charge, or their Lennard-Jones term."""
    system, force, exceptions = openmm.System(), openmm.NonbondedForce(), particles.exceptions
    force.setNonbondedMethod(force.PME)
    force.setExceptionsUsePeriodicBoundaryConditions(True)
    force.setCutoffDistance(settings.cutoff)
    force.setPMEParameters(ewald_alpha(settings), 80, 80, 80)  # converged, at its order of 5
    for atom in zip(
        particles.charges * charged, particles.sigma, particles.epsilon * dispersive, strict=True
    ):
        system.addParticle(1)
        force.addParticle(*atom)
    own = zip(exceptions.charge_product, exceptions.c6, exceptions.c12, strict=True)
    values = dict(zip(map(tuple, exceptions.pairs.tolist()), own, strict=True))
    for i, j in particles.exclusions.tolist():
        product, c6, c12 = values.get((i, j), (0, 0, 0))
        sigma, epsilon = ((c12 / c6) ** (1 / 6), c6**2 / (4 * c12)) if c6 else (1, 0)
        force.addException(i, j, product * charged[[i, j]].all(), sigma, epsilon * dispersive[[i, j]].all())
    system.addForce(force)
    system.setDefaultPeriodicBoxVectors(*np.diag(BOX))
    return openmm_state(system, positions)[0]


def test_entries_are_openmms_with_the_other_groups_switched_off():
    chains, positions, labels = Chains.drawn("lorentz-berthelot"), frame(box=BOX), np.arange(120) // 2 % 3
    particles, none = chains.particles(), np.zeros(120, bool)
    with chains.calculator() as nonbonded:
        found = nonbonded.compute(positions, BOX, groups=nbocl.Groups(labels, mesh=True)).groups

    def energies(*groups):
        kept = np.isin(labels, groups)
        halves = ((kept, none), (none, kept))
        return np.array([openmm_energy(particles, chains.settings, positions, *half) for half in halves])

    first, second = energies(0), energies(2)
    for entry, (coulomb, lj) in {
        (0, 0): first,
        (2, 2): second,
        (0, 2): energies(0, 2) - first - second,
    }.items():
        # An entry is what is left of self and mesh terms of 2000 kJ/mol, each good to 1e-5.
        assert found.coulomb[entry] == pytest.approx(coulomb, abs=0.02)
        assert found.lj[entry] == pytest.approx(lj, rel=1e-4)


@gromacs.needs_gromacs
def test_short_range_entries_are_gromacs_energy_groups(tmp_path):
    settings, box, count = replace(SETTINGS["table"], tail_correction=False), np.diag(BOX), 30
    turned = Rotation.random(count, np.random.default_rng(0)).as_matrix() @ (CHAIN - CHAIN.mean(axis=0)).T
    positions = (scattered(count, apart=0.7)[:, None] + turned.transpose(0, 2, 1)).reshape(-1, 3)
    labels = np.random.default_rng(0).integers(0, 3, len(positions))

    explicit = replace(settings, ewald_alpha=ewald_alpha(settings))
    options = gromacs.options(explicit) | {"energygrps": "G0 G1 G2"}
    index = {"System": labels >= 0} | {f"G{group}": labels == group for group in range(3)}
    files = {
        "run.top": gromacs_top(count=count),
        "run.mdp": "".join(f"{key} = {value}\n" for key, value in options.items()),
        "run.ndx": "".join(
            f"[ {name} ]\n" + "".join(f"{atom + 1}\n" for atom in np.flatnonzero(members))
            for name, members in index.items()
        ),
        "frame.g96": gromacs.frame_text(positions, box),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    gromacs.gmx(
        tmp_path,
        "grompp",
        "-f",
        "run",
        "-c",
        "frame.g96",
        "-p",
        "run",
        "-n",
        "run",
        "-o",
        "run",
        "-maxwarn",
        "5",
    )
    gromacs.gmx(tmp_path, "mdrun", "-deffnm", "run", "-rerun", "frame.g96", "-nb", "cpu", "-nt", "1")
    gromacs.gmx(tmp_path, "energy", "-f", "run.edr", "-o", "run.xvg", "-dp", answer="LJ\nCoul\n\n")
    lines = (tmp_path / "run.xvg").read_text().splitlines()
    names = [line.split('"')[1] for line in lines if line.startswith("@ s") and " legend " in line]
    theirs = dict(zip(names, map(float, lines[-1].split()[1:]), strict=True))

    # The chain's two types go into the other tests' table, whose kernels are already compiled.
    loaded, (c6, c12) = nbocl.load(tmp_path / "run.top").particles, lj_table()
    sigma, epsilon = np.add.outer([0.3, 0.25], [0.3, 0.25]) / 2, np.sqrt(np.outer([0.5, 0.2], [0.5, 0.2]))
    c6[2:4, 2:4], c12[2:4, 2:4] = 4 * epsilon * sigma**6, 4 * epsilon * sigma**12
    types = np.tile([2, 3, 2, 3, 2], count)
    particles = nbocl.Particles.from_table(
        loaded.charges, types, c6, c12, exclusions=loaded.exclusions, exceptions=loaded.exceptions
    )
    with nbocl.Nonbonded(particles, settings) as nonbonded:
        found = nonbonded.compute(positions, box, groups=nbocl.Groups(labels)).groups

    for a, b in itertools.combinations_with_replacement(range(3), 2):
        for term, matrix in (("Coul", found.coulomb), ("LJ", found.lj)):
            parts = [theirs[f"{term}-{kind}:G{a}-G{b}"] for kind in ("SR", "14")]
            assert abs(matrix[a, b] - sum(parts)) < 5e-5 * sum(map(abs, parts)), (term, a, b, parts)
