"""One one-core MPI rank against two, on DHFR tiled 2 × 2 × 2: the calculator, and ``nbocl rerun``.

    python benchmarks/ranks.py 5dfr_solv-cube_equil.pdb [--trace trace.json]

Each timed rank is bound to a core of its own and PoCL is given one thread, so this needs Linux and two idle
cores. The frames are consecutive steps of a simulation, so pair lists are rebuilt as often as in dynamics.
For rerun each is also shifted at random, so that it needs a search of its own, as saved frames do.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import pyopencl as cl
from mesh_sizes import mesh_sizes
from openmm import app, unit

import nbocl
from nbocl import cli
from nbocl.bench.report import trace_events
from nbocl.bench.systems import tiled
from nbocl.model.molecules import Molecules
from nbocl.opencl import timeline
from nbocl.parallel.halo_exchange import HaloExchange

FORCE_FIELD = ["amber99sb.xml", "tip3p.xml"]
CUTOFF = 0.9  # nm
WARM_UP = 12  # frames that compile the kernels and, with a second search, size the lists


def prepare(pdb, folder, frames, times):
    """Write the tiled system and its frames, for the calculator, and for rerun."""
    system = nbocl.load(pdb, forcefield=FORCE_FIELD)
    system = replace(system, settings=nbocl.Settings(cutoff=CUTOFF))
    system = replace(system, positions=Molecules(system).joined(system.positions, system.box))
    with nbocl.Simulation(system, temperature=300, seed=0) as simulation:
        steps = []
        for _ in range(WARM_UP + frames):
            simulation.step()
            steps.append(simulation.positions())
    large = tiled(system, times)
    moves = np.array(steps) - system.positions
    moves -= np.rint(moves @ np.linalg.inv(system.box)) @ system.box
    positions = large.positions + np.tile(moves, (1, times**3, 1))
    np.save(folder / "frames.npy", positions)
    (folder / "system.pickle").write_bytes(pickle.dumps((large.particles, large.settings, large.box)))
    (folder / "system.xml").write_text(openmm.XmlSerializer.serialize(tiled_openmm_system(pdb, times)))
    with mdtraj.formats.XTCTrajectoryFile(str(folder / "frames.xtc"), "w") as file:
        shifted = positions + np.random.default_rng(0).uniform(-2, 2, (len(positions), 1, 3))
        file.write(shifted.astype(np.float32), box=np.broadcast_to(large.box, (len(positions), 3, 3)))
    return len(large.particles)


def tiled_openmm_system(pdb, times):
    """Return the nonbonded part of the tiled system, in the form that rerun reads."""
    topology = app.PDBFile(str(pdb)).topology
    small = app.ForceField(*FORCE_FIELD).createSystem(topology, app.PME, CUTOFF * unit.nanometer)
    (source,) = (force for force in small.getForces() if isinstance(force, openmm.NonbondedForce))
    atoms = [source.getParticleParameters(atom) for atom in range(source.getNumParticles())]
    exceptions = [source.getExceptionParameters(number) for number in range(source.getNumExceptions())]
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*(times * vector for vector in small.getDefaultPeriodicBoxVectors()))
    force.setNonbondedMethod(force.PME)
    force.setCutoffDistance(CUTOFF)
    for start in range(0, times**3 * len(atoms), len(atoms)):
        for parameters in atoms:
            system.addParticle(1)
            force.addParticle(*parameters)
        for first, second, *parameters in exceptions:
            force.addException(start + first, start + second, *parameters)
    system.addForce(force)
    return system


def start(ranks, job, folder):
    """Start this script on each rank, to do one of the jobs."""
    command = ["mpiexec", "-n", str(ranks), sys.executable, __file__, str(folder), "--job", job]
    one_thread = dict.fromkeys(
        ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT", "OPENBLAS_NUM_THREADS"), "1"
    )
    return subprocess.Popen(
        command, env=os.environ | ({} if job == "trace" else one_thread), stdout=subprocess.PIPE, text=True
    )


def run_job(ranks, job, folder):
    with start(ranks, job, folder) as process:
        text, _ = process.communicate()
    if process.returncode:
        sys.exit(f"{job} failed on {ranks} ranks")
    return json.loads(text)


def rerun_seconds(ranks, folder):
    """Return the time a frame takes once rerun is under way, and that of the whole command."""
    began = time.perf_counter()
    with start(ranks, "rerun", folder) as process:
        arrivals = [time.perf_counter() for line in process.stdout if line[0].isdigit()]
    if process.returncode:
        sys.exit(f"rerun failed on {ranks} ranks")
    # Rows come in rounds, one from each rank, so time from the end of one round to the end of another.
    rounds = arrivals[WARM_UP - 1 :: ranks]
    return (rounds[-1] - rounds[0]) / (len(rounds) - 1) / ranks, time.perf_counter() - began


def load(folder):
    return *pickle.loads((folder / "system.pickle").read_bytes()), np.load(folder / "frames.npy", "r")


def time_one_domain(folder, comm):
    """The plain calculator, which has none of the distributed one's overhead."""
    particles, settings, box, frames = load(folder)
    seconds = []
    with nbocl.Nonbonded(particles, settings, device="cpu") as nonbonded:
        for frame in frames:
            positions, began = np.array(frame), time.perf_counter()
            nonbonded.compute(positions, box, energy=False)
            seconds.append(time.perf_counter() - began)
    return np.mean(seconds[WARM_UP:])


def steps_of(nonbonded, frames, box, comm):
    """Yield the start and end of each step, from when all ranks have their positions."""
    for frame in frames:
        positions = frame[nonbonded.atoms]
        comm.Barrier()
        began = time.perf_counter()
        (positions,) = nonbonded.migrate(positions, box)
        nonbonded.compute(positions, box, energy=False)
        yield began, time.perf_counter()


def time_distributed(folder, comm):
    particles, settings, box, frames = load(folder)
    with nbocl.DistributedNonbonded(particles, settings, device="cpu") as nonbonded:
        seconds = [end - began for began, end in steps_of(nonbonded, frames, box, comm)]
    return np.max(comm.allgather(seconds), axis=0)[WARM_UP:].mean()


def count_mesh(folder, comm):
    """Return the most that any rank holds, transforms and sends of the mesh."""
    particles, settings, box, frames = load(folder)
    with nbocl.DistributedNonbonded(particles, settings, device="cpu") as nonbonded:
        nonbonded.migrate(frames[0][nonbonded.atoms], box)
        evaluation, sizes = nonbonded._evaluation, mesh_sizes(nonbonded)
        sizes |= {"visitors": len(evaluation.visits.halo), "halo atoms": len(evaluation.exchange.halo)}
    return {name: max(comm.allgather(size)) for name, size in sizes.items()}


def trace(folder, comm):
    """Return each rank's commands and exchanges over a few steps, in µs of the host's clock."""
    particles, settings, box, frames = load(folder)
    exchanges = []
    for name in ("exchange_positions", "exchange_forces"):
        setattr(HaloExchange, name, timed(getattr(HaloExchange, name), exchanges))
    with timeline.recording() as recording, nbocl.DistributedNonbonded(particles, settings) as nonbonded:
        for step, _ in enumerate(steps_of(nonbonded, frames[: WARM_UP + 5], box, comm), start=1):
            if step == WARM_UP:
                recording.take()
                exchanges.clear()
        lead = device_clock_lead(nonbonded._call._local)
        spans = [span._replace(start=span.start - lead, end=span.end - lead) for span in recording.take()]
    return comm.gather(spans + exchanges)


def device_clock_lead(queue):
    """Return how far, in µs, the device's clock is ahead of the host's, from when markers were enqueued."""
    leads = []
    for _ in range(20):
        before, marker = time.perf_counter(), cl.enqueue_marker(queue)
        marker.wait()
        leads.append(marker.profile.queued / 1e3 - 1e6 * before)
    return min(leads)


def timed(method, spans):
    def wrapper(*arguments):
        began = time.perf_counter()
        answer = method(*arguments)
        spans.append(timeline.Span(method.__name__, "MPI", 1e6 * began, 1e6 * time.perf_counter()))
        return answer

    return wrapper


def write_trace(path, by_rank):
    """Write the spans for ui.perfetto.dev, and print how much of the halo exchange the local kernel hides."""
    events = []
    for rank, rows in enumerate(by_rank):
        spans = [timeline.Span(*row) for row in rows]
        events += trace_events(rank, f"rank {rank}", spans, start=0)  # the ranks share a clock
        exchanges = [span for span in spans if span.name == "exchange_positions"]
        local = [span for span in spans if span.queue == "local"]
        pairs = [span for span in local if span.name == "pair_forces"]
        total = sum(span.end - span.start for span in exchanges)
        print(
            f"rank {rank}: the halo exchange takes {total / len(exchanges) / 1e3:.2f} ms a step; "
            f"{overlap(exchanges, pairs) / total:.0%} of it overlaps the local pair kernel, and "
            f"{overlap(exchanges, local) / total:.0%} some command of the local queue"
        )
    path.write_text(json.dumps({"traceEvents": events}))


def overlap(these, those):
    return sum(max(min(a.end, b.end) - max(a.start, b.start), 0) for a in these for b in those)


def do_job(job, folder):
    """Run as one rank; if it is timed, on a core of its own."""
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    if job not in ("trace", "count"):
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[comm.rank]])
    if job == "rerun":
        sys.stdout.reconfigure(line_buffering=True)
        return cli.main(["rerun", "--device", "cpu", str(folder / "system.xml"), str(folder / "frames.xtc")])
    answer = JOBS[job](folder, comm)
    if comm.rank == 0:
        print(json.dumps(answer))


JOBS = {"one domain": time_one_domain, "distributed": time_distributed, "trace": trace, "count": count_mesh}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pdb", type=Path, help="DHFR in water, from OpenMM's benchmarks")
    parser.add_argument("--frames", type=int, default=120, help="how many are timed")
    parser.add_argument("--turns", type=int, default=3, help="of the calculators; ratios are their medians")
    parser.add_argument("--tile", type=int, default=2, help="copies along each edge")
    parser.add_argument("--trace", type=Path, help="write a trace of two ranks on the default device instead")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        return do_job(arguments.job, arguments.pdb)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        atoms = prepare(arguments.pdb, folder, 5 if arguments.trace else arguments.frames, arguments.tile)
        print(f"{atoms:,} atoms, PME, cutoff {CUTOFF} nm")
        if arguments.trace:
            return write_trace(arguments.trace, run_job(2, "trace", folder))
        for ranks in (2, 8):
            counts = run_job(ranks, "count", folder)
            print(f"each of {ranks} ranks:", ", ".join(f"{count:,} {name}" for name, count in counts.items()))
        jobs, turns = ((1, "one domain"), (1, "distributed"), (2, "distributed")), []
        for _ in range(arguments.turns):
            turns.append([1e3 * run_job(*job, folder) for job in jobs])
            print("ms a call in this turn:", *np.round(turns[-1], 1), file=sys.stderr)
        plain, one, two = np.median(turns, axis=0)
        over_plain, over_one, _ = np.median(turns / np.array(turns)[:, 2:], axis=0)
        print(f"Nonbonded, one core:            {plain:7.1f} ms a call")
        print(f"DistributedNonbonded, one rank: {one:7.1f} ms a call")
        print(f"DistributedNonbonded, two:      {two:7.1f} ms a call")
        print(f"  {over_one:.2f} times one rank, {over_plain:.2f} times Nonbonded", flush=True)
        (one, whole_one), (two, whole_two) = (rerun_seconds(ranks, folder) for ranks in (1, 2))
        print(f"rerun, one rank:                {1e3 * one:7.1f} ms a frame, {whole_one:.1f} s in all")
        print(f"rerun, two:                     {1e3 * two:7.1f} ms a frame, {whole_two:.1f} s in all")
        print(f"  {one / two:.2f} times one rank, {whole_one / whole_two:.2f} with loading and compiling")


if __name__ == "__main__":
    main()
