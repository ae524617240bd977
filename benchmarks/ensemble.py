"""Long checks of the dynamics, against OpenMM in mixed precision.

    python benchmarks/ensemble.py drift 5dfr_solv-cube_equil.pdb    # energy drift and constraints of DHFR
    python benchmarks/ensemble.py water                             # TIP3P at 300 K and 1 bar
    python benchmarks/ensemble.py all-bonds                         # drift of a peptide with rigid bonds
    python benchmarks/ensemble.py lone-pairs                        # and of one with lone pairs

The two engines can run at the same time, and be compared afterwards:

    python benchmarks/ensemble.py water --only nbocl --json nbocl.json &
    python benchmarks/ensemble.py water --only openmm --json openmm.json; wait
    python benchmarks/ensemble.py --compare nbocl.json openmm.json

Every error is one standard error, from ten blocks of the run.
"""

import argparse
import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openmm
from openmm import app, unit
from scipy.spatial import cKDTree

import nbocl

DT, TEMPERATURE, PRESSURE, FRICTION = 0.002, 300.0, 1.0, 1.0  # ps, K, bar, 1/ps
KT = 0.00831446261815324 * TEMPERATURE  # kJ/mol
BLOCKS = 10
RDF_EDGES = np.linspace(0.24, 1.0, 77)  # nm
DATA = Path(__file__).resolve().parents[1] / "data"
Report = dict[str, Any]


class Sample(NamedTuple):
    """Energies in kJ/mol; positions and the edges of a rectangular box in nm."""

    potential: float
    kinetic: float
    positions: np.ndarray
    edges: np.ndarray | None


class NboclEngine:
    """A system in nbocl, under the thermostat."""

    def __init__(
        self, system: Any, positions: Any, pressure: float | None, arguments: argparse.Namespace
    ) -> None:
        self._system, self._device = nbocl.from_openmm(system, positions), arguments.device
        self._simulation = nbocl.Simulation(
            self._system,
            dt=DT,
            temperature=TEMPERATURE,
            pressure=pressure,
            friction=FRICTION,
            seed=arguments.seed,
            device=self._device,
        )
        self.device = self._simulation.device

    def step(self, steps: int) -> None:
        self._simulation.step(steps)

    def switch_to_nve(self) -> None:
        """Continue at constant energy."""
        state = {"positions": self._simulation.positions(), "velocities": self._simulation.velocities()}
        self._simulation.close()
        self._simulation = nbocl.Simulation(replace(self._system, **state), dt=DT, device=self._device)

    def sample(self) -> Sample:
        now, box = self._simulation.measure(), self._simulation.box
        edges = None if box is None else np.diagonal(box)
        return Sample(now.potential, now.kinetic, self._simulation.positions(), edges)


class OpenMMEngine:
    """The same in OpenMM, with its Monte Carlo barostat."""

    def __init__(
        self, system: Any, positions: Any, pressure: float | None, arguments: argparse.Namespace
    ) -> None:
        system = openmm.XmlSerializer.clone(system)
        if pressure is not None:
            barostat = openmm.MonteCarloBarostat(pressure, TEMPERATURE, 25)
            barostat.setRandomNumberSeed(arguments.seed)
            system.addForce(barostat)
        thermostat = openmm.LangevinMiddleIntegrator(TEMPERATURE, FRICTION, DT)
        thermostat.setRandomNumberSeed(arguments.seed)
        self._integrator = openmm.CompoundIntegrator()
        for integrator in (thermostat, openmm.VerletIntegrator(DT)):
            integrator.setConstraintTolerance(arguments.constraint_tolerance)
            self._integrator.addIntegrator(integrator)
        platform = openmm.Platform.getPlatformByName(arguments.platform)
        properties = {"Precision": "mixed"} if "Precision" in platform.getPropertyNames() else {}
        self._context = openmm.Context(system, self._integrator, platform, properties)
        self._context.setPositions(positions)
        self._context.applyConstraints(arguments.constraint_tolerance)
        self._context.computeVirtualSites()
        self._context.setVelocitiesToTemperature(TEMPERATURE, arguments.seed)
        self.device = " ".join([arguments.platform, *properties.values()])

    def step(self, steps: int) -> None:
        self._integrator.step(steps)

    def switch_to_nve(self) -> None:
        """Continue at constant energy."""
        self._integrator.setCurrentIntegrator(1)

    def sample(self) -> Sample:
        state = self._context.getState(getEnergy=True, getPositions=True)
        energies = state.getPotentialEnergy(), state.getKineticEnergy()
        arrays = state.getPositions(asNumpy=True), state.getPeriodicBoxVectors(asNumpy=True)
        potential, kinetic, positions, box = map(unitless, (*energies, *arrays))
        return Sample(potential, kinetic, positions, np.diagonal(box))


ENGINES = {"nbocl": NboclEngine, "openmm": OpenMMEngine}


def unitless(quantity: Any) -> Any:
    return quantity.value_in_unit_system(unit.md_unit_system)


def build(path: Path, *force_fields: str) -> tuple[Any, Any]:
    """Return a PDB file and its OpenMM System."""
    structure = app.PDBFile(str(path))
    system = app.ForceField(*force_fields).createSystem(
        structure.topology, app.PME, 0.9, app.HBonds, ewaldErrorTolerance=5e-4, removeCMMotion=False
    )
    return structure, system


def bare_peptide(constraints: Any) -> tuple[Any, Any]:
    """Return the project's peptide and its OpenMM System, with no solvent whose drift would hide its own."""
    structure = app.PDBFile(str(DATA / "peptide.pdb"))
    model = app.Modeller(structure.topology, structure.positions)
    model.delete([residue for residue in model.topology.residues() if residue.name in ("HOH", "NA", "CL")])
    field = app.ForceField("amber14-all.xml")
    return model, field.createSystem(model.topology, constraints=constraints, removeCMMotion=False)


def with_all_bonds() -> tuple[Any, np.ndarray]:
    """Return the OpenMM System and positions of the peptide with every bond constrained."""
    model, system = bare_peptide(app.AllBonds)
    return system, np.array(unitless(model.positions))


def with_lone_pairs() -> tuple[Any, np.ndarray]:
    """The same with bonds to hydrogen constrained, and two charged lone pairs on each carbonyl oxygen."""
    model, system = bare_peptide(app.HBonds)
    (nonbonded,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    excepted = [nonbonded.getExceptionParameters(index)[:2] for index in range(nonbonded.getNumExceptions())]
    carried = {atom: [atom] for atom in range(system.getNumParticles())}
    for residue in model.topology.residues():
        atoms = {atom.name: atom.index for atom in residue.atoms()}
        if not atoms.keys() >= {"O", "C", "CA"}:
            continue
        oxygen, frame = atoms["O"], ([1, 0, 0], [1, -1, 0], [0, -1, 1])
        charge, sigma, epsilon = map(unitless, nonbonded.getParticleParameters(oxygen))
        nonbonded.setParticleParameters(oxygen, charge / 2, sigma, epsilon)
        for side in (0.026, -0.026):
            site = system.addParticle(0)
            nonbonded.addParticle(charge / 4, sigma, 0)
            parents = [oxygen, atoms["C"], atoms["CA"]]
            system.setVirtualSite(site, openmm.LocalCoordinatesSite(parents, *frame, [0.015, side, 0]))
            for other in carried[oxygen]:
                nonbonded.addException(other, site, 0, 1, 0)
            carried[oxygen].append(site)
    for one, other in excepted:  # a lone pair is excluded from whatever its oxygen has an exception with
        for pair in list(itertools.product(carried[one], carried[other]))[1:]:
            nonbonded.addException(*pair, 0, 1, 0)
    sites = system.getNumParticles() - len(carried)
    return system, np.vstack([unitless(model.positions), np.zeros((sites, 3))])


PEPTIDES = {"all-bonds": with_all_bonds, "lone-pairs": with_lone_pairs}


def samples(
    engine: NboclEngine | OpenMMEngine, length: float, arguments: argparse.Namespace
) -> Iterator[Sample]:
    """Yield samples for this many ps. At the time limit it stops, once each block has two."""
    for number in range(max(2 * BLOCKS, round(length / arguments.interval))):
        if time.monotonic() > arguments.deadline and number >= 2 * BLOCKS:
            print(f"The time limit cut the run short, at {number * arguments.interval:g} of {length:g} ps")
            return
        engine.step(round(arguments.interval / DT))
        yield engine.sample()


def block_means(values: Any) -> np.ndarray:
    values = np.asarray(values)[len(values) % BLOCKS :]
    return values.reshape(BLOCKS, -1, *values.shape[1:]).mean(axis=1)


def mean_and_error(independent: np.ndarray) -> list[Any]:
    error = independent.std(axis=0, ddof=1) / np.sqrt(len(independent))
    return [independent.mean(axis=0).tolist(), error.tolist()]


def check_drift(side: str, arguments: argparse.Namespace) -> Report:
    """Rounding makes the energy a random walk, so its changes from block to block are independent."""
    if arguments.check in PEPTIDES:
        (system, positions), length = PEPTIDES[arguments.check](), 200
    else:
        structure, system = build(arguments.structure, "amber99sb.xml", "tip3p.xml")
        positions, length = structure.positions, 1000
    constraints = [system.getConstraintParameters(index) for index in range(system.getNumConstraints())]
    first, second, lengths = map(
        np.array, zip(*((i, j, unitless(r)) for i, j, r in constraints), strict=True)
    )
    engine = ENGINES[side](system, positions, None, arguments)
    engine.step(round(arguments.warm_up / DT))
    engine.switch_to_nve()
    totals, worst = [], 0.0
    for sample in samples(engine, arguments.length or length, arguments):
        totals.append(sample.potential + sample.kinetic)
        distances = np.linalg.norm(sample.positions[first] - sample.positions[second], axis=1)
        worst = max(worst, float(np.abs(distances / lengths - 1).max()))
    atoms = sum(not system.isVirtualSite(index) for index in range(system.getNumParticles()))
    freedom = 3 * atoms - len(lengths) - 3
    block_time = len(totals) // BLOCKS * arguments.interval / 1000
    return {
        "device": engine.device,
        "ps": len(totals) * arguments.interval,
        "drift": mean_and_error(np.diff(block_means(totals)) / (block_time * KT * freedom)),
        "fluctuation": mean_and_error(np.sqrt(block_means(np.diff(totals) ** 2 / 2)) / KT),
        "constraint_error": worst,
    }


def check_water(side: str, arguments: argparse.Namespace) -> Report:
    structure, system = build(DATA / "water.pdb", "amber14/tip3p.xml")
    molecules = system.getNumParticles() // 3
    mass = sum(unitless(system.getParticleMass(index)) for index in range(3 * molecules))
    engine = ENGINES[side](system, structure.positions, PRESSURE, arguments)
    engine.step(round(arguments.warm_up / DT))
    rows, distributions = [], []
    for sample in samples(engine, arguments.length or 2000, arguments):
        rows.append([mass / sample.edges.prod() / 602.214076, sample.potential / molecules, sample.kinetic])
        distributions.append(radial_distribution(sample.positions[::3], sample.edges))
    density, potential, kinetic = np.transpose(rows)
    half_freedom = 3 * molecules  # the canonical mean is this times kT, and the variance this times (kT)²
    variance, error = mean_and_error(block_means((kinetic - kinetic.mean()) ** 2) / (half_freedom * KT**2))
    return {
        "device": engine.device,
        "ps": len(rows) * arguments.interval,
        "density": mean_and_error(block_means(density)),
        "potential": mean_and_error(block_means(potential)),
        "kinetic_mean": mean_and_error(block_means(kinetic) / (half_freedom * KT)),
        "kinetic_width": [variance**0.5, error / (2 * variance**0.5)],
        "distribution": mean_and_error(block_means(distributions)),
    }


def radial_distribution(positions: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return g(r) in the bins between RDF_EDGES."""
    tree = cKDTree(positions % edges % edges, boxsize=edges)  # twice, since -1e-17 % edge is the edge
    pairs = np.diff(tree.count_neighbors(tree, RDF_EDGES))
    return pairs / (len(positions) ** 2 / edges.prod() * 4 / 3 * np.pi * np.diff(RDF_EDGES**3))


def show(reports: dict[str, Report]) -> None:
    """Print each engine's numbers and, if both have run, their differences in standard errors."""
    labels = {
        "drift": "drift, kT/ns a degree of freedom",
        "fluctuation": "total energy's fluctuation, kT",
        "density": "density, g/mL",
        "potential": "potential energy, kJ/mol a molecule",
        "kinetic_mean": "kinetic energy: mean / canonical",
        "kinetic_width": "kinetic energy: width / canonical",
    }
    for side, report in reports.items():
        print(f"{side}: {report['ps']:g} ps on {report['device']}")
        for name in filter(report.__contains__, labels):
            print(f"  {labels[name]:38}{report[name][0]:12.6g} ± {report[name][1]:.2g}")
        if "constraint_error" in report:
            print(f"  {'worst constraint error, relative':38}{report['constraint_error']:12.2g}")
        if "distribution" in report:
            values, errors = np.array(report["distribution"])
            peak = values.argmax()
            label = f"O-O g(r) at its peak, {RDF_EDGES[peak : peak + 2].mean():.3f} nm"
            print(f"  {label:38}{values[peak]:12.6g} ± {errors[peak]:.2g}")
    if reports.keys() != ENGINES.keys():
        return
    print("nbocl minus openmm:")
    for name in ("drift", "fluctuation", "density", "potential", "distribution"):
        if all(name in report for report in reports.values()):
            (ours, our_error), (theirs, their_error) = (np.array(reports[side][name]) for side in ENGINES)
            difference, error = ours - theirs, np.hypot(our_error, their_error)
            if name in labels:
                print(f"  {labels[name]:38}{difference:12.3g} ± {error:.2g} ({difference / error:+.1f} σ)")
                continue
            scores = difference[error > 0] / error[error > 0]
            print(
                f"  O-O g(r) in {len(scores)} shells: at most {np.abs(difference).max():.2g}; "
                f"RMS {np.sqrt(np.mean(scores**2)):.2f} σ, worst {np.abs(scores).max():.1f} σ"
            )


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("check", nargs="?", choices=("drift", "water", *PEPTIDES))
    add("structure", nargs="?", type=Path, help="for drift: the PDB file of DHFR in water")
    add("--length", type=float, help="ps to sample (default: 1000 for drift, 2000 for water, else 200)")
    add("--warm-up", type=float, default=20, help="ps under the thermostat before that (default: 20)")
    add("--interval", type=float, default=1, help="ps between samples (default: 1)")
    add("--time-limit", type=float, default=np.inf, help="seconds after which an engine reports what it has")
    add("--device", help="the device for nbocl")
    add("--platform", default="CUDA", help="OpenMM's (default: CUDA)")
    add("--constraint-tolerance", type=float, default=1e-7, help="OpenMM's (default: 1e-7, near nbocl's)")
    add("--seed", type=int, default=1)
    add("--only", choices=ENGINES, help="run one engine")
    add("--json", type=Path, help="also write the numbers to this file")
    add("--compare", nargs="+", type=Path, metavar="JSON", help="run nothing, and compare these files")
    arguments = parser.parse_args()
    if (arguments.check is None) == (arguments.compare is None):
        parser.error("give either a check or --compare")
    if (arguments.check == "drift") != (arguments.structure is not None):
        parser.error("drift needs a PDB file, and nothing else takes one")
    arguments.interval = max(1, round(arguments.interval / DT)) * DT
    return arguments


def main() -> None:
    arguments, reports = parse(), {}
    if arguments.compare:
        for path in arguments.compare:
            reports |= json.loads(path.read_text())
    else:
        for side in [arguments.only] if arguments.only else ENGINES:
            arguments.deadline = time.monotonic() + arguments.time_limit
            reports[side] = (check_water if arguments.check == "water" else check_drift)(side, arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(reports))
    show(reports)


if __name__ == "__main__":
    main()
