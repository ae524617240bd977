"""A decoupled solute's energies at many states, from ``kernels/forces/solute_states.cl``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from ...model import Floats
from ...model.decoupling import COUPLED
from ...opencl import Executor, Launch, PinnedPair, Program, teams_for
from ..constants import CLUSTER
from ..pme.mesh import Mesh, MeshAtoms
from .pairs import pair_program
from .term import Locality, StateEnergies

LJ_STATES = 6  # that a team sums, after its two Coulomb factors
LARGEST_ENERGY = 1e30  # kJ/mol; of an overlap in a state that feels it


def solute_launch(name: str, locality: Locality, arguments: Mapping[str, Any]) -> Launch:
    """Return the launch of a kernel of ``kernels/forces/solute_atoms.cl``."""
    program = Program(locality.workspace, "forces/solute_atoms.cl", {})
    teams = teams_for(locality.workspace.device, arguments["solute_atoms"])
    return Launch(program, name, teams, locality.i, **arguments)


def solute_states(
    locality: Locality, mesh: Mesh | None, arguments: dict, states: Floats, queue: cl.CommandQueue
) -> StateEnergies:
    """The Coulomb energy is a c + b c² for c = 1 − ``coulomb_off``, so two sums serve all states.

    Their reciprocal parts come from one mesh that holds the solute alone: a from its potential at the other
    atoms, and b from that at its own.
    """
    coulomb_off, lj_off = (states[:, locality.numbers.parameters[name]] for name in COUPLED)
    workspace, atoms, couplings = locality.workspace, locality.i, 1 - coulomb_off
    distinct, lj_columns = np.unique(lj_off, return_inverse=True)
    lj_offs = np.pad(distinct, (0, -len(distinct) % LJ_STATES), mode="edge")
    batches, teams = len(lj_offs) // LJ_STATES, teams_for(workspace.device, atoms.slots)

    launches, potentials = [], None
    if mesh is not None:
        slots = -(-arguments["solute_atoms"] // CLUSTER) * CLUSTER
        alone = MeshAtoms(atoms.geometry, workspace.zeros("float4", slots), atoms.atom_at, slots, atoms.lj)
        potentials = workspace.empty("float2", atoms.atoms)
        launches += [
            solute_launch("copy_solute", locality, arguments | {"solute_xq": alone.xq}),
            *mesh.spreading(alone),
            *mesh.solving(atoms.geometry, None),
            Launch(mesh.splines, "gather_potentials", teams, mesh, atoms, potentials=potentials),
        ]
    output = PinnedPair(workspace, queue, "float", batches * teams * (2 + LJ_STATES))
    own = {"potentials": potentials, "teams": teams, "output": output.buffer}
    own |= {"lj_offs": workspace.shared("float", lj_offs), **arguments}
    program = pair_program(locality, "forces/solute_states.cl", {"IDLE_TEAMS": 0}, 128)
    launches.append(Launch(program, "solute_states", batches * teams, atoms, **own))

    def read() -> Floats:
        sums = output.host.reshape(workspace.replicas, batches, teams, -1).sum(axis=2, dtype=np.float64)
        linear, quadratic = sums[:, 0, :1], sums[:, 0, 1:2]
        lj = sums[..., 2:].reshape(len(sums), -1)[:, lj_columns]
        return np.fmin(lj, LARGEST_ENERGY) + (linear + quadratic * couplings) * couplings

    return StateEnergies(Executor.in_order(queue, *launches, lambda *_: output.download()), read)
