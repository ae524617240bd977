"""How the plan of a new run follows from its files and options."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...dynamics.conditions import with_systems_own
from ...io.checkpoint_state import StoredState
from ...io.gromacs.mdp import run_options
from ...io.trajectories.writer import WITH_VELOCITIES, written_format
from ...model import InputError, System
from .plan import Plan, energy_groups, mdp_record, restrained_atoms, start_digest
from .protocol import Protocol
from .request import Request, steps_in

THERMAL_DRIFT = 20
"""By heat alone, the centre of mass never has the kinetic energy of this many atoms."""


def fresh_plan(request: Request, trajectory: Path | None) -> Plan:
    """Return the plan of a new run. An mdp or an OpenMM System gives what the flags do not."""
    inputs, flags, kind = request.inputs, request.flags, request.kind
    output_format = None if trajectory is None else written_format(trajectory)
    if flags.get("velocities") and output_format not in WITH_VELOCITIES:
        raise InputError("--velocities needs a trajectory that holds them; give -o a .trr or .nc file")
    loaded = inputs.read(flags.get("replicas", 1))
    given, notes = run_options(loaded.mdp, dict(flags), output_format)
    if not given.get("nve"):
        given |= with_systems_own(loaded.system, given)
    if "time" in given:
        given["steps"] = steps_in(given["time"], given.get("dt", kind.dt))
    if given.setdefault("steps", kind.DEFAULT_STEPS) is None:
        remedy = ", or an mdp with nsteps among the files" * bool(inputs.files)
        raise InputError(f"the run has no length; give --steps or --time{remedy}")
    chosen = {each.name: given[each.name] for each in fields(kind) if given.get(each.name) is not None}
    if request.simulation is None:  # which may keep conditions that are idle for now
        kind.check_options(chosen)
    reading = loaded.system._reading
    chosen |= dict(
        constraints=reading.constraints, define=list(reading.define), rigid_water=reading.rigid_water
    )
    protocol = kind.fresh(chosen, given["steps"])
    protocol.refuse_unused(loaded)
    system = loaded.with_options(protocol.system(loaded))
    system = replace(system, box=inputs.box_for(system, system.box, inputs))
    if protocol.pressure_tensor and system.box is None:
        raise InputError("--pressure-tensor needs a periodic box; give one, or leave it out")
    if loaded.starts and "reference" not in inputs.options and restrained_atoms(system):
        raise InputError(
            "the replicas start from different positions, so their restraints need a reference; give "
            "--reference with the file that the first stage started from"
        )
    notes = [*loaded.notes, *notes, *loaded.notes_for_run(protocol.parameter)]
    draws = protocol.minimize or system.velocities is None or given.get("fresh_velocities", False)
    draws |= (protocol.replicas or 1) > max(1, len(loaded.starts))  # or they would all start alike
    for (path, _), (state, *_) in zip(loaded.files.with_coordinates, loaded.states, strict=True):
        if isinstance(state, StoredState):
            notes += _notes_on_stage(path, state.header, state.step, protocol)
            # After a run that only minimised, the velocities were drawn for that run's temperature.
            draws |= state.step == 0 and state.header["run"].get("protocol", {}).get("minimize", False)
    if request.simulation is not None:  # which has the velocities that its program wants
        draws = protocol.minimize
    if "stops_drift" in given and not draws:
        system = _under_comm_mode(system, protocol, given["stops_drift"])
    return Plan(
        protocol,
        system,
        protocol.start_step + given["steps"],
        request.checkpoint_interval,
        written_atoms=[track.atoms(loaded) for track in protocol.tracks],
        energy_groups=energy_groups(protocol, loaded),
        mdp=mdp_record(loaded),
        coordinates=list(loaded.system._coordinate_files.values()) or None,
        start=start_digest(system),
        notes=notes,
        first_step=protocol.start_step,
        draws_velocities=draws,
        starts=loaded.starts,
    )


def _under_comm_mode(system: System, protocol: Protocol, stops_drift: bool) -> System:
    """Follow an mdp's ``comm-mode`` if the whole system moves far faster than heat explains."""
    velocities, masses = system._velocities_for(system.masses), system.masses
    assert velocities is not None
    drift = np.average(velocities, axis=0, weights=masses)
    kinetic = masses @ (velocities**2).sum(axis=1) / 2
    if masses.sum() * drift @ drift / 2 <= min(THERMAL_DRIFT / len(masses), 0.5) * kinetic:
        return system
    if not stops_drift and protocol.thermostat == "v-rescale" and not protocol.nve:
        raise InputError(
            f"the whole system moves at {np.linalg.norm(drift):.3g} nm/ps, which comm-mode = None keeps, but "
            "nbocl's v-rescale thermostat stops it; give --nve, or comm-mode = Linear"
        )
    return replace(system, velocities=velocities - drift) if stops_drift else system


def _notes_on_stage(path: Path, header: dict[str, Any], step: int, protocol: Protocol) -> list[str]:
    """Say what a user may not expect of a run that starts from another's checkpoint, of this step."""
    notes = []
    if step < header["run"].get("steps", 0):
        notes.append(f"{path} is of a run that has reached only step {step} of {header['run']['steps']}")
    for number, _ in header["run"].get("failures", []):
        notes.append(f"replica {number} of {path} blew up, so this one starts from the state of another")
    if step and header["seed"] == protocol.seed and not protocol.nve:
        notes.append(
            f"the run in {path} had the seed {protocol.seed} too, so this one repeats its random forces; "
            "give another --seed, or none"
        )
    return notes
