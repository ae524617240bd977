"""What can be checked of other vendors' GPUs and processors without one."""

import shutil
import subprocess
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from bounds import check
from pool import FIELD, SKEWED, scattered, small_atoms
from site_samples import gromacs_kinds

import nbocl
from nbocl.bench.systems import water_lattice
from nbocl.calculators.frame_queue import FEWEST_FRAMES
from nbocl.dynamics import minimizer
from nbocl.dynamics.constrainer import Constrainer
from nbocl.engine.forces import expression
from nbocl.model.bonded import Constraints
from nbocl.opencl import devices, features, memory, programs, sources, trust

SOFT_PME = nbocl.Settings(ewald_alpha=0.9, pme_grid=(14, 15, 16), pme_order=8)


def portable():
    return replace(devices.choose_device(), kernels="portable")


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang on the PATH")
def test_every_portable_kernel_compiles_for_an_amd_gpu(monkeypatch, tmp_path):
    """With its waves of 64 and its extensions. Real runs put the sources together, but launch nothing."""
    made, make_program = [], programs.Program.__init__

    def keep_program(program, *arguments, **keywords):
        make_program(program, *arguments, **keywords)
        made.append(program)

    monkeypatch.setattr(trust, "checks", [])
    monkeypatch.setattr(trust, "user_cache_path", lambda: tmp_path)
    monkeypatch.setattr(trust, "_cleared", set())
    monkeypatch.setattr(programs.Program, "__init__", keep_program)
    for method in ("compile", "set_step"):
        monkeypatch.setattr(programs.Launch, method, lambda *_: None)
    monkeypatch.setattr(programs.Program, "largest_groups", defaultdict(lambda: 256))
    monkeypatch.setattr(features, "wave_width", lambda _: 64)
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda queue, *_: cl.enqueue_marker(queue))
    monkeypatch.setattr(memory.Workspace, "empty", memory.Workspace.zeros)  # leftovers would read as faults
    monkeypatch.setattr(expression, "MOST_LISTED_TERMS", 1)  # so that the second term has a kernel of its own
    water = water_lattice(6)
    with nbocl.Nonbonded(water.particles, water.settings, portable()) as nonbonded:
        out = cl.array.empty(nonbonded.queue, water.positions.shape, np.float32)
        nonbonded.update([0], charges=-0.8)
        nonbonded.compute(water.positions, water.box, False, out=out)
        with np.errstate(all="ignore"):
            nonbonded.compute(
                water.positions, water.box, per_atom=True, groups=nbocl.Groups(np.arange(648) % 2)
            )
            nonbonded.try_moves([0], water.positions[None, :1]), nonbonded.field_at(water.positions[:1])
        nonbonded.compute_frames([water.positions] * FEWEST_FRAMES, water.box)
    with nbocl.Domain(water.particles, water.settings, portable(), long_range=True) as domain:
        domain.launch_local(water.positions, water.box)
    _, sites = gromacs_kinds()  # which tie the first waters into a network
    free = Constraints(*(array[21:] for array in water.constraints))
    masses = np.where(np.isin(np.arange(648), sites.indices), 0, water.masses)
    water = replace(water, masses=masses, constraints=free, _sites=sites)
    with nbocl.Potential(water, device=portable()) as potential:
        potential.compute(water.positions, water.box, False)
        Constrainer(water, water.settings, portable())
    pulled = water.with_restraints([0]).with_terms(nbocl.Term("pull", "erf(r)", [[range(200), 300]]))
    callbacks = [(lambda positions, box: (0, 0 * positions), [0])]
    with nbocl.Simulation(
        pulled, temperature=300, pressure=1, device=portable(), callbacks=callbacks
    ) as simulation:
        setup, loop = simulation._run.setup, simulation._run.loop
        loop._stepping.compile()
        minimizer.descent_stages(minimizer.History(setup, loop.read_state(), 1, 1), loop.state)
    solvated = pulled.with_decoupling([645, 646, 647])
    with nbocl.Simulation(solvated, device=portable()) as simulation:
        pipeline = simulation._run.loop._pipeline
        for term in pipeline.force_field.terms:
            states = np.eye(len(simulation.parameters))
            term.at_states(pipeline.localities[0], pipeline._box, states, pipeline.queues.main)
    with nbocl.Simulation(pulled, temperature=300, thermostat="v-rescale", device=portable()) as simulation:
        simulation._run.loop._stepping.compile()

    folder = sources.resources.files("nbocl.kernels")
    never_portable = {"fused.cl", "dynamics/clock.cl", "dynamics/gate.cl", "forces/threads.cl"}
    assert {program.file for program in made} | never_portable == {
        path.relative_to(folder).as_posix() for path in folder.rglob("*.cl")
    }
    offered = dict.fromkeys(("LONG_ATOMICS", "SUBGROUPS", "SUBGROUP_BALLOTS", "SUBGROUP_SHUFFLES"), True)
    monkeypatch.setattr(features, "extension_macros", lambda _: offered)
    command = "clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -x cl -cl-std=CL2.0 -O1 -w -S -o - -"
    command += " -Dcl_khr_subgroup_ballot=1 -Dcl_khr_subgroup_shuffle=1"
    for text, file in {program.header + program.source: program.file for program in made}.items():
        done = subprocess.run(command.split(), input=text, capture_output=True, encoding="utf-8")
        assert done.returncode == 0 and ".amdhsa_kernel" in done.stdout, f"{file}: {done.stderr}"


@pytest.mark.skipif(not shutil.which("clang"), reason="needs clang on the PATH")
@pytest.mark.parametrize(
    ("target", "vectors"),
    [("x86_64 -march=skylake-avx512", "zmm"), ("x86_64 -march=x86-64", "xmm")],
)
def test_a_steps_cpu_kernels_compile_for_other_processors(monkeypatch, target, vectors):
    if devices.choose_device().kernels != "cpu":
        pytest.skip("the device does not run the CPU kernels")
    made, make_program = {}, programs.Program.__init__

    def keep_program(program, *arguments, **keywords):
        make_program(program, *arguments, **keywords)
        made[program.file] = program.header + program.source

    monkeypatch.setattr(programs.Program, "__init__", keep_program)
    with nbocl.Simulation(water_lattice(6), temperature=300) as simulation:
        simulation.step()
    for file in ("forces/pairs.cl", "neighbours/search.cl", "pme/splines.cl", "dynamics/integrator.cl"):
        command = f"clang -target {target} -x cl -O1 -w -S -o - -".split()
        done = subprocess.run(command, input=made[file], capture_output=True, encoding="utf-8")
        assert done.returncode == 0 and vectors in done.stdout, f"{file}: {done.stderr}"


def test_forces_are_right_with_no_extension(monkeypatch):
    monkeypatch.setattr(features, "extension_macros", lambda _: {"SUBGROUPS": False})
    with nbocl.Nonbonded(small_atoms(300), FIELD, portable()) as nonbonded:
        for moved in (0, 0.04):  # the second prunes an old list
            check(nonbonded, scattered(300, SKEWED) + moved * np.sin(np.arange(900).reshape(-1, 3)), SKEWED)


def test_forces_are_right_in_waves_of_64(monkeypatch):
    monkeypatch.setattr(features, "wave_width", lambda _: 64)
    with nbocl.Nonbonded(small_atoms(300), FIELD, portable()) as nonbonded:
        check(nonbonded, scattered(300, SKEWED), SKEWED)


def test_pme_is_right_where_kernels_run_in_small_work_groups_only(monkeypatch):
    def limited(*arguments):
        program, limits = compile_program(*arguments)
        return program, dict.fromkeys(limits, 64)

    def launch(queue, kernel, global_size, local_size, *rest):
        sizes.add(local_size[0])
        return enqueue(queue, kernel, global_size, local_size, *rest)

    compile_program, enqueue, sizes = programs._compile, cl.enqueue_nd_range_kernel, set()
    with nbocl.Nonbonded(small_atoms(50), SOFT_PME, portable()) as nonbonded:
        monkeypatch.setattr(programs, "_compile", limited)
        monkeypatch.setattr(cl, "enqueue_nd_range_kernel", launch)
        check(nonbonded, scattered(50, SKEWED), SKEWED)
    assert max(sizes) == 64


def test_the_device_with_tuned_kernels_is_preferred():
    class Handle:
        type, extensions, host_unified_memory, name = cl.device_type.CPU, "", True, "a CPU"

        def __init__(self, platform, version):
            self.platform = type("Platform", (), {"name": platform, "version": version})

    intel, pocl = (
        Handle("Intel(R) OpenCL", "OpenCL 3.0 LINUX"),
        Handle("Portable Computing Language", "OpenCL 3.0 PoCL"),
    )
    assert min([intel, pocl], key=devices._rank) is pocl
