"""Long checks of v-rescale, the barostat and the pressure tensor, against GROMACS.

    python benchmarks/couplings.py bilayer FOLDER   # a Martini bilayer: energy and area per lipid
    python benchmarks/couplings.py slab             # the surface tension of TIP3P
    python benchmarks/couplings.py diffusion        # and its self-diffusion
    python benchmarks/couplings.py water            # the mean and the width of its volume at 1 bar
    python benchmarks/couplings.py crystal          # the same for a Lennard-Jones model of platinum

FOLDER holds system.top and minimized.gro. The engines can run at the same time, and be compared afterwards:

    python benchmarks/couplings.py slab --only nbocl --json nbocl.json &
    python benchmarks/couplings.py slab --only gromacs --json gromacs.json; wait
    python benchmarks/couplings.py --compare nbocl.json gromacs.json

Both start from one structure, and couple as strongly, so a slow relaxation is the same in both. GROMACS gets
a wide list buffer and a high LINCS order, as its defaults bias a membrane's pressure and cholesterol's
temperature. It also gets the crystal's compressibility, and moves the box every five steps, since the
error of its method grows with that interval. nbocl keeps its defaults.
Every error is one standard error, from ten blocks of the run.
"""

import argparse
import itertools
import json
import math
import os
import re
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import mdtraj
import numpy as np
from ensemble import BLOCKS, DATA, block_means, mean_and_error
from peer_gromacs import coordinates, run_gmx

import nbocl
from nbocl.dynamics.conditions import PRESSURE_TIME
from nbocl.model import ewald_alpha
from nbocl.model.constants import WATER_COMPRESSIBILITY
from nbocl.model.molecules import Molecules

SHIFTED = dict(lj_modifier="potential-shift", tail_correction=False, convention="gromacs")
WATER = nbocl.Settings(0.9, tolerance=1e-4, **SHIFTED)
MARTINI = nbocl.Settings(1.1, "reaction-field", dielectric=math.inf, relative_permittivity=15, **SHIFTED)
METAL = nbocl.Settings(0.9, "cutoff", **SHIFTED)
PLATINUM = dict(sigma=0.2535, epsilon=32.6, mass=195.08, lattice=0.3924)
LIPIDS = ("DPPC", "DIPC", "CHOL")
LAGS = (2, 8)  # in frames of 1 ps, between which the slope of the mean squared displacement is taken
SERIES = ("Potential", "Temperature", "Pres-XX", "Pres-YY", "Pres-ZZ", "Box-X", "Box-Y", "Box-Z")


@dataclass(frozen=True)
class Check:
    """Times are in ps."""

    settings: nbocl.Settings
    dt: float
    temperature: float
    warm_up: float
    length: float
    interval: float  # between samples
    pressure: float | None = None
    barostat: str = "isotropic"
    compressibility: float = WATER_COMPRESSIBILITY  # for GROMACS alone, in 1/bar


CHECKS = {
    "bilayer": Check(
        MARTINI, 0.02, 310, warm_up=2000, length=10000, interval=4, pressure=1, barostat="semi-isotropic"
    ),
    "slab": Check(WATER, 0.002, 300, warm_up=50, length=1000, interval=0.05),
    "diffusion": Check(WATER, 0.002, 300, warm_up=20, length=500, interval=1),
    "water": Check(WATER, 0.002, 300, warm_up=50, length=4000, interval=0.5, pressure=1),
    "crystal": Check(
        METAL, 0.004, 300, warm_up=50, length=8000, interval=0.5, pressure=1, compressibility=4e-7
    ),
}


def water(name):
    """Return the project's box of TIP3P: as it is, or as a slab in a box three times as high."""
    system = nbocl.load(DATA / "water.pdb", forcefield="amber14/tip3p.xml")
    positions = Molecules(system).wrapped(Molecules(system).joined(system.positions, system.box), system.box)
    return replace(system, positions=positions, box=system.box * [1, 1, 3 if name == "slab" else 1])


def water_topology(system):
    particles, lengths = system.particles, system.constraints.lengths
    lines = ["[ defaults ]", "1 2", "[ atomtypes ]"]
    lines += [f"T{n} 0 0 A {particles.sigma[n]} {particles.epsilon[n]}" for n in range(3)]
    lines += ["[ moleculetype ]", "SOL 2", "[ atoms ]"]
    lines += [f"{n + 1} T{n} 1 MOL C 1 {particles.charges[n]} {system.masses[n]}" for n in range(3)]
    lines += ["[ settles ]", f"1 1 {lengths.min()} {lengths.max()}", "[ exclusions ]", "1 2 3", "2 3"]
    return "\n".join([*lines, "[ system ]", "water", "[ molecules ]", f"SOL {len(particles) // 3}", ""])


def write_crystal(folder):
    """Write 6 × 6 × 6 face-centred cubic cells."""
    sigma, epsilon, mass, lattice = PLATINUM.values()
    positions = [half for half in itertools.product(range(12), repeat=3) if sum(half) % 2 == 0]
    lines = ["[ defaults ]", "1 2", "[ atomtypes ]", f"PT {mass} 0 A {sigma} {epsilon}"]
    lines += ["[ moleculetype ]", "MOL 0", "[ atoms ]", "1 PT 1 MOL C 1"]
    lines += ["[ system ]", "crystal", "[ molecules ]", f"MOL {len(positions)}", ""]
    (folder / "system.top").write_text("\n".join(lines))
    (folder / "minimized.gro").write_text(
        coordinates(np.array(positions) * lattice / 2, 6 * lattice * np.eye(3))
    )


def input_folder(name, arguments, temporary):
    """Return the folder that holds system.top and minimized.gro, from which both engines start."""
    if name == "bilayer":
        return arguments.folder.resolve()
    if name == "crystal":
        write_crystal(temporary)
    else:
        system = water(name)
        (temporary / "system.top").write_text(water_topology(system))
        (temporary / "minimized.gro").write_text(coordinates(system.positions, system.box))
    return temporary


def run_nbocl(name, check, arguments, inputs):
    """Return the device, the samples of each of SERIES and, for diffusion, the frames of the oxygens."""
    deadline = time.monotonic() + arguments.time_limit
    system = nbocl.load(inputs / "system.top", inputs / "minimized.gro")
    options = dict(pressure=check.pressure, barostat=check.barostat) if check.pressure else {}
    options |= dict(dt=check.dt, temperature=check.temperature, thermostat="v-rescale", seed=arguments.seed)
    rows, frames = [], []
    with nbocl.Simulation(system, check.settings, device=arguments.device, **options) as simulation:
        simulation.draw_velocities(check.temperature)
        simulation.step(round(check.warm_up / check.dt))
        edges = system.box.diagonal()
        while len(rows) < round(check.length / check.interval) and time.monotonic() < deadline:
            simulation.step(round(check.interval / check.dt))
            now, edges = simulation.measure(), simulation.box.diagonal() if check.pressure else edges
            rows.append([now.potential, now.temperature, *now.pressure_tensor.diagonal(), *edges])
            if name == "diffusion":
                frames.append(simulation.positions()[::3])
        return simulation.device, dict(zip(SERIES, np.transpose(rows), strict=True)), np.array(frames)


def mdp(name, check, seed):
    settings, interval = check.settings, round(check.interval / check.dt)
    options = {
        "dt": check.dt,
        "nsteps": round((check.warm_up + check.length) / check.dt),
        **dict.fromkeys(("nstcalcenergy", "nstenergy", "nstcomm"), interval),
        "nstxout-compressed": interval * (name == "diffusion"),
        **{"rcoulomb": settings.cutoff, "rvdw": settings.cutoff, "vdw-modifier": "potential-shift"},
        **{"verlet-buffer-tolerance": -1, "rlist": settings.cutoff + 0.3, "nstlist": 25},
        **{"tcoupl": "v-rescale", "tc-grps": "System", "tau-t": 1, "ref-t": check.temperature},
        **{"gen-vel": "yes", "gen-temp": check.temperature, "gen-seed": seed, "ld-seed": seed},
    }
    if settings.coulomb == "pme":
        options |= {"coulombtype": "PME", "ewald-rtol": math.erfc(ewald_alpha(settings) * settings.cutoff)}
        options |= {"fourierspacing": 0.08, "nsttcouple": 25, "nstpcouple": 5}
    elif name == "bilayer":
        options |= {
            "coulombtype": "reaction-field",
            "epsilon-r": settings.relative_permittivity,
            "epsilon-rf": 0,
        }
        options |= {"nstlist": 20, "nsttcouple": 10, "nstpcouple": 10, "lincs-order": 12, "lincs-iter": 2}
    else:
        options |= {"rlist": settings.cutoff + 0.1, "nsttcouple": 5, "nstpcouple": 5}
    if check.pressure:
        # Only the ratio of the compressibility to the coupling time counts.
        modes = 1 if check.barostat == "isotropic" else 2
        options |= {"pcoupl": "C-rescale", "pcoupltype": check.barostat.replace("-", "")}
        options |= {"tau-p": 2 * PRESSURE_TIME, "compressibility": f"{2 * check.compressibility} " * modes}
        options |= {"ref-p": f"{check.pressure} " * modes}
    return options


def run_gromacs(name, check, arguments, inputs):
    """Return what :func:`run_nbocl` does."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, series = Path(temporary), {}
        edges = np.loadtxt((inputs / "minimized.gro").read_text().splitlines()[-1:])[:3]
        if not check.pressure:
            series = dict(zip(SERIES[-3:], edges, strict=True))
        lines = (f"{key} = {value}\n" for key, value in mdp(name, check, arguments.seed).items())
        (folder / "run.mdp").write_text("".join(lines))
        files = "-p", inputs / "system.top", "-c", inputs / "minimized.gro"
        run_gmx(arguments.gmx, folder, "grompp", "-f", "run", *files, "-o", "run", "-maxwarn", "5")
        options = ["-ntmpi", "1", "-ntomp", str(arguments.threads), "-pin", "off", "-notunepme"]
        if arguments.time_limit < math.inf:
            options += ["-maxh", str(arguments.time_limit / 3600)]
        run_gmx(arguments.gmx, folder, "mdrun", "-deffnm", "run", *options)

        wanted = "".join(f"{each}\n" for each in SERIES if each not in series)
        run_gmx(arguments.gmx, folder, "energy", "-f", "run", "-o", "run", answer=wanted + "\n")
        names = re.findall(r'@ s\d+ legend "(.*)"', (folder / "run.xvg").read_text(encoding="latin-1"))
        table = np.loadtxt(folder / "run.xvg", comments=("#", "@"), encoding="latin-1")
        series |= dict(zip(names, table[table[:, 0] > check.warm_up + check.dt, 1:].T, strict=True))
        frames = None
        if name == "diffusion":
            with mdtraj.formats.XTCTrajectoryFile(str(folder / "run.xtc")) as file:
                wrapped, times, *_ = file.read()
            frames = np.unwrap(wrapped[times > check.warm_up + check.dt, ::3], period=edges[0], axis=0)
        log = (folder / "run.log").read_text(encoding="latin-1")
    device = re.search(r"#0: (.*?), compute cap", log) or re.search(r"Brand: +(.*)", log)
    return device[1], series, frames


ENGINES = {"nbocl": run_nbocl, "gromacs": run_gromacs}


def report(name, series, frames, folder):
    """Return each quantity's mean and error, by its label."""
    potential, temperature, xx, yy, zz, x, y, z = (series[each] for each in SERIES)
    values = {"potential energy, kJ/mol": potential, "temperature, K": temperature}
    if name == "bilayer":
        residues = mdtraj.load(folder / "minimized.gro").topology.residues
        in_a_leaflet = sum(residue.name in LIPIDS for residue in residues) / 2
        values |= {"area per lipid, nm²": x * y / in_a_leaflet, "volume, nm³": x * y * z}
        values |= {"lateral pressure, bar": (xx + yy) / 2, "normal pressure, bar": zz}
    elif name == "slab":  # it has two surfaces, and 10 bar nm are 1 mN/m
        values["surface tension, mN/m"] = z * (zz - (xx + yy) / 2) / 20
    elif CHECKS[name].pressure:
        volume = x * y * z
        # To first order, the mean of this series is the standard deviation, and has the same error.
        width = ((volume - volume.mean()) ** 2 + volume.var()) / (2 * volume.std())
        values |= {"volume, nm³": volume, "its standard deviation, nm³": width}
    else:
        early, late = (((frames[lag:] - frames[:-lag]) ** 2).sum(axis=2).mean(axis=1) for lag in LAGS)
        values["self-diffusion, 1e-9 m²/s"] = 1000 * (late - early[: len(late)]) / (6 * (LAGS[1] - LAGS[0]))
    if min(map(len, values.values())) < BLOCKS:
        raise SystemExit(f"{len(potential)} samples are too few; raise --length or --time-limit")
    return {label: mean_and_error(block_means(each)) for label, each in values.items()}


def show(reports):
    """Print each engine's numbers and, if both have run, their differences in standard errors."""
    for name, sides in reports.items():
        print(
            f"{name}: "
            + "; ".join(f"{side} {each['ps']:g} ps on {each['device']}" for side, each in sides.items())
        )
        for label in next(iter(sides.values()))["values"]:
            pairs = [each["values"][label] for each in sides.values()]
            line = f"  {label:28}" + "".join(f"{mean:14.7g} ± {error:<8.2g}" for mean, error in pairs)
            if len(pairs) == 2:
                (first, first_error), (second, second_error) = pairs
                line += f"{(first - second) / math.hypot(first_error, second_error):+6.1f} σ"
            print(line)


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("check", nargs="?", choices=CHECKS)
    add("folder", nargs="?", type=Path, help="for bilayer: the folder of its files")
    add("--length", type=float, help="ps to sample (default: the check's own)")
    add("--warm-up", type=float, help="ps before that")
    add(
        "--time-limit", type=float, default=math.inf, help="seconds after which an engine reports what it has"
    )
    add("--device", help="the device for nbocl")
    add("--gmx", default="gmx", help="GROMACS's command")
    add(
        "--threads",
        type=int,
        default=min(8, len(os.sched_getaffinity(0))),
        help="GROMACS's (default: up to 8)",
    )
    add("--seed", type=int, default=1)
    add("--only", choices=ENGINES, help="run one engine")
    add("--json", type=Path, help="also write the numbers to this file")
    add("--compare", nargs="+", type=Path, metavar="JSON", help="run nothing, and compare these files")
    arguments = parser.parse_args()
    if (arguments.check is None) == (arguments.compare is None):
        parser.error("give either a check or --compare")
    if (arguments.check == "bilayer") != (arguments.folder is not None):
        parser.error("bilayer needs a folder, and nothing else takes one")
    return arguments


def main():
    arguments, reports = parse(), {}
    for path in arguments.compare or ():
        for name, sides in json.loads(path.read_text()).items():
            reports.setdefault(name, {}).update(sides)
    if name := arguments.check:
        times = {
            key: value for key in ("length", "warm_up") if (value := getattr(arguments, key)) is not None
        }
        check, reports[name] = replace(CHECKS[name], **times), {}
        for side in [arguments.only] if arguments.only else ENGINES:
            with tempfile.TemporaryDirectory() as temporary:
                inputs = input_folder(name, arguments, Path(temporary))
                device, series, frames = ENGINES[side](name, check, arguments, inputs)
            values, length = (
                report(name, series, frames, arguments.folder),
                len(series["Potential"]) * check.interval,
            )
            reports[name][side] = {"device": device, "ps": length, "values": values}
    if arguments.json:
        arguments.json.write_text(json.dumps(reports))
    show(reports)


if __name__ == "__main__":
    main()
