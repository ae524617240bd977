"""A run's checkpoints: what goes into one, and how a run goes on from one."""

import warnings
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.constants import EXACT_PER_NM
from ..io.checkpoint import VERSION
from ..io.recognition import check_system, provenance
from ..model import InputError, box_for
from ..model.digest import atoms_digest, force_field_digest
from .conditions import Conditions, apart_from_numbers
from .md_loop import MdLoop
from .preparation import masses_for, under_conditions
from .run import Run
from .state import State

Header = dict[str, Any]
Arrays = dict[str, NDArray]
CALLER = 5  # the frames from a warning here to the line that called ``restore``


class Storage:
    """Writes a run into a checkpoint's header and arrays, and back. docs/checkpoints.md lists them."""

    def __init__(self, run: Run, given_seed: int | None) -> None:
        self._run, self._given_seed = run, given_seed

    @cached_property
    def _fixed_identity(self) -> Header:
        system, setup = self._run.system, self._run.setup
        return {
            "system": atoms_digest(system),
            "force_field": force_field_digest(system),
            "parameters": list(setup.force_field.named_parameters),
            "kernels": setup.workspace.device.kernels,
        }

    @property
    def identity(self) -> Header:
        """What a checkpoint's header must say for the run to go on from it bit for bit."""
        settings = asdict(self._run.settings)
        settings["pme_grid"] = settings["pme_grid"] and list(settings["pme_grid"])
        return self._fixed_identity | {"options": self._run.setup.conditions[0].stored() | settings}

    @cached_property
    def _provenance(self) -> Header:
        return provenance(self._run.system)

    def contents(self) -> tuple[Header, Arrays]:
        """Return the present state."""
        run = self._run
        with run.reading() as loop:
            arrays = loop.read_state().as_arrays() | {"time": np.asarray(run.time)}
            arrays |= {"masses": run.setup.masses, "charges": run.system.particles.charges}
            return {**self.identity, **self._provenance, "seed": run.setup.seed}, arrays

    def check(self, path: Path, header: Header, state: State, is_reread: bool | None) -> bool:
        """Refuse a checkpoint of another system, and say whether its files are now read differently.

        ``is_reread`` says that, if the caller has checked the files.
        """
        system = self._run.system
        if is_reread is None:
            doubt = check_system(path, header, state.of_replica(0), system, whole=False)
            is_reread = doubt is not None
            if doubt:
                warnings.warn(doubt.note, stacklevel=CALLER)
        if (state.boxes is None) != (box_for(self._run.settings, system.box) is None):
            raise InputError(
                f"only one of {path} and this simulation has a box; give the settings that it was made with"
            )
        if self._given_seed not in (None, header["seed"]):
            warnings.warn(
                f"the run goes on with the seed {header['seed']} of {path}, not with {self._given_seed}, so "
                "all runs restored from it are the same; for independent ones, give the checkpoint to "
                "nbocl.load as the coordinates, and each Simulation its own seed",
                stacklevel=CALLER,
            )
        return is_reread

    def with_own_parameters(self, header: Header, state: State) -> State:
        """Return a stored state with this force field's parameters. One that it lacks has its first value."""
        firsts = self._run.setup.force_field.named_parameters
        rows = [dict(zip(header["parameters"], row, strict=True)) for row in state.parameters]
        values = [[row.get(name, first) for name, first in firsts.items()] for row in rows]
        return replace(state, parameters=np.array(values))

    def under_present_rules(self, path: Path, header: Header, state: State) -> State:
        """Return a stored state as the present rules want it, with a warning of those that have changed."""
        run = self._run
        if header.get("version", VERSION) >= 4 or state.boxes is None:
            return state
        if run.setup.has_barostat and any(term._reference is not None for term in run.system._terms):
            warnings.warn(
                f"restraints have been corrected since {path} was written: their points are no longer all "
                "scaled with the box, which squeezed molecules. Their energy and the volume may jump",
                stacklevel=CALLER,
            )
        frames = list(map(state.of_replica, range(len(state.exact))))
        shifts = np.array([run.molecules.gathering_shifts(*frame) for frame in frames])
        if not shifts.any():
            return state
        warnings.warn(
            f"centres of mass have been corrected since {path} was written: a group that the box had parted "
            f"is now taken in one piece. Discard the first {state.step} steps, whose centre was wrong",
            stacklevel=CALLER,
        )
        return replace(state, exact=state.exact + np.rint(shifts * EXACT_PER_NM).astype(np.int64))

    def go_on(
        self, header: Header, arrays: Arrays, state: State, conditions: list[Conditions], plan_afresh: bool
    ) -> None:
        """Go on from a checkpoint's checked state, with these conditions for its replicas."""
        run, options = self._run, header["options"]
        state = replace(state, velocities=state.velocities * (run.setup.masses > 0)[:, None])
        with run.changing():
            setup = replace(under_conditions(run.setup, conditions), seed=header["seed"])
            # Version 1 has no digest of the force field.
            is_same = all(header.get(name, value) == value for name, value in self._fixed_identity.items())
            is_same &= apart_from_numbers(options) == apart_from_numbers(self.identity["options"])
            if is_same and not plan_afresh and not conditions[0].shifts_velocities_from(options["dt"]):
                run.setup, run.loop = setup, MdLoop(setup, state)
            else:
                masses = arrays.get("masses", masses_for(run.system, options["hydrogen_mass"]))
                run.carry_over(setup, state, masses, options["dt"])
            run.time_offset = float(arrays["time"]) - state.step * setup.dt
