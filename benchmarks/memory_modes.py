"""The time of a call in each memory mode, and the GPU memory that parking frees.

    python benchmarks/memory_modes.py [files ...] [--forcefield XML ...] [--device D]

Without files it takes a box of water of DHFR's size. The frames are consecutive steps of a simulation.
"""

import argparse
import shutil
import subprocess
import time
from dataclasses import replace

import numpy as np
import pyopencl.array as cl_array

import nbocl
from nbocl.bench.systems import water_box
from nbocl.opencl.devices import choose_device
from nbocl.opencl.staging import modes_of, staging_for

FRAMES = 40
REPLICAS = 8  # the driver hands out memory in large pieces, which one calculator would not show


def moving_frames(system, device):
    """Return frames forwards and then backwards, so that they can be played in a loop without a jump."""
    with nbocl.Simulation(system, temperature=300, seed=0, device=device) as simulation:
        frames = []
        for _ in range(FRAMES):
            simulation.step()
            frames.append(simulation.positions())
    return frames + frames[-2:0:-1]


def callers(system, frames, device):
    """Return, by name, a calculator and a function that prepares the arguments of a frame, untimed."""

    def calculator(mode=None):
        return nbocl.Nonbonded(system.particles, system.settings, device, memory=mode)

    def in_place(number):
        np.copyto(staged.staging(), frames[number])
        return staged.staging(), forces

    forces, staged, resident = np.empty_like(frames[0]), calculator(), calculator()
    on_device = [cl_array.to_device(resident.queue, frame) for frame in frames]
    out = cl_array.empty_like(on_device[0])
    variants = {
        mode: (calculator(mode), lambda number: (frames[number], forces)) for mode in modes_of(device)
    }
    variants["staging array"] = staged, in_place
    variants["pyopencl.array"] = resident, lambda number: (on_device[number], out)
    return variants


def time_calls(system, frames, device, rounds):
    variants = callers(system, frames, device)
    seconds, last = {name: [] for name in variants}, {}
    for _ in range(1 + rounds):  # in turn, so that a change of clock or load affects all alike
        for name, (nonbonded, arguments) in variants.items():
            total = 0.0
            for number in range(len(frames)):
                positions, out = arguments(number)
                began = time.perf_counter()
                nonbonded.compute(positions, system.box, energy=False, out=out)
                total += time.perf_counter() - began
            seconds[name].append(total / len(frames))
            last[name] = out.copy() if isinstance(out, np.ndarray) else out.get()
    for name, times in seconds.items():
        bits = "the same bits" if np.array_equal(last[name], last["pinned"]) else "OTHER BITS"
        default = ", the default" * (name == staging_for(device, None).mode)
        print(f"{name:<16}{1e6 * np.median(times[1:]):9.1f} µs a call, {bits}{default}")


def gpu_mebibytes():
    """Return the memory in use on all NVIDIA GPUs, by any process."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, text=True).split()))


def measure_parking(system, frames, device):
    def evaluate_all(frame):
        return [replica.compute(frame, system.box, energy=False).forces for replica in replicas]

    unparked = nbocl.Nonbonded(system.particles, system.settings, device)
    expected = [unparked.compute(frame, system.box, energy=False).forces for frame in frames[:2]][1]
    measurable = "NVIDIA" in device.platform and shutil.which("nvidia-smi")
    in_use = gpu_mebibytes if measurable else lambda: 0
    levels = {"without them": in_use()}
    replicas = [nbocl.Nonbonded(system.particles, system.settings, device) for _ in range(REPLICAS)]
    evaluate_all(frames[0])
    levels["working"], began = in_use(), time.perf_counter()
    for replica in replicas:
        replica.park()
    parking, levels["parked"], began = time.perf_counter() - began, in_use(), time.perf_counter()
    forces = evaluate_all(frames[1])
    unparking, levels["working again"] = time.perf_counter() - began, in_use()

    bits = "the same bits" if all(np.array_equal(each, expected) for each in forces) else "OTHER BITS"
    parking, unparking = 1e3 * parking / REPLICAS, 1e3 * unparking / REPLICAS
    print(f"park() takes {parking:.1f} ms, and the next call {unparking:.1f} ms, with {bits}")
    if measurable:
        print(
            f"GPU memory with {REPLICAS} replicas:",
            ", ".join(f"{mib} MiB {when}" for when, mib in levels.items()),
        )
    else:
        print("Device memory is not measured: that needs an NVIDIA GPU and nvidia-smi")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", help="a periodic system with coordinates, as for nbocl run")
    parser.add_argument("--forcefield", action="append")
    parser.add_argument("--device")
    parser.add_argument("--cutoff", type=float, default=0.9, help="in nm")
    parser.add_argument("--rounds", type=int, default=7, help="passes through the frames for each mode")
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    if arguments.files:
        system = nbocl.load(*arguments.files, forcefield=arguments.forcefield)
    else:
        system = water_box(23_558, arguments.device)
    system = replace(system, settings=nbocl.Settings(cutoff=arguments.cutoff))
    print(f"{device}; {len(system.particles):,} atoms, PME, cutoff {arguments.cutoff} nm")
    frames = moving_frames(system, arguments.device)
    time_calls(system, frames, device, arguments.rounds)
    measure_parking(system, frames, device)


if __name__ == "__main__":
    main()
