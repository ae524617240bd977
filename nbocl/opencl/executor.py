"""Running a list of stages: as launches on several queues, or fused into as few launches as it allows."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyopencl as cl

from . import fusion
from .memory import Buffer, Events
from .programs import STEP_ARGUMENTS, Launch
from .stages import ALWAYS, Enqueue, Stage, When

NO_STEP = -1
START = -1  # among a command's waits, it stands for all that was enqueued before the step


@dataclass
class Command:
    """A stage as it is enqueued."""

    work: Enqueue
    queue: cl.CommandQueue
    waits: list[int]  # the earlier commands, on other queues, whose events it waits for
    step_arguments: list[str]  # the step numbers that its kernel takes
    is_awaited: bool = False  # by another queue, so that its own must be flushed


class Executor:
    """Enqueues a list of stages, once for each step. The list must end on the executor's own queue.

    A kernel gets the step in any argument named ``step_number``. It may also take ``search_step``, the step
    before which the list is rebuilt, and ``end_step``, the first that is not being enqueued.

    Args:
        crew: The work-groups of a fused launch, or ``None`` for separate launches.
        stale_step: A ``long`` that a stage may set to the next step's number. A fused launch then searches
            before that step, without the host. Only the reading of results may follow the search in the list.
    """

    def __init__(
        self,
        queue: cl.CommandQueue,
        stages: Sequence[Stage],
        crew: fusion.Crew | None = None,
        stale_step: Buffer | None = None,
    ) -> None:
        self.stages, self._queue, self._crew, self._stale_step = stages, queue, crew, stale_step
        # A fused kernel tests by itself whether a stage acts. For any other, the host must know.
        self._intervals = {stage.when.interval for stage in stages if not stage.can_fuse} - {0}
        self._conditions = list({stage.when for stage in stages} - {ALWAYS})
        self._commands: dict[tuple[bool, ...], list[Command]] = {}
        self._fused: dict[tuple[Stage, ...], Stage] = {}

    @classmethod
    def in_order(cls, queue: cl.CommandQueue, *works: Enqueue) -> "Executor":
        """Return the executor of some launches that simply follow each other on one queue."""
        return cls(queue, [Stage(work) for work in works])

    def run(
        self, step: int = 0, end: int = 1, then_search: bool = False, wait_for: Events = None
    ) -> cl.Event:
        """Enqueue the steps up to ``end``, and return the last event. The first stage gets ``wait_for``."""
        search_step, event = end if then_search else NO_STEP, None
        while step < end:
            commands, stop = self._commands_for(step, search_step, end), step + 1
            if isinstance(fused := commands[0].work, fusion.FusedLaunch) and len(commands) == 1:
                stop = min(end, self._next_change(step)) if self._intervals else end
                fused.set(step_number=step, stop_step=stop, search_step=search_step, end_step=end)
                event = fused(self._queue, wait_for)
            else:
                event = self._enqueue(commands, (step, stop, search_step, end), event, wait_for)
            step, wait_for = stop, None
        return event

    def set(self, **values: Any) -> None:
        """Change these arguments in every kernel that takes them."""
        for name, value in values.items():
            for launch in self._launches_taking[name]:
                launch.set(**{name: value})

    def compile(self) -> None:
        """Build the kernels of every kind of step now, so that no later step waits for the compiler."""
        intervals = {condition.interval for condition in self._conditions} - {0}
        for count in range(len(intervals) + 1):
            for coinciding in itertools.combinations(intervals, count):
                end = math.lcm(*coinciding)
                for command in self._commands_for(end - 1, end, end):
                    if isinstance(command.work, Launch):
                        command.work.compile()

    @cached_property
    def _launches_taking(self) -> dict[str, list[Launch]]:
        launches = defaultdict(list)
        for launch in (stage.work for stage in self.stages if isinstance(stage.work, Launch)):
            for name in launch.values:
                launches[name].append(launch)
        return launches

    def _next_change(self, step: int) -> int:
        """Return the first later step that may need other launches than this one."""
        return min(step + max(-(step + 1) % interval, 1) for interval in self._intervals)

    def _commands_for(self, step: int, search_step: int, end: int) -> list[Command]:
        key = tuple([condition.holds(step, search_step, end) for condition in self._conditions])
        if key not in self._commands:
            idle = {condition for condition, holds in zip(self._conditions, key, strict=True) if not holds}
            stages = self.stages if self._crew is None else self._fuse(idle)
            self._commands[key] = self._on_queues([stage for stage in stages if stage.when not in idle])
        return self._commands[key]

    def _fuse(self, idle: Collection[When]) -> Iterator[Stage]:
        """Yield one stage for each run of stages that can be fused, and the others as they are."""
        assert self._crew is not None
        left_out = {condition for condition in idle if condition.interval in self._intervals}
        for run in fusion.runs([stage for stage in self.stages if stage.when not in left_out]):
            if len(run) == 1 and (run[0].when == ALWAYS or not run[0].can_fuse):
                yield run[0]
                continue
            if run not in self._fused:
                self._fused[run] = Stage(fusion.fuse(run, self._crew, self._stale_step))
            yield self._fused[run]

    def _on_queues(self, stages: Sequence[Stage]) -> list[Command]:
        """Return the commands, each waiting for what it must follow on other queues than its own."""
        stages = [stage for stage in stages if not isinstance(stage.work, Launch) or stage.work.groups]
        commands: list[Command] = []
        awaited: dict[tuple[cl.CommandQueue, cl.CommandQueue], int] = {}  # the latest, by the two queues
        for stage in stages:
            queue, latest = stage.queue or self._queue, {self._queue: START}
            latest |= {each.queue: n for n, each in enumerate(commands) if stage.must_follow(stages[n])}
            waits = []
            for other, number in latest.items():
                if other != queue and number > awaited.get((queue, other), START - 1):
                    awaited[queue, other] = number
                    waits.append(number)
            for number in set(waits) - {START}:
                commands[number].is_awaited = True
            names = stage.work.step_arguments if isinstance(stage.work, Launch) else []
            commands.append(Command(stage.work, queue, waits, names))
        return commands or [Command(cl.enqueue_marker, self._queue, [], [])]

    def _enqueue(
        self, commands: list[Command], steps: tuple[int, ...], start: cl.Event | None, wait_for: Events
    ) -> cl.Event:
        """Enqueue one step, or one fused launch, for these values of ``STEP_ARGUMENTS``.

        ``start`` is the event of the step before, if known.
        """
        events: dict[int, cl.Event] = {}
        for number, command in enumerate(commands):
            if START in command.waits and START not in events:
                events[START] = start or cl.enqueue_marker(self._queue)
                self._queue.flush()
            for name in command.step_arguments:
                command.work.set(**{name: steps[STEP_ARGUMENTS.index(name)]})  # type: ignore[attr-defined]
            waits = [events[each] for each in command.waits] if command.waits else wait_for
            events[number], wait_for = command.work(command.queue, waits), None
            if command.is_awaited:
                command.queue.flush()
        return events[number]
