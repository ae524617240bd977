"""The work of a run: minimising, and taking steps."""

import time
from contextlib import suppress

from ...dynamics.simulation import Simulation
from ...model import Error
from ..progress import progress_bar
from .output import Recorder
from .plan import Plan
from .signals import StopRequest

MINIMISER_STEPS = 1000
MINIMISER_STEPS_ALONE = 10_000
"""Without dynamics to follow, the minimum itself is wanted."""
FORCE_TOLERANCE = 10.0  # kJ/mol/nm
CHUNK_TIME = 0.25
"""Seconds between checks for a signal. How steps are grouped into chunks does not affect the results."""


def prepare(simulation: Simulation, plan: Plan) -> None:
    """Make a new run's first state. Any clash is raised here, before outputs are overwritten."""
    protocol = plan.protocol
    for name, ramp in protocol.parameter.items():
        simulation.parameters[name] = ramp.first
    if protocol.minimize:
        most = MINIMISER_STEPS if plan.steps else MINIMISER_STEPS_ALONE
        with progress_bar() as progress:
            task = progress.add_task("Minimising", total=most)
            rms = simulation.minimize(
                FORCE_TOLERANCE, most, lambda taken: progress.update(task, completed=taken)
            )
    if plan.draws_velocities:
        simulation.draw_velocities(protocol.temperature.first)
    else:
        print("Starting from the velocities in the files", flush=True)
    potential = simulation.measure().potential
    if protocol.minimize:
        print(f"Minimised to {potential:.1f} kJ/mol, with an RMS force of {rms:.3g} kJ/mol/nm", flush=True)


def advance(simulation: Simulation, recorder: Recorder, plan: Plan, stop: StopRequest) -> None:
    """Take the plan's steps, or fewer if asked to stop, and say how fast that went."""
    step, ramps, started, chunk, speed = plan.first_step, plan.protocol.ramps, time.perf_counter(), 1, ""
    with progress_bar(with_speed=True) as progress:
        task = progress.add_task("Steps", total=plan.steps, completed=step, speed=speed)
        while step < plan.steps and stop.received is None:
            taken = int(
                min(chunk, recorder.steps_until_due(), ramps.steps_until_due(step), plan.steps - step)
            )
            before = time.perf_counter()
            try:
                simulation.step(taken)
            except Error:
                with suppress(Error):  # a box that has shrunk too far leaves a state to keep; a blow-up none
                    if simulation.steps > step:
                        ramps.follow(simulation)
                        recorder.record()
                    recorder.save()
                raise
            chunk = max(1, min(4 * chunk, int(taken * CHUNK_TIME / (time.perf_counter() - before))))
            step += taken
            ramps.follow(simulation)
            recorder.record()
            picoseconds = (step - plan.first_step) * plan.protocol.dt
            speed = f"{picoseconds * 86.4 / (time.perf_counter() - started):.1f} ns/day"
            progress.update(task, completed=step, speed=speed)
    if speed:
        print(f"Reached step {step}, {simulation.time:g} ps, at {speed}")
