"""From a system and its conditions to the setup of a run, and to its first state."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..engine import diagnosis
from ..engine.constants import EXACT_PER_NM
from ..engine.force_field import ForceField
from ..engine.particle_parameters import ParticleParameters
from ..engine.pipeline import Queues
from ..engine.pme.mesh import Meshes
from ..engine.pme.pme import Pme
from ..model import Floats, InputError, Settings, System, box_for, nearest_image, uses_mesh
from ..model.hydrogen_mass import repartitioned_masses
from ..model.molecules import Molecules
from ..opencl import Device, Workspace, new_queue
from .conditions import Conditions
from .constraints import UpdateGroups
from .integrator import LANGEVIN, LEAPFROG
from .list_lifetime import list_lifetime
from .partition import partition
from .run_data import RunSetup


def set_up(
    system: System, settings: Settings, conditions: Sequence[Conditions], seed: int, device: Device
) -> RunSetup:
    """Return the setup for a replica under each of these conditions."""
    common, box = conditions[0], box_for(settings, system.box)
    for name, value in (("constant pressure", common.pressure), ("drift tolerance", common.drift_tolerance)):
        if value is not None and box is None:
            raise InputError(f"a {name} needs a periodic box; give one, or do without")
    hydrogen = common.hydrogen_mass
    masses = system.masses if hydrogen is None else repartitioned_masses(system, hydrogen)
    (groups, networks), lifetime = partition(masses, system._constraints, system._sites), None
    if common.drift_tolerance is not None:
        lifetime = min(list_lifetime(system, settings, groups, masses, each) for each in conditions)

    # The main queue takes the longest chain of a step: the mesh, the integrator and the sort.
    workspace, main = Workspace(device, len(conditions)), new_queue(device, "step")
    queues = Queues(main, new_queue(device, "pairs") if uses_mesh(settings) else main, main, main)
    parameters = ParticleParameters(system.particles, settings)
    pme = Pme(Meshes(workspace, main, parameters)) if uses_mesh(settings) else None
    field = ForceField(parameters, pme, system, lambda pairs: groups.are_rigid(pairs, system._constraints))
    streams, stages = tuple(range(len(conditions))), LEAPFROG if common.temperature is None else LANGEVIN
    constants = workspace, field, queues, groups, networks, masses, tuple(conditions), seed, streams, stages
    return RunSetup(*constants, common.dt, common.dt, common.pressure is not None, lifetime)


def exact_positions(groups: UpdateGroups, molecules: Molecules, x: Floats, box: Floats | None) -> NDArray:
    """Return positions in nm as a state's, with molecules made whole."""
    diagnosis.check_usable(np.arange(len(x)), x)
    positions = molecules.joined(x, box)
    # A molecule that spans the box cannot be whole, but an update group must be.
    leaders = positions[groups.leaders()]
    return np.rint((leaders + nearest_image(positions - leaders, box)) * EXACT_PER_NM).astype(np.int64)
