"""Time the scoring of a small system's frames, by this checkout and by an earlier release, in turns.

    mkdir release && git archive COMMIT nbocl kernels | tar -x -C release
    ln -sfn ../kernels release/nbocl/kernels
    python benchmarks/frames.py CASE release --device gpu --profile

CASE is a folder with topol.top and conf.gro. Each frame is those coordinates with like molecules shuffled,
shifted and shaken, in a box of its own, so that no list serves two frames. `rerun` is the command itself,
from its first frame to its last row, with a reader that has the frames in memory.
"""

import argparse
import contextlib
import cProfile
import importlib
import io
import os
import pickle
import pstats
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np

DISTINCT = 256  # frames; a longer series goes through them again
BREATHING = 0.003  # the spread of a box's edges, as in 3 nm of water at constant pressure
TOLERANCE = 2e-6  # of the sum of the terms' sizes
CUTOFF = 1.0
COUNTS = {"rerun": (2048, 65536), "compute_frames": (1024, 8192), "with_forces": (1024, 2048)}
"""On a GPU, the frames in a turn of the release and of the checkout."""


def load(case):
    import nbocl

    return nbocl.load(case / "topol.top", case / "conf.gro"), nbocl.Settings(CUTOFF)


def make_frames(system):
    """Return float32 positions and boxes. The water must come last."""
    random, start = np.random.default_rng(0), system.topology.select("water")[0]
    frames = np.tile(system.positions, (DISTINCT, 1, 1))
    for frame in frames:
        frame[start:] = random.permutation(frame[start:].reshape(-1, 3, 3)).reshape(-1, 3)
    frames += random.uniform(0, 1, (DISTINCT, 1, 3)) + random.normal(0, 0.002, frames.shape)
    scales = random.normal(1, BREATHING, (DISTINCT, 1, 1))
    return (scales * frames).astype(np.float32), (scales * system.box).astype(np.float32).astype(float)


class Worker:
    """Runs in a process that has one copy of nbocl. Each method returns µs a frame, and the energies."""

    def __init__(self, options, folder):
        import nbocl

        self.options, self.folder = options, folder
        self.frames, self.boxes = (np.load(folder / f"{name}.npy") for name in ("frames", "boxes"))
        system, self.settings = load(options.case)
        self.particles = system.particles
        self.nonbonded = nbocl.Nonbonded(self.particles, self.settings, options.device)

    def compute_frames(self, count, forces=False):
        rows = np.arange(count) % DISTINCT
        frames, boxes = self.frames[rows], self.boxes[rows]
        start = time.perf_counter()
        series = self.nonbonded.compute_frames(frames, boxes=boxes, forces=forces)
        return 1e6 * (time.perf_counter() - start) / count, np.column_stack(list(series.terms.values()))

    def with_forces(self, count):
        return self.compute_frames(count, forces=True)

    def rerun(self, count):
        """The time includes making the buffers, which the command does anew."""
        from nbocl.cli import main

        for name in ("workflows.rerun.frames", "cli.rerun.command"):  # the release has only the second
            with contextlib.suppress(ModuleNotFoundError):
                module = importlib.import_module(f"nbocl.{name}")
        frames = [
            module.Frame(n, 0.1 * n, self.frames[n % DISTINCT], self.boxes[n % DISTINCT])
            for n in range(count)
        ]
        times = []

        class InMemory(list):
            count, truncated, cut = len(frames), False, False

        @contextlib.contextmanager
        def timed(*arguments, bar=module.progress_bar):
            """The progress bar is open for just as long as frames are scored and written."""
            with bar(*arguments) as progress:
                times.append(time.perf_counter())
                yield progress
                times.append(time.perf_counter())

        case, output = self.options.case, self.folder / f"{os.getpid()}.csv"
        arguments = [case / "topol.top", case / "conf.gro", "-t", case / "conf.gro", "-o", output, "--force"]
        arguments += ["--cutoff", CUTOFF, "--device", self.options.device]
        with (
            mock.patch.multiple(module, Trajectory=lambda *_: InMemory(frames), progress_bar=timed),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            try:
                main(["rerun", *map(str, arguments)])
            except SystemExit as ending:
                if ending.code:
                    raise
        table = np.loadtxt(output, delimiter=",", skiprows=1, usecols=range(2, 8))
        return 1e6 * (times[1] - times[0]) / count, table

    def profile(self, count):
        """Return a report of each command's time on the device, and of each function's on the host."""
        import nbocl
        from nbocl.engine.batch.transfer import BatchTransfer
        from nbocl.opencl.timeline import recording

        frames, boxes = (each[np.arange(count) % DISTINCT] for each in (self.frames, self.boxes))
        times = Counter()
        with (
            recording(overlap=False) as timeline,
            nbocl.Nonbonded(self.particles, self.settings, self.options.device) as nonbonded,
        ):
            for _ in range(2):
                nonbonded.compute_frames(frames, boxes=boxes, forces=False)
                spans = timeline.take()
            grids = Counter(nonbonded.settings_for(box).pme_grid for box in self.boxes)
            lines = [f"Frames in a batch: {nonbonded._batch_size() or 1}. PME grids: {dict(grids)}"]
        for span in spans:
            times[span.name] += (span.end - span.start) / count
        lines.append(f"On the device, each command alone, {times.total():.2f} µs a frame:")
        lines += [f"{each:10.2f}  {name}" for name, each in times.most_common()]

        for name in ("compute_frames", "rerun"):
            waits = []

            def wait(transfer, original=BatchTransfer.wait, waits=waits):
                start = time.perf_counter()
                reports = original(transfer)
                waits.append((start, time.perf_counter(), len(reports)))
                return reports

            with mock.patch.object(BatchTransfer, "wait", wait):
                getattr(self, name)(count)
            if len(waits) > 2:  # between two waits, the host hands out one batch and launches another
                starts, ends, sizes = np.array(waits).T
                busy, idle = (1e6 * np.median(x) / sizes[0] for x in (starts[1:] - ends[:-1], ends - starts))
                lines.append(f"{name}: the host works for {busy:.2f} µs a frame, and waits for {idle:.2f}")
        with cProfile.Profile() as profile:
            self.nonbonded.compute_frames(frames, boxes=boxes, forces=False)
        lines.append("On the host in compute_frames, by cProfile, in µs a frame without and with callees:")
        functions = sorted(pstats.Stats(profile).stats.items(), key=lambda item: -item[1][2])
        for (file, _, name), (_, _, own, whole, _) in functions[:14]:
            lines.append(f"{1e6 * own / count:10.2f}{1e6 * whole / count:10.2f}  {Path(file).name} {name}")
        return "\n".join(lines)


def serve(options):
    worker, answers = Worker(options, options.serve), sys.stdout.buffer
    for line in sys.stdin:
        name, count = line.split()
        answer = worker.nonbonded.device if name == "device" else getattr(worker, name)(int(count))
        pickle.dump(answer, answers)
        answers.flush()


def start(copy, folder):
    command = [sys.executable, __file__, *sys.argv[1:], "--serve", folder]
    path = os.pathsep.join([str(copy.resolve()), os.environ.get("PYTHONPATH", "")])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, **pipes)


def ask(servers, name, count):
    """Have the servers work at once, and return their answers."""
    for server in servers:
        server.stdin.write(f"{name} {count}\n".encode())
        server.stdin.flush()
    return [pickle.load(server.stdout) for server in servers]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("release", type=Path, help="a folder with the release's package")
    parser.add_argument("--device", required=True, choices=("gpu", "cpu"))
    parser.add_argument("--turns", type=int, help="by default 3 on a GPU, and 1 on a CPU")
    parser.add_argument("--profile", action="store_true", help="say where this checkout's time goes")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options)
    if not (options.release / "nbocl" / "kernels").is_dir():
        parser.error(f"{options.release} has no nbocl/kernels")
    sys.path.insert(0, str(checkout := Path(__file__).parents[1]))
    counts = COUNTS if options.device == "gpu" else dict.fromkeys(COUNTS, (DISTINCT, DISTINCT))
    with tempfile.TemporaryDirectory() as folder:
        frames, boxes = make_frames(load(options.case)[0])
        np.save(Path(folder, "frames.npy"), frames), np.save(Path(folder, "boxes.npy"), boxes)
        servers = [start(copy, folder) for copy in (options.release, checkout)]
        print(f"{ask(servers, 'device', 0)[1]}\n{frames.shape[1]} atoms, cutoff {CUTOFF} nm, PME")
        ask(servers, "compute_frames", DISTINCT)  # both compile
        print(f"{'µs a frame':16}{'release':>10}{'checkout':>10}{'ratio':>8}{'energies differ by':>20}")
        agree = True
        for name in COUNTS:
            pairs = list(zip(servers, counts[name], strict=True))
            turns = [
                [ask([server], name, count)[0] for server, count in pairs]
                for _ in range(options.turns or (3 if options.device == "gpu" else 1))
            ]
            before, now = np.median([[each[0] for each in turn] for turn in turns], axis=0)
            (_, expected), (_, found) = turns[-1]
            expected = expected[np.arange(len(found)) % DISTINCT]
            error = (np.abs(found - expected).max(axis=1) / np.abs(expected).sum(axis=1)).max()
            agree &= bool(error < TOLERANCE)
            print(f"{name:16}{before:10.1f}{now:10.1f}{before / now:8.2f}{error:20.1e}", flush=True)
        if options.profile:
            print(*ask(servers[1:], "profile", counts["compute_frames"][1]))
        for server in servers:
            server.communicate()
    if not agree:
        sys.exit(f"the energies differ by more than {TOLERANCE:g} of the terms' sizes")


if __name__ == "__main__":
    main()
