"""What a run is given, and the buffers that it keeps on the device beside the pipeline's."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..engine.constants import DEFINES
from ..engine.force_field import ForceField
from ..engine.pipeline import Pipeline, Queues
from ..model import BAR, BOLTZMANN, Floats
from ..opencl import Workspace, struct
from .conditions import Conditions
from .constraints import GROUP_TYPE, UPDATE_GROUP, UpdateGroups
from .host_terms import HostTerms
from .list_lifetime import ListLifetime
from .networks import NetworkData, Networks
from .state import State

Failure = TypeVar("Failure", bound=Exception)

HALTS = {"STALE": 1, "REPLAN": 2, "OVERFLOW": 4, "BLOWN_UP": 8, "SMALL_BOX": 16}
"""Why a run stops: a stale list, grids that no longer fit, a row or a cell too full, a blow-up, or a box
that the barostat cannot shrink further."""

RUN_DEFINES = {**DEFINES, **{f"HALT_{name}": flag for name, flag in HALTS.items()}}

CLOCK = struct("Clock", step="long", halts="uint[2]")  # the steps taken; see kernels/dynamics/clock.h
REPLICA_STATE = struct(
    "ReplicaState",
    strain="int4[3]",  # as in State
    scaling="float4[3]",  # the barostat's last move took each vector v to (I + scaling) v
    centre_velocity="float4",  # the v-rescale thermostat's last move took this off each velocity,
    speed_change="float",  # and then multiplied it by 1 + this
    seed="long",
    stream="uint",  # of random numbers
    halts="uint",  # the reasons for which this replica stopped the run
    blown_up="int",  # an atom that did, or −1
    damping="float",  # of a velocity in one step
    noise="float",  # what the thermostat adds to a unit mass's velocity, RMS
    thermal="float",  # kT in kJ/mol
    pressure="float",  # in kJ/mol/nm³
    surface_tension="float",  # in kJ/mol/nm²
    friction="float",  # in 1/ps
)


@dataclass(frozen=True, eq=False)
class RunSetup:
    """All that the steps of a run leave as it is."""

    workspace: Workspace
    force_field: ForceField
    host_terms: HostTerms
    queues: Queues
    groups: UpdateGroups
    networks: Networks
    masses: Floats
    conditions: tuple[Conditions, ...]  # of each replica; only temperature, pressure and friction may differ
    seed: int
    streams: tuple[int, ...]  # each replica's number, which chooses its random numbers
    names_replicas: bool  # whether errors say which replica they are of
    lifetimes: ListLifetime | None  # with a drift tolerance
    # The rest follows from the conditions; see `preparation.under_conditions`.
    stages: tuple[str, ...] = ()  # of a step; see kernels/dynamics/stages.h
    dt: float = 0.0
    has_barostat: bool = False
    list_lifetime: int | None = None  # the steps for which each list is used unchecked; None to check all

    def naming(self, replica: int, error: Failure) -> Failure:
        """Return a replica's error, with its number if there may be others."""
        return type(error)(f"replica {self.streams[replica]}: {error}") if self.names_replicas else error

    @property
    def conserves_momentum(self) -> bool:
        """Whether the total momentum keeps its value, which the v-rescale thermostat makes zero."""
        common = self.conditions[0]
        if common.temperature is not None and common.thermostat == "langevin":
            return False
        terms = self.force_field.terms
        return self.networks.conserve_momentum and all(term.conserves_momentum for term in terms)

    @cached_property
    def total_mass(self) -> float:
        """In g/mol."""
        return float(self.masses.sum())

    @cached_property
    def degrees_of_freedom(self) -> int:
        """Three an atom with mass, less the constraints and, if it is conserved, the total momentum's."""
        constraints = np.count_nonzero(self.groups.lengths) + self.networks.independent_constraints
        return int(3 * np.count_nonzero(self.masses) - constraints - 3 * self.conserves_momentum)


class RunData:
    """A state on the device, under the names that the kernels give its buffers."""

    def __init__(self, setup: RunSetup, pipeline: Pipeline, state: State) -> None:
        workspace, (locality,) = setup.workspace, pipeline.localities
        groups, types = setup.groups.tables(setup.masses, workspace.device)
        self.groups, self.group_count = workspace.shared(UPDATE_GROUP, _then_blank(groups)), len(groups)
        self.types = workspace.shared(GROUP_TYPE, _then_blank(types))
        self.networks = NetworkData(workspace, setup.networks, setup.masses) if setup.networks else None
        self.velocities = workspace.filled("float4", padded(state.velocities))
        self.clock = workspace.shared(CLOCK, np.array([(state.step, 0)], CLOCK.dtype))
        locality.clock = self.clock
        self.replica = workspace.filled(REPLICA_STATE, _replica_states(setup, state))
        self.forces, self.sums = locality.on_i.total, locality.sums
        self.mesh_forces, self.mesh_sums = locality.mesh_output

    def set_conditions(self, queue: cl.CommandQueue, setup: RunSetup) -> None:
        """Give the thermostat and the barostat the aims of another setup. No step may be under way."""
        self.replica.write(queue, _with_conditions(self.replica.read(queue)[:, 0], setup))


def padded(vectors: NDArray) -> NDArray[np.float32]:
    """Return R × N × 3 vectors as the device's float4."""
    return np.pad(vectors.astype(np.float32), ((0, 0), (0, 0), (0, 1)))


def _then_blank(table: NDArray) -> NDArray:
    """Return a table with a row of zeros after it, for a lane to read if the table is empty."""
    return np.append(table, np.zeros(1, table.dtype))


def _replica_states(setup: RunSetup, state: State) -> NDArray:
    states = np.zeros(len(setup.conditions), REPLICA_STATE.dtype)
    states["seed"], states["stream"], states["blown_up"] = setup.seed ^ state.noise_keys, setup.streams, -1
    if state.strains is not None:
        states["strain"][..., :3] = state.strains
    return _with_conditions(states, setup)


def _with_conditions(states: NDArray, setup: RunSetup) -> NDArray:
    for replica, conditions in zip(states, setup.conditions, strict=True):
        thermal = BOLTZMANN * (conditions.temperature or 0)
        damping = math.exp(-conditions.friction * setup.dt)
        replica["damping"], replica["noise"] = damping, math.sqrt(thermal * (1 - damping**2))
        replica["thermal"], replica["pressure"] = thermal, BAR * (conditions.pressure or 0)
        replica["surface_tension"], replica["friction"] = (
            BAR * conditions.surface_tension,
            conditions.friction,
        )
    return states
