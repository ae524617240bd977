"""What the tests of nbocl run share."""

import csv
import subprocess
import sys
import time
from pathlib import Path

from nbocl.io.checkpoint import read_checkpoint

FILES = ["water.pdb", "--forcefield", "amber14/tip3p.xml"]
WATER = ["run", *FILES, "--coulomb", "reaction-field", "--seed", 7]
OFTEN = ["--output-interval", 10, "--log-interval", 4]


def log(name):
    with open(name) as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def assert_fails(outcome, *words):
    assert outcome.status == 1
    (message,) = [line for line in outcome.err.splitlines() if line.startswith("error: ")]
    assert all(word in message for word in words), message


def assert_same_run(first, second):
    first, second = Path(first), Path(second)
    assert first.read_bytes() == second.read_bytes()
    assert first.with_suffix(".csv").read_text() == second.with_suffix(".csv").read_text()
    one, other = (read_checkpoint(path.with_suffix(".chk"))[1] for path in (first, second))
    assert {name: one[name].tobytes() for name in one} == {name: other[name].tobytes() for name in other}


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def start_and_wait(arguments, log_size, name="run.csv"):
    """Start nbocl in a process of its own, and return it once its log has grown to this many bytes."""
    process = subprocess.Popen(
        [sys.executable, "-m", "nbocl", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    while not (Path(name).exists() and Path(name).stat().st_size >= log_size):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.001)
    return process
