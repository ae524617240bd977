"""All the figures for one system, and a trace of its queues."""

import statistics
from typing import Any

from ..opencl.timeline import Span
from .timing import Stages, Workload

ROUNDS = 3


def figures(workload: Workload, seconds: float) -> dict[str, Any]:
    """Return the figures under the keys of ``nbocl bench --json``. A timing takes about this many seconds."""
    each = seconds / ROUNDS
    rounds = [(workload.step(each), workload.call(each), workload.call(each, True)) for _ in range(ROUNDS)]
    step, call, call_with_virial = map(statistics.median, zip(*rounds, strict=True))
    repeats = max(30, min(300, int(1e6 * each / step)))
    in_step = Stages.of(workload.step_spans(repeats, overlap=False), repeats)
    in_call = Stages.of(workload.call_spans(repeats, overlap=False), repeats)
    launches = sum(span.name != "download" for span in workload.step_spans(repeats, overlap=True))
    pairs = workload.pairs()
    return {
        "device": workload.nonbonded.device,
        "atoms": len(workload.system.particles),
        "pairs": pairs,
        "pair_kernel_us": in_call.times["pair_forces"],
        "pairs_per_second": 1e6 * pairs / in_call.times["pair_forces"],
        "call_us": call,
        "call_with_virial_us": call_with_virial,
        "step_us": step,
        "ns_per_day": 0.002 * 86400e3 / step,
        "launches_per_step": launches / repeats,
        "device_bytes": workload.device_bytes(),
        "step_stages_us": in_step.times,
        "call_stages_us": in_call.times,
    }


def trace_events(number: int, name: str, spans: list[Span], start: float | None = None) -> list[dict]:
    """Return the spans in the trace format that Perfetto and Chrome read: one track for each queue.

    Times are counted from ``start``, by default that of the first span.
    """
    start = min(span.start for span in spans) if start is None else start
    events = [{"ph": "M", "name": "process_name", "pid": number, "args": {"name": name}}]
    for thread, queue in enumerate(sorted({span.queue for span in spans}), start=1):
        track = {"pid": number, "tid": thread}
        events.append({"ph": "M", "name": "thread_name", "args": {"name": queue}, **track})
        for command, _, begun, ended in (span for span in spans if span.queue == queue):
            events.append({"ph": "X", "name": command, "ts": begun - start, "dur": ended - begun, **track})
    return events
