"""An interruption or a failing driver gives a clear error, and the next call a right result."""

import itertools
import linecache
import sys
import weakref
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyopencl as cl
import pytest
from bounds import Expected
from pool import BOX, FIELD, PME, scattered, small_atoms

import nbocl
from nbocl.engine.domain.call import Call
from nbocl.opencl import programs

PARTICLES = small_atoms(40, exclusions=[[0, 1], [2, 30]])
FRAMES = [scattered(40, seed=seed) for seed in range(2)]
PACKAGE = str(Path(nbocl.__file__).parent)


@contextmanager
def ctrl_c_after(lines):
    """Raise KeyboardInterrupt when so many lines of nbocl have run, as the signal's handler would."""
    count, previous = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        # A line event also comes before a block's __exit__, where the interpreter lets no signal in.
        if event == "line" and not is_with(frame) and next(count) == lines:
            raise KeyboardInterrupt
        in_finalizer = (
            frame.f_back or frame
        ).f_code.co_filename == weakref.__file__  # which would swallow it
        return trace if frame.f_code.co_filename.startswith(PACKAGE) and not in_finalizer else None

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def is_with(frame):
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip().startswith("with ")


@pytest.mark.parametrize(("settings", "domains", "stride"), [(FIELD, 1, 3), (PME, 1, 17), (PME, 2, 61)])
def test_ctrl_c_anywhere_in_a_call_leaves_the_next_one_right(settings, domains, stride):
    boxes = BOX, (3.02, 3.0, 2.98)
    first, second = (Expected(PARTICLES, settings, *frame) for frame in zip(FRAMES, boxes, strict=True))
    with nbocl.Nonbonded(PARTICLES, settings, domains=domains) as nonbonded:
        for lines in itertools.count(0, stride):
            first.check(nonbonded.compute(FRAMES[0], boxes[0], virial=True))
            try:
                with ctrl_c_after(lines):
                    nonbonded.compute(FRAMES[1], boxes[1], virial=True)
            except KeyboardInterrupt:
                if lines % 2:
                    second.check(nonbonded.compute(FRAMES[1], boxes[1], virial=True))
            else:
                break
    assert lines > 100


def test_ctrl_c_anywhere_in_an_update_makes_all_of_it_or_none():
    settings, atoms = replace(PME, tail_correction=True), [0, 2]
    states = [{"charges": [0.5, -0.3], "epsilon": 0.4}, {"charges": [-0.7, 0.1], "epsilon": 0.9}]
    start = nbocl.Particles(PARTICLES.charges, 0.15, 0.5, exclusions=PARTICLES.exclusions)
    with nbocl.Nonbonded(start, settings) as nonbonded:
        expected = {}
        for state in states:
            nonbonded.update(atoms, **state)
            expected[state["charges"][0]] = Expected(nonbonded.particles, settings, FRAMES[0], BOX)
        for lines in itertools.count(0, 3):
            nonbonded.update(atoms, **states[0])
            nonbonded.compute(FRAMES[0], BOX)
            try:
                with ctrl_c_after(lines):
                    nonbonded.update(atoms, **states[1])
            except KeyboardInterrupt:
                expected[nonbonded.particles.charges[0]].check(nonbonded.compute(FRAMES[0], BOX, virial=True))
            else:
                break
    assert lines > 50


def test_an_interrupted_close_leaves_nothing_that_answers(monkeypatch):
    def close_and_interrupt(call):
        close(call)
        raise KeyboardInterrupt

    close, nonbonded = Call.close, nbocl.Nonbonded(PARTICLES, FIELD)
    monkeypatch.setattr(Call, "close", close_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        nonbonded.close()
    with pytest.raises(nbocl.Error, match="has been closed"):
        nonbonded.compute(FRAMES[0], BOX)


def test_an_interrupted_wait_says_so_when_asked_again():
    with nbocl.Nonbonded(PARTICLES, FIELD) as nonbonded:
        pending = nonbonded.submit(FRAMES[0], BOX)
        with pytest.raises(KeyboardInterrupt), ctrl_c_after(30):
            pending.result()
        with pytest.raises(nbocl.Error, match="cut short by KeyboardInterrupt"):
            pending.result()


def fail_from(monkeypatch, name, successes, fault):
    """Let a function of pyopencl succeed so many times, and then fail as the driver would."""
    function, count = getattr(cl, name), itertools.count()
    monkeypatch.setattr(
        cl, name, lambda *given, **named: (function if next(count) < successes else fault)(*given, **named)
    )


def no_memory(*_, **__):
    raise cl.MemoryError("clEnqueueNDRangeKernel failed: MEM_OBJECT_ALLOCATION_FAILURE")


@pytest.mark.parametrize(("name", "stride"), [("Buffer", 7), ("enqueue_nd_range_kernel", 2)])
@pytest.mark.parametrize("domains", [1, 2])
def test_too_little_memory_names_a_remedy_and_can_be_outlived(name, stride, domains, monkeypatch):
    expected = Expected(PARTICLES, PME, FRAMES[0], BOX)
    for successes in itertools.count(0, stride):
        with nbocl.Nonbonded(PARTICLES, PME, domains=domains) as nonbonded:
            fail_from(monkeypatch, name, successes, no_memory)
            try:
                nonbonded.compute(FRAMES[0], BOX, virial=True)
                break
            except nbocl.Error as error:
                assert "too little memory" in str(error)
                assert "choose another device" in str(error)
            finally:
                monkeypatch.undo()
            expected.check(nonbonded.compute(FRAMES[0], BOX, virial=True))
    assert successes > 0


def test_a_failed_launch_leaves_no_charges_on_a_domains_mesh(monkeypatch):
    def fail_at_export(launch, *arguments):
        return (no_memory if launch.name == "export_charges" else enqueue)(launch, *arguments)

    enqueue = programs.Launch.__call__
    with nbocl.Domain(PARTICLES, PME, long_range=True) as domain:
        domain.launch_local(FRAMES[0], BOX)
        wanted = domain.wait_charges().copy()
        with monkeypatch.context() as patch, pytest.raises(nbocl.Error, match="too little memory"):
            patch.setattr(programs.Launch, "__call__", fail_at_export)
            domain.launch_local(FRAMES[0], BOX)
        domain.launch_local(FRAMES[0], BOX)
        assert (domain.wait_charges() == wanted).all()


def test_a_domain_does_not_go_on_after_a_failed_step(monkeypatch):
    with nbocl.Domain(PARTICLES, FIELD, home=range(20), halo=range(20, 40)) as domain:
        domain.launch_local(FRAMES[0][:20], BOX)
        with monkeypatch.context() as patch, pytest.raises(nbocl.Error, match="too little memory"):
            patch.setattr(cl, "enqueue_nd_range_kernel", no_memory)
            domain.launch_nonlocal(FRAMES[0][20:])
        with pytest.raises(nbocl.Error, match="launch_local was due"):
            domain.copy_back_nonlocal()


def test_a_failed_launch_gives_mapped_positions_back_to_the_host(monkeypatch):
    """Where the two share their memory, no number would show it."""
    with nbocl.Nonbonded(PARTICLES, FIELD, memory="mapped") as nonbonded:
        fail_from(monkeypatch, "enqueue_nd_range_kernel", 0, no_memory)
        with pytest.raises(nbocl.Error, match="too little memory"):
            nonbonded.compute(FRAMES[0], BOX)
        assert nonbonded._engine.given[0].staging._maps


def test_the_drivers_own_refusal_of_a_buffer_is_explained(monkeypatch):
    allocate = cl.Buffer
    fail_from(
        monkeypatch, "Buffer", 0, lambda context, *_, **__: allocate(context, cl.mem_flags.READ_WRITE, 2**60)
    )
    with pytest.raises(nbocl.Error, match="too little memory"):
        nbocl.Nonbonded(PARTICLES, FIELD).compute(FRAMES[0], BOX)


@pytest.mark.usefixtures("separate_launches")
def test_a_kernel_that_fails_to_build_is_named_with_the_compilers_words(monkeypatch, edit_kernels):
    with nbocl.Nonbonded(PARTICLES, FIELD) as nonbonded:
        edit_kernels(lambda file, text: "#error out of luck\n" * ("pairs.cl" in file) + text)
        monkeypatch.setattr(programs, "_compile", programs._compile.__wrapped__)  # without its cache
        for _ in range(2):
            with pytest.raises(nbocl.Error, match=r"(?s)could not compile forces/pairs\.cl.*out of luck"):
                nonbonded.compute(FRAMES[0], BOX)


def test_a_compiler_that_does_not_know_the_cpu_gets_a_remedy(monkeypatch, edit_kernels):
    with nbocl.Nonbonded(PARTICLES, FIELD) as nonbonded:
        edit_kernels(lambda _, text: f"#error unknown target CPU generic\n{text}")
        monkeypatch.setattr(programs, "_compile", programs._compile.__wrapped__)
        with pytest.raises(nbocl.Error, match=r"older than this CPU.*pip uninstall"):
            nonbonded.compute(FRAMES[0], BOX)


def test_use_after_close_is_refused():
    nonbonded, domain = nbocl.Nonbonded(PARTICLES, FIELD), nbocl.Domain(PARTICLES, FIELD)
    domain.launch_local(FRAMES[0], BOX)
    for calculator in (nonbonded, domain, nonbonded, domain):
        calculator.close()
    for call in (nonbonded.compute, nonbonded.submit, domain.launch_local):
        with pytest.raises(nbocl.Error, match="has been closed"):
            call(FRAMES[0], BOX)
    for call in (domain.copy_back_local, domain.wait_nonlocal):
        with pytest.raises(nbocl.Error):
            call()


def test_a_pending_call_outlives_its_calculator():
    pending = nbocl.Nonbonded(PARTICLES, PME).submit(FRAMES[0], BOX)
    Expected(PARTICLES, PME, FRAMES[0], BOX).check(pending.result())
