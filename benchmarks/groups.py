"""Time the matrix of energies between residues, changes of parameters, and many frames a call, on DHFR.

    python benchmarks/groups.py 5dfr_solv-cube_equil.pdb --device gpu

The frames are successive steps of a run. If gmx is on the PATH, `gmx mdrun -rerun` scores them with 64 energy
groups, its limit. That runs on the CPU, without the groups' mesh part, and its time comes from its log.
"""

import argparse
import itertools
import re
import shutil
import statistics
import time

import numpy as np
from mdtraj.formats import TRRTrajectoryFile
from peer_gromacs import Gromacs, topology

import nbocl
from nbocl.bench.systems import tiled
from nbocl.bench.timing import Workload, timed

GROMACS_GROUPS, CHANGED_ATOMS, UPDATES, ROUNDS = 64, 10, 60, 3


def report(name, microseconds, remark=""):
    print(f"{name:58} {microseconds:10.1f} µs  {remark}", flush=True)


def per_call(nonbonded, frames, box, seconds, **wanted):
    """Return the µs that a call takes, on frames that go on from where the last timing stopped."""

    def calls(count):
        for positions in itertools.islice(frames, count):
            nonbonded.compute(positions, box, **wanted)

    return timed(calls, seconds)


def time_matrix(work, frames, labels, seconds):
    """Report calls with and without groups, timed in turns, and return the µs with the short-range matrix."""
    kinds = {
        "call for forces": {"energy": False},
        "call for forces and energy": {},
        f"with the short-range matrix of {labels.max() + 1} groups": {"groups": nbocl.Groups(labels)},
        "and the mesh part of one group": {"groups": nbocl.Groups(labels, mesh=[0])},
        "with per-atom results": {"per_atom": True},
    }
    stream = itertools.cycle(frames)
    rounds = [
        [
            per_call(work.nonbonded, stream, work.system.box, seconds / ROUNDS, **each)
            for each in kinds.values()
        ]
        for _ in range(ROUNDS)
    ]
    times = np.median(rounds, axis=0)
    for name, each in zip(kinds, times, strict=True):
        report(name, each, f"{each / times[0]:.2f} calls for forces, {each / times[1]:.2f} with energy")
    return times[2]


def time_gromacs(system, frames, labels):
    """Return the µs a frame of a rerun takes, with the residues merged to fit GROMACS's limit."""
    peer = Gromacs(system, system, "gmx", on_gpu=False)
    merged = labels * (GROMACS_GROUPS - 1) // labels.max()
    index = {"System": merged >= 0} | {f"G{group}": merged == group for group in range(GROMACS_GROUPS)}
    with open(peer.path / "groups.ndx", "w") as file:
        for name, members in index.items():
            print(f"[ {name} ]", *np.flatnonzero(members) + 1, sep="\n", file=file)
    with open(peer.path / "run.mdp", "a") as file:
        print("energygrps =", *list(index)[1:], file=file)
    with TRRTrajectoryFile(str(peer.path / "frames.trr"), "w") as file:
        file.write(
            np.array(frames, np.float32), box=np.tile(system.box, (len(frames), 1, 1)).astype(np.float32)
        )
    (peer.path / "run.top").write_text(topology(system, 1, bonded=False))
    peer.gmx(
        "grompp", "-f", "run", "-c", "run.gro", "-p", "run", "-n", "groups", "-o", "run", "-maxwarn", "5"
    )
    log = peer.mdrun("run", "-rerun", "frames.trr", "-nb", "cpu")
    return 1e6 * float(re.search(r"Time: +\S+ +(\S+)", log)[1]) / len(frames)


def time_updates(system, device):
    """Report the host's time for an update, and how much longer the call after it takes."""
    particles, random = system.particles, np.random.default_rng(0)
    kinds = {"nothing": (), "charges": ("charges",), "charges and LJ": ("charges", "sigma", "epsilon")}
    updates, calls = ({name: [] for name in kinds} for _ in range(2))
    with nbocl.Nonbonded(particles, system.settings, device) as nonbonded:
        for _, (name, fields) in itertools.product(range(UPDATES), kinds.items()):
            atoms = random.choice(len(particles), CHANGED_ATOMS, replace=False)
            changes = {field: getattr(particles, field)[atoms] * random.uniform(0.9, 1) for field in fields}
            start = time.perf_counter()
            if changes:
                nonbonded.update(atoms, **changes)
            middle = time.perf_counter()
            nonbonded.compute(system.positions, system.box)
            updates[name].append(1e6 * (middle - start))
            calls[name].append(1e6 * (time.perf_counter() - middle))
    for name in list(kinds)[1:]:
        added = statistics.median(calls[name]) - statistics.median(calls["nothing"])
        title = f"update of {CHANGED_ATOMS} atoms' {name}, among {len(particles)}"
        report(title, statistics.median(updates[name]), f"and {added:+.1f} µs in the next call")


def time_series(work, frames, seconds):
    nonbonded, box = work.nonbonded, work.system.box

    def loop(forces):
        results = (nonbonded.compute(positions, box) for positions in frames)
        return [result if forces else result.energy for result in results]

    def per_frame(action):
        action()
        start, count = time.perf_counter(), 0
        while not count or time.perf_counter() - start < seconds:
            action()
            count += len(frames)
        return 1e6 * (time.perf_counter() - start) / count

    for forces, kept in ((True, "forces and energies"), (False, "energies")):
        looped = per_frame(lambda forces=forces: loop(forces))
        stacked = per_frame(lambda forces=forces: nonbonded.compute_frames(frames, box, forces=forces))
        report(
            f"a frame of compute_frames, keeping {kept}", stacked, f"{stacked / looped:.2f} of a loop's time"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pdb")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=0.4, help="for each figure")
    parser.add_argument("--tiles", type=int, default=2, help="the larger system is this many cubed DHFRs")
    options = parser.parse_args()

    loaded = nbocl.load(options.pdb, forcefield=["amber99sb.xml", "tip3p.xml"])
    residues = sum(residue.is_protein for residue in loaded.topology.residues)
    labels = np.minimum([atom.residue.index for atom in loaded.topology.atoms], residues)
    system = tiled(loaded, 1)
    work = Workload(system, options.device)
    frames = work.frames + work.frames[-2:0:-1]  # there and back, so that they can be repeated without a jump
    print(f"{work.nonbonded.device}: {len(labels)} atoms, {residues} residues and the solvent", flush=True)

    ours = time_matrix(work, frames, labels, options.seconds)
    time_series(work, frames, options.seconds)
    for each in (system, tiled(loaded, options.tiles)):
        time_updates(each, options.device)
    if shutil.which("gmx"):
        theirs = time_gromacs(system, work.frames, labels)
        report(
            f"a frame of gmx mdrun -rerun with {GROMACS_GROUPS} groups",
            theirs,
            f"{theirs / ours:.1f} times ours",
        )
    else:
        print("gmx is not on the PATH, so GROMACS is left out")


if __name__ == "__main__":
    main()
