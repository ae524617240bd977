"""Lists of stages: their order, where they split, and the example in docs/architecture.md."""

import inspect
import re
import textwrap
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from models import gas, moving

import nbocl
from nbocl.dynamics import step
from nbocl.opencl import (
    Executor,
    Launch,
    Program,
    Stage,
    Workspace,
    choose_device,
    fusion,
    new_queue,
    sources,
)
from nbocl.opencl.stages import When, every
from nbocl.opencl.timeline import recording

MANUAL = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
KERNELS = """
#include "vendor.h"

/* These two do not commute, so the result shows the order in which they ran. */
TEAM_KERNEL void append_digit(int digit, global long *number)
{
    if (LANE == 0)
        *number = 10 * *number + digit;
}

TEAM_KERNEL void copy_number(global const long *number, global long *copy)
{
    if (LANE == 0 && copy)
        *copy = *number;
}
"""


def block_in(section, language):
    """Return the first block of code under a heading of the manual."""
    return re.search(rf"## {section}\n.*?```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture(autouse=True)
def further_files(monkeypatch):
    files, read = {"digits.cl": KERNELS, "dynamics/cooling.cl": block_in("Adding a stage", "c")}, sources.read
    monkeypatch.setattr(sources, "read", lambda file: files.get(file) or read(file))


@pytest.fixture(params=[True, False], ids=["fused", "separate"])
def is_fused(request, monkeypatch):
    if request.param and choose_device().kernels == "portable":
        pytest.skip("the portable kernels are never fused")
    monkeypatch.setattr(fusion, "fuses", lambda *_: request.param)
    return request.param


def test_the_manual_shows_the_step_as_it_is():
    source = inspect.getsource(step.step_stages)
    assert textwrap.indent(block_in("A step", "python"), "    ").lstrip() == source.partition("return ")[2]


def test_the_manuals_stage_acts_in_every_fifth_step(monkeypatch, is_fused):
    """The atoms feel no force, and are so fast that lists go stale and steps are enqueued again."""
    module = {"__name__": "nbocl.dynamics.cooling", "__package__": "nbocl.dynamics"}
    exec(block_in("Adding a stage", "python"), module)
    monkeypatch.setattr(step, "FURTHER_STAGES", [module["cooling_stages"]])
    random = np.random.default_rng(0)
    positions, velocities = random.uniform(0, 3, (100, 3)), random.normal(0, 5, (100, 3))
    system = moving(gas([10] * 100, edge=3), positions, velocities)
    with recording() as timeline, nbocl.Simulation(system, dt=0.002) as simulation:
        simulation.step(7), simulation.step(36)
        names = {span.name for span in timeline.take()}
        factors = 0.9 ** (np.arange(1, 44) // 5)  # by which each step finds the first velocities multiplied
        # Each step rounds a velocity to float32.
        np.testing.assert_allclose(simulation.velocities(), 0.9**8 * velocities, rtol=2e-6)
        moves = simulation.positions() - positions
        np.testing.assert_allclose(moves, 0.002 * factors.sum() * velocities, atol=1e-6)
    assert ("cool" in names, "run_stages" in names) == (not is_fused, is_fused)


class Digits:
    """Makes stages that append digits to a number on the device."""

    def __init__(self):
        self.workspace = Workspace(device := choose_device())
        self.main, self.side = new_queue(device, "main"), new_queue(device, "side")
        self.number, self.copy = self.workspace.zeros("long"), self.workspace.zeros("long")
        self.program = Program(self.workspace, "digits.cl", {})

    def appending(self, digit, **more):
        return Stage(Launch(self.program, "append_digit", 1, self, digit=digit), **more)

    def copying(self, is_idle=False, **more):
        return Stage(
            Launch(self.program, "copy_number", 1, self, copy=None if is_idle else self.copy), **more
        )

    def executor(self, stages, is_fused):
        return Executor(self.main, stages, fusion.full_crew(self.workspace, 1) if is_fused else None)

    def read(self):
        return self.number.read(self.main).item(), self.copy.read(self.main).item()


def test_stages_that_share_a_buffer_keep_their_order_on_any_queue(is_fused):
    digits = Digits()
    on_side = {"queue": digits.side}
    stages = [digits.appending(1, **on_side), digits.appending(2), digits.copying(**on_side)]
    digits.executor([*stages, digits.appending(3)], is_fused).run(0, 3)
    assert digits.read() == (123_123_123, 123_123_12)


def test_a_step_waits_for_a_search_that_is_still_running_on_another_queue():
    digits = Digits()
    search = digits.copying(queue=digits.side, when=When("search"))
    executor, gate = digits.executor([digits.appending(1), search], False), cl.UserEvent(digits.side.context)
    executor.compile()
    cl.enqueue_barrier(digits.side, wait_for=[gate])
    executor.run(1, 2, last=executor.run(0, 1, then_search=True))
    digits.main.flush()
    time.sleep(0.2)  # in which the second step would overtake the search, if it could
    gate.set_status(cl.command_execution_status.COMPLETE)
    digits.side.finish()
    assert digits.read() == (11, 1)


def test_periodic_stages_act_by_the_steps_number_however_a_run_is_cut(is_fused):
    digits = Digits()
    in_turn = every(3, [digits.appending(3)], otherwise=[digits.appending(1)])
    never = every(0, [digits.appending(9)])
    executor = digits.executor([*in_turn, *every(4, [digits.appending(4)]), *never], is_fused)
    for first, end in ((0, 2), (2, 3), (3, 10)):
        executor.run(first, end)
    assert digits.read()[0] == int("".join(["1", "1", "3", "14", "1", "3", "1", "14", "3", "1"]))


def test_a_buffer_that_only_the_periodic_stage_takes_is_left_alone_in_other_steps(is_fused):
    digits = Digits()
    in_turn = every(3, [digits.copying()], otherwise=[digits.copying(is_idle=True)])
    executor = digits.executor([digits.appending(1), *in_turn, digits.appending(2)], is_fused)
    for first, end, copy in ((0, 2, 0), (2, 5, 12121), (5, 8, 12121212121)):
        executor.run(first, end)
        assert digits.read() == (int("12" * end), copy)


@pytest.mark.skipif(choose_device().kernels == "portable", reason="those are never fused")
def test_a_stage_that_cannot_be_fused_splits_a_launch_only_where_and_when_it_acts():
    with recording() as timeline:
        digits = Digits()
        alone = every(4, [digits.appending(7, placements=())])
        stages = [digits.appending(1), digits.appending(2), *alone, digits.appending(3), digits.copying()]
        digits.executor(stages, is_fused=True).run(0, 5)
        names = [span.name for span in timeline.take()]
    assert digits.read() == (123_123_123_1273_123,) * 2
    assert names == ["run_stages", "run_stages", "append_digit", "run_stages", "run_stages"]
