"""The checkpoint that a run finds among its outputs, and whether it may go on from it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...dynamics.views import WholeRun
from ...io.checkpoint import read_checkpoint
from ...io.gromacs.mdp import Mdp
from ...io.outputs import FilePosition
from ...io.trajectories.writer import PATCHED_BYTES, written_format
from ...model import InputError
from ..claims import Claims
from ..messages import say
from ..plots import check_plot
from .names import Outputs
from .request import Request


class StoredRun(NamedTuple):
    """The contents of a checkpoint that a workflow wrote."""

    path: Path
    header: dict[str, Any]
    arrays: dict[str, NDArray]

    @classmethod
    def read(cls, path: Path) -> "StoredRun":
        return cls(path, *read_checkpoint(path))

    @property
    def run(self) -> dict[str, Any]:
        return self.header["run"]

    @property
    def step(self) -> int:
        return int(self.arrays["step"])

    @property
    def mdp(self) -> Mdp | None:
        """The mdp with which the run was started, if any."""
        return None if self.run.get("mdp") is None else Mdp.of(self.path, self.run["mdp"])

    @property
    def contents(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        """The header and the arrays, from which a simulation is restored without reading the file again."""
        return self.header, self.arrays

    def is_state_of(self, simulation: WholeRun) -> bool:
        """Say whether a simulation stands where this run does, as after an earlier call of its ``run``."""
        run = simulation._run
        if simulation.steps != self.step or run.failures:
            return False
        with run.using() as loop:
            return np.array_equal(loop.read_state().exact, self.arrays["positions"][run.own])

    def drew(self, plot: Path) -> bool:
        """Say whether the run has drawn this file. Up to version 3, only the file's own name was stored."""
        name = plot.name if self.header["version"] < 4 else os.path.relpath(plot, self.path.parent)
        return name == self.run.get("plot")

    def position_in(self, path: Path, stored: list[Any]) -> FilePosition:
        """Return how far a table or a trajectory had been written, if it still holds the same."""
        patched = 0 if path.suffix == ".csv" else PATCHED_BYTES[written_format(path)]
        position = FilePosition(*stored).checked_in(path, patched)
        if position is None:
            raise InputError(
                f"{path} no longer holds what it did when {self.path} was written; put that file back, "
                f"or go on under another name with {self.path} among the files"
            )
        return position


def run_to_resume(request: Request) -> StoredRun | None:
    """Return the stored run that a request will resume, if any, before its files have been claimed."""
    path = request.output and Outputs.beside(request.output, None).checkpoint
    return StoredRun.read(path) if path and request.resume and path.is_file() else None


def claim_run(
    claims: Claims, path: Path, outputs: Sequence[Path], plot: Path | None, resume: bool, command: str = "run"
) -> StoredRun | None:
    """Claim a run's files and its plot. Return the run to continue, or ``None`` for a fresh start.

    Args:
        path: The checkpoint, which is among the ``outputs``.
    """
    if plot is not None:
        check_plot(plot)
    if path.resolve() in map(Path.resolve, claims.inputs):
        raise InputError(
            f"{path} is one of the inputs, and this run's own checkpoint; give -o another name for a new "
            "stage, or give the files that the run was started with, and --resume, to go on with it"
        )
    claims.claim(outputs, is_own=True)  # whether they are is decided here, with remedies that suit a run
    if not (resume and path.exists()):
        if path.is_file() and not claims.force:
            raise InputError(
                f"{path} exists; give --resume to go on from it, --force to overwrite it, or another name"
            )
        for other in outputs:
            if other.is_file() and other.stat().st_size and not claims.force:
                lacking = f", but there is no checkpoint {path} to go on from" * resume
                raise InputError(f"{other} exists{lacking}; give another name, or --force to overwrite it")
        if resume:
            say(f"There is no checkpoint {path}, so the run starts afresh")
        claims.claim([plot])
        return None
    stored = StoredRun.read(path)
    if not stored.run or stored.run.get("command", "run") != command:
        raise InputError(
            f"{path} was not written by nbocl {command}; to start a run from it, give it among the files, "
            "and give -o another name"
        )
    claims.claim([plot], is_own=plot is not None and stored.drew(plot))
    return stored
