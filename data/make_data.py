"""Make the small systems in this folder: python data/make_data.py. It takes a few minutes on one core.

OpenMM builds and equilibrates them, so that they owe nothing to the engine that they test.
"""

import random
from pathlib import Path

import mdtraj
import numpy as np
import openmm
from openmm import app, unit

FOLDER = Path(__file__).parent
FORCE_FIELD = ("amber14-all.xml", "amber14/tip3p.xml")
SEED = 1
TEMPERATURE = 300  # K
TIME_STEP = 0.002  # ps
EQUILIBRATION_STEPS = 10_000
FRAMES, STEPS_PER_FRAME = 10, 100

SEQUENCE = ("LYS", "ALA", "SER", "GLY", "ASP")
PHI, PSI = -75, 145  # polyproline II, the commonest shape of a short peptide in water
# Each atom of a side chain: its name, the three atoms that lead to it, and its bond (nm), angle and torsion.
BETA = ("CB", "C N CA", 0.153, 110, -122)
SIDE_CHAINS = {
    "GLY": [],
    "ALA": [BETA],
    "SER": [BETA, ("OG", "N CA CB", 0.142, 111, -60)],
    "ASP": [
        BETA,
        ("CG", "N CA CB", 0.152, 113, -60),
        ("OD1", "CA CB CG", 0.125, 118, -30),
        ("OD2", "CA CB CG", 0.125, 118, 150),
    ],
    "LYS": [
        BETA,
        ("CG", "N CA CB", 0.152, 114, -60),
        ("CD", "CA CB CG", 0.152, 111, 180),
        ("CE", "CB CG CD", 0.152, 111, 180),
        ("NZ", "CG CD CE", 0.149, 112, 180),
    ],
}


def extend(chain: list[np.ndarray], bond: float, angle: float, torsion: float) -> np.ndarray:
    """Return the atom that continues a chain of three with this bond (nm), angle and torsion (degrees)."""
    first, second, third = chain
    along = (third - second) / np.linalg.norm(third - second)
    normal = np.cross(second - first, along)
    normal /= np.linalg.norm(normal)
    angle, torsion = np.radians([angle, torsion])
    aside = np.cos(torsion) * np.cross(normal, along) + np.sin(torsion) * normal
    return third + bond * (np.sin(angle) * aside - np.cos(angle) * along)


def build_peptide() -> app.Modeller:
    """Return the heavy atoms of the sequence, between an acetyl and an N-methyl cap."""
    backbone = [np.array([-0.05, 0.14, 0.0]), np.zeros(3), np.array([0.152, 0.0, 0.0])]
    oxygen = extend(backbone, 0.123, 121, PSI + 180)
    residues = [("ACE", {"CH3": backbone[1], "C": backbone[2], "O": oxygen})]
    for name in (*SEQUENCE, "NME"):
        for step in ((0.133, 116, PSI), (0.146, 122, 180), (0.152, 111, PHI)):
            backbone.append(extend(backbone[-3:], *step))
        if name == "NME":
            residues.append((name, {"N": backbone[-3], "C": backbone[-2]}))
            break
        atoms = dict(zip(("N", "CA", "C"), backbone[-3:], strict=True))
        atoms["O"] = extend(backbone[-3:], 0.123, 121, PSI + 180)
        for atom, path, *step in SIDE_CHAINS[name]:
            atoms[atom] = extend([atoms[earlier] for earlier in path.split()], *step)
        residues.append((name, atoms))

    topology = app.Topology()
    chain = topology.addChain()
    for name, atoms in residues:
        residue = topology.addResidue(name, chain)
        for atom in atoms:
            topology.addAtom(atom, app.Element.getBySymbol(atom[0]), residue)
    topology.createStandardBonds()
    positions = [openmm.Vec3(*position) for _, atoms in residues for position in atoms.values()]
    return app.Modeller(topology, positions * unit.nanometer)


def equilibrate(model: app.Modeller, force_field: app.ForceField, name: str) -> app.Simulation:
    """Minimise, run at constant temperature and 1 bar, and write the last frame as a PDB file."""
    system = force_field.createSystem(
        model.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, constraints=app.HBonds
    )
    barostat = openmm.MonteCarloBarostat(1, TEMPERATURE, 10)
    barostat.setRandomNumberSeed(SEED)
    system.addForce(barostat)
    integrator = openmm.LangevinMiddleIntegrator(TEMPERATURE, 2, TIME_STEP)
    integrator.setRandomNumberSeed(SEED)
    platform = openmm.Platform.getPlatformByName("CPU")
    simulation = app.Simulation(model.topology, system, integrator, platform, {"Threads": "1"})
    simulation.context.setPositions(model.positions)
    simulation.minimizeEnergy(maxIterations=300)
    simulation.context.setVelocitiesToTemperature(TEMPERATURE, SEED)
    simulation.step(EQUILIBRATION_STEPS)

    state = simulation.context.getState(getPositions=True, enforcePeriodicBox=True)
    model.topology.setPeriodicBoxVectors(state.getPeriodicBoxVectors())
    with (FOLDER / name).open("w") as file:
        app.PDBFile.writeFile(model.topology, state.getPositions(), file)
    return simulation


def record(simulation: app.Simulation, name: str) -> None:
    """Continue the run, and write its frames as an XTC file."""
    with mdtraj.formats.XTCTrajectoryFile(str(FOLDER / name), "w") as file:
        for frame in range(1, FRAMES + 1):
            simulation.step(STEPS_PER_FRAME)
            state = simulation.context.getState(getPositions=True, enforcePeriodicBox=True)
            file.write(
                np.float32(state.getPositions(asNumpy=True).value_in_unit(unit.nanometer)),
                time=np.float32(frame * STEPS_PER_FRAME * TIME_STEP),
                step=np.int32(frame * STEPS_PER_FRAME),
                box=np.float32(state.getPeriodicBoxVectors(asNumpy=True).value_in_unit(unit.nanometer)),
            )


def main() -> None:
    random.seed(SEED)  # Modeller draws from Python's generator
    force_field = app.ForceField(*FORCE_FIELD)

    peptide = build_peptide()
    peptide.addHydrogens(force_field, platform=openmm.Platform.getPlatformByName("Reference"))
    positions = np.array(peptide.positions.value_in_unit(unit.nanometer))
    peptide.positions = [openmm.Vec3(*row) for row in positions - positions.mean(axis=0)] * unit.nanometer
    peptide.addSolvent(force_field, boxSize=openmm.Vec3(3, 3, 3), ionicStrength=0.15 * unit.molar)
    peptide.positions = np.array(peptide.positions.value_in_unit(unit.nanometer)) + 1.5  # to the middle
    record(equilibrate(peptide, force_field, "peptide.pdb"), "peptide.xtc")

    water = app.Modeller(app.Topology(), [])
    water.addSolvent(force_field, boxSize=openmm.Vec3(2.55, 2.55, 2.55))
    equilibrate(water, force_field, "water.pdb")


if __name__ == "__main__":
    main()
