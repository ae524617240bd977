"""What each rank of the tests' MPI jobs runs: ``python on_ranks.py JOB FOLDER``.

The first rank leaves what it saw in the folder, for the tests to judge.
"""

import os
import pickle
import runpy
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
from mpi4py import MPI
from slab_systems import (
    ATOMS,
    BOX,
    PARTICLES,
    POSITIONS,
    SETTINGS,
    STEPS,
    THIN_GRID,
    drifting,
    film,
    regridded,
)

import nbocl
from nbocl.opencl import timeline
from nbocl.parallel.halo_exchange import HaloExchange

WORLD = MPI.COMM_WORLD


def assembled(comm, atoms, result):
    """Return the whole system's result, and each atom's rank."""
    forces, owners = np.full((ATOMS, 3), np.nan), np.full(ATOMS, -1)
    for rank, (theirs, part) in enumerate(comm.allgather((atoms, result))):
        assert part.terms == result.terms
        forces[theirs], owners[theirs] = part.forces, rank
    return replace(result, forces=forces), owners


def drift(comm, migrating):
    """Follow the liquid. A rank never looks up a position: it adds each step to those that it carries."""
    seen, last = [], np.zeros((ATOMS, 3))
    with nbocl.DistributedNonbonded(PARTICLES, SETTINGS, comm) as nonbonded:
        own, names = last[nonbonded.atoms], nonbonded.atoms.astype(str)
        for positions, box in drifting():
            own, last = own + (positions - last)[nonbonded.atoms], positions
            if migrating:
                own, names = nonbonded.migrate(own, box, names)
            result, owners = assembled(comm, nonbonded.atoms, nonbonded.compute(own, box, virial=True))
            carried = comm.allgather(np.array_equal(names.astype(int), nonbonded.atoms))
            held = comm.allgather(len(own) + len(nonbonded._evaluation.exchange.halo))
            seen.append({"result": result, "owners": owners, "carried": carried, "held": held})
    return seen


def slabs_of_a_film(comm):
    """Give the last rank the vacuum."""
    positions, box = film()
    slab = np.floor(positions @ np.linalg.inv(BOX)[:, 2] % 1 * max(comm.size - 1, 1))
    atoms = np.flatnonzero(slab == comm.rank)
    with nbocl.DistributedNonbonded(PARTICLES, SETTINGS, comm, atoms=atoms) as nonbonded:
        out = np.empty((len(atoms), 3), np.float32)
        result = nonbonded.compute(positions[atoms], box, virial=True, out=out)
        assert result.forces is out
        return assembled(comm, atoms, result)


def faults(comm):
    """Make mistakes on the last rank only. Return every rank's message for each, and a result from after."""
    at_fault, messages = comm.rank == comm.size - 1, {}

    def attempt(name, action, *arguments, **keywords):
        try:
            action(*arguments, **keywords)
            message = "no error"
        except Exception as error:
            message = str(error)
        messages[name] = comm.allgather(message)

    def break_down(*_):
        raise RuntimeError("the device fell off the bus")

    make = nbocl.DistributedNonbonded
    attempt("device", make, PARTICLES, SETTINGS, comm, "no such make" if at_fault else None)
    attempt("settings", make, PARTICLES, replace(SETTINGS, cutoff=0.7) if at_fault else SETTINGS, comm)
    attempt("atoms", make, PARTICLES, SETTINGS, comm, atoms=np.arange(ATOMS))
    with make(PARTICLES, SETTINGS, comm) as nonbonded:
        own = POSITIONS[nonbonded.atoms]
        attempt("payload", nonbonded.migrate, own, BOX, own[1:] if at_fault else own)
        (own,) = nonbonded.migrate(own, BOX)
        lost, clashing = own.copy(), own.copy()
        if at_fault:
            first, *_, last = np.flatnonzero(nonbonded.atoms % 4 == 2)  # of two molecules, and with LJ
            lost[0], clashing[last] = np.nan, own[first] + 1e-3
        attempt("shape", nonbonded.compute, own[1:] if at_fault else own, BOX, virial=True)
        attempt("box", nonbonded.compute, own, 1.01 * BOX if at_fault else BOX, virial=True)
        attempt("lost", nonbonded.compute, lost, BOX, virial=True)
        for size in (1e24, 1e30, 1e300):  # whose height across the slabs seems not to have changed
            attempt(f"far {size}", nonbonded.compute, own * 0 + size if at_fault else own, BOX, virial=True)
            nonbonded.compute(own, BOX)
        attempt("clash", nonbonded.compute, clashing, BOX, virial=True)
        for step in STEPS:
            nonbonded.compute(own, BOX)  # after a failure, the next call makes a new part of the mesh
            taker = nonbonded._call if hasattr(nonbonded._call, step) else nonbonded._evaluation.part
            if at_fault:
                setattr(taker, step, break_down)
            attempt(step, nonbonded.compute, own, BOX, virial=True)
            vars(taker).pop(step, None)
        return messages, assembled(comm, nonbonded.atoms, nonbonded.compute(own, BOX, virial=True))[0]


def overlap(comm):
    """Hold the local queue until the halo has come. Return whether its pair kernel was under way by then."""
    with (
        timeline.recording() as recording,
        nbocl.DistributedNonbonded(PARTICLES, SETTINGS, comm) as nonbonded,
    ):
        (own,) = nonbonded.migrate(POSITIONS[nonbonded.atoms], BOX)
        nonbonded.compute(own, BOX, virial=True)
        recording.take()
        gate, unfinished = cl.UserEvent(nonbonded._call._local.context), []

        def exchange_then_open(positions):
            halo = HaloExchange.exchange_positions(nonbonded._evaluation.exchange, positions)
            for name, queue, event in recording.events:
                if event.command_execution_status != cl.command_execution_status.COMPLETE:
                    unfinished.append((name, queue))
            gate.set_status(cl.command_execution_status.COMPLETE)
            return halo

        nonbonded._evaluation.exchange.exchange_positions = exchange_then_open
        cl.enqueue_barrier(nonbonded._call._local, wait_for=[gate])
        nonbonded.compute(own, BOX, virial=True)
    return comm.allgather(("pair_forces", "local") in unfinished)


def everything(folder):
    """Run the checks on all the ranks, first, while the kernel cache is empty; then on fewer and fewer."""
    seen = {}
    for size in range(WORLD.size, 0, -1):
        comm = WORLD.Split(0 if WORLD.rank < size else MPI.UNDEFINED)
        if comm == MPI.COMM_NULL:
            continue
        seen[size] = {"drift": drift(comm, migrating=True), "film": slabs_of_a_film(comm)}
        if size == 3:
            seen[size] |= {"unmigrated": drift(comm, migrating=False), "faults": faults(comm)}
            seen[size] |= {"overlap": overlap(comm)}
    if WORLD.rank == 0:
        (folder / "seen.pickle").write_bytes(pickle.dumps(seen))


def counted(comm, name):
    """Return a communicator that notes each use of one method, and the list of them."""
    uses = []

    class Counting(MPI.Intracomm):
        def __getattribute__(self, attribute):
            uses.extend([attribute] * (attribute == name))
            return super().__getattribute__(attribute)

    return Counting(comm), uses


def mesh_shares(comm):
    """Return a result on the grid that nbocl chooses, each rank's sizes, and the reductions of a call."""
    with nbocl.DistributedNonbonded(PARTICLES, replace(SETTINGS, pme_grid=None), comm) as nonbonded:
        (own,) = nonbonded.migrate(POSITIONS[nonbonded.atoms], BOX)
        result, _ = assembled(comm, nonbonded.atoms, nonbonded.compute(own, BOX, virial=True))
        nonbonded._ranks.comm, reductions = counted(real := nonbonded._ranks.comm, "Iallreduce")
        nonbonded.compute(own, BOX, energy=False)
        nonbonded._ranks.comm = real
        benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "mesh_sizes.py"))
        sizes = benchmark["mesh_sizes"](nonbonded)
        return {"result": result, "sizes": comm.allgather(sizes), "reductions": len(reductions)}


def transposes_beside_the_pairs(comm):
    """Hold the local pair kernel back. Return whether both transposes were done before it was let go."""
    with nbocl.DistributedNonbonded(PARTICLES, SETTINGS, comm) as nonbonded:
        (own,) = nonbonded.migrate(POSITIONS[nonbonded.atoms], BOX)
        nonbonded.compute(own, BOX)
        part, queue = nonbonded._evaluation.part, nonbonded._call._local
        gate, openers = cl.UserEvent(queue.context), []

        def open_gate(opener):
            openers.append(opener)
            if len(openers) == 1:
                gate.set_status(cl.command_execution_status.COMPLETE)

        def transform_and_hold():  # which comes just before the pair kernel's launch
            del part.transform
            cl.enqueue_barrier(queue, wait_for=[gate])
            return part.transform()

        watchdog = threading.Timer(60, open_gate, ["watchdog"])
        part.transform, gather = transform_and_hold, part.gather
        part.gather = lambda: (open_gate("the step after the transposes"), gather())
        watchdog.start()
        nonbonded.compute(own, BOX)
        watchdog.cancel()
    return comm.allgather(openers[0])


def through_boxes(comm):
    """Return the results in a series of boxes that change the grid, with atoms that never migrate."""
    with nbocl.DistributedNonbonded(PARTICLES, replace(SETTINGS, pme_grid=None), comm) as nonbonded:
        own = nonbonded.atoms
        return [
            assembled(comm, own, nonbonded.compute(x[own], box, virial=True))[0] for x, box in regridded()
        ]


def thin_grid(comm):
    """Return a result on a grid of few planes, with every other rank too weak to get one."""
    with nbocl.DistributedNonbonded(PARTICLES, replace(SETTINGS, pme_grid=THIN_GRID), comm) as nonbonded:
        nonbonded._shares = np.tile([0.24, 0.01], 4)
        (own,) = nonbonded.migrate(POSITIONS[nonbonded.atoms], BOX)
        assert (nonbonded._evaluation.part.by_planes.size == 0) == (comm.rank % 2 == 1)
        return assembled(comm, nonbonded.atoms, nonbonded.compute(own, BOX, virial=True))[0]


def on_eight(folder):
    seen = {"thin": thin_grid(WORLD)}
    for size in (8, 3, 2, 1):
        comm = WORLD.Split(0 if WORLD.rank < size else MPI.UNDEFINED)
        if comm != MPI.COMM_NULL:
            seen[size] = mesh_shares(comm)
            if size == 3:
                seen |= {"boxes": through_boxes(comm), "openers": transposes_beside_the_pairs(comm)}
        waiting = WORLD.Ibarrier()
        while not waiting.Test():
            time.sleep(0.05)  # MPI's own wait would take the cores from the ranks that work
    if WORLD.rank == 0:
        (folder / "seen.pickle").write_bytes(pickle.dumps(seen))


def on_two_kinds(folder):
    """The second rank runs the portable kernels, whose spectrum has another layout than a CPU's."""
    if WORLD.rank == 1:
        os.environ["NBOCL_KERNELS"] = "portable"
    seen = mesh_shares(WORLD)
    if WORLD.rank == 0:
        (folder / "seen.pickle").write_bytes(pickle.dumps(seen))


def desert(how):
    """Have the last rank leave while the others wait for it in the calculator."""
    with nbocl.DistributedNonbonded(PARTICLES, SETTINGS) as nonbonded:
        if WORLD.rank == WORLD.size - 1:
            raise how("the integrator broke")
        nonbonded.compute(POSITIONS[nonbonded.atoms], BOX)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        globals()[sys.argv[1]](Path(sys.argv[2]))
    else:
        desert({"raise": ArithmeticError, "exit": SystemExit}[sys.argv[1]])
