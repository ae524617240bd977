"""Small systems for the tests of files and commands, and OpenMM's answers for them."""

import functools
from pathlib import Path

import mdtraj
import numpy as np
import openmm
from openmm import app, unit

import nbocl

DATA = Path(__file__).resolve().parents[1] / "data"
AMBER14 = ["amber14-all.xml", "amber14/tip3p.xml"]
COULOMB = 138.93545764438198

# A chain of five atoms in nm, with no symmetry.
CHAIN = np.array(
    [[1.0, 1.0, 1.0], [1.15, 1.0, 1.0], [1.2, 1.14, 1.0], [1.35, 1.16, 1.05], [1.4, 1.3, 1.09]],
)

FCC = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
FCC_SUM_6, FCC_SUM_12 = 14.45392104, 12.13188020  # Σ (nearest distance / r)ⁿ, of Lennard-Jones and Ingham
ARGON_SIGMA, ARGON_SPACING = 0.34, 0.53


@functools.cache
def peptide():
    return app.PDBFile(str(DATA / "peptide.pdb"))


def bare_peptide():
    """Return the peptide without solvent or box."""
    model = app.Modeller(peptide().topology, peptide().positions)
    model.delete([residue for residue in model.topology.residues() if residue.name in ("HOH", "NA", "CL")])
    model.topology.setPeriodicBoxVectors(None)
    return model


def few_waters(count=12):
    water = app.PDBFile(str(DATA / "water.pdb"))
    model = app.Modeller(water.topology, water.positions)
    model.delete(list(model.topology.residues())[count:])
    return model


def argon_crystal(cells):
    """Return the particles, positions and box, and the energy and pressure of the endless crystal."""
    positions = ARGON_SPACING * (np.indices((cells,) * 3).reshape(3, -1).T[:, None] + FCC).reshape(-1, 3)
    sixth = (ARGON_SIGMA / (ARGON_SPACING / np.sqrt(2))) ** 6
    repulsion, dispersion = 2 * len(positions) * np.array([FCC_SUM_12 * sixth**2, -FCC_SUM_6 * sixth])
    particles = nbocl.Particles(np.zeros(len(positions)), ARGON_SIGMA, 1.0)
    return (
        particles,
        positions,
        [cells * ARGON_SPACING] * 3,
        repulsion + dispersion,
        4 * repulsion + 2 * dispersion,
    )


def write_pdb(path, model):
    with open(path, "w") as file:
        app.PDBFile.writeFile(model.topology, model.positions, file)
    return path


def write_gro(path, positions, box_line="3 3 3", velocities=None):
    values = positions if velocities is None else np.hstack([positions, velocities])
    rows = [
        f"    1MOL      C{index + 1:5d}" + "".join(f"{value:8.3f}" for value in row)
        for index, row in enumerate(values)
    ]
    path.write_text("\n".join(["title", str(len(rows)), *rows, box_line, ""]))
    return path


def write_trajectory(path, positions, box=None, topology=None, times=None):
    """Write frames with mdtraj, in the format that the name asks for."""
    if topology is None:
        topology = mdtraj.Topology()
        chain = topology.add_chain()
        for _ in range(positions.shape[1]):
            topology.add_atom("AR", mdtraj.element.argon, topology.add_residue("AR", chain))
    frames = mdtraj.Trajectory(np.array(positions, np.float32), topology, time=times)
    if box is not None:
        frames.unitcell_vectors = np.broadcast_to(box, (len(positions), 3, 3)).astype(np.float32)
    frames.save(str(path), **({"precision": 5} if path.suffix == ".gro" else {}))
    return path


def openmm_state(system, positions, box=None, classes=None):
    """Return the Reference platform's energy and forces, of the forces of the named classes or of all."""
    system = openmm.XmlSerializer.clone(system)
    for force in system.getForces():
        force.setForceGroup(0 if classes is None or type(force).__name__ in classes else 1)
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    if box is not None:
        context.setPeriodicBoxVectors(*np.array(box))
    context.setPositions(positions)
    context.computeVirtualSites()
    state = context.getState(getEnergy=True, getForces=True, groups={0})
    return (
        state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole),
        state.getForces(asNumpy=True).value_in_unit_system(unit.md_unit_system),
    )


def gromacs_top(rule=2, nrexcl=3, pairs="1 4 1\n2 5 1", parameters="", molecule="", count=1):
    """Return a topology of the five-atom chain, with atoms of the types A, B, A, B, A."""
    types = {"A": (0.3, 0.5), "B": (0.25, 0.2)}
    if rule == 1:
        types = {name: (4 * well * size**6, 4 * well * size**12) for name, (size, well) in types.items()}
    return f"""\
[ defaults ]
1 {rule} yes 0.5 0.8
[ atomtypes ]
A 6 12.0 0 A {types["A"][0]} {types["A"][1]}
B 7 14.0 0 A {types["B"][0]} {types["B"][1]}
{parameters}
[ moleculetype ]
MOL {nrexcl}
[ atoms ]
1 A 1 MOL C 1  0.4
2 B 1 MOL C 2 -0.3
3 A 1 MOL C 3  0.2
4 B 1 MOL C 4 -0.5
5 A 1 MOL C 5  0.2
[ bonds ]
1 2 1 0.15 1000
2 3 1 0.15 1000
3 4 1 0.15 1000
4 5 1 0.15 1000
[ pairs ]
{pairs}
{molecule}
[ system ]
chain
[ molecules ]
MOL {count}
"""
