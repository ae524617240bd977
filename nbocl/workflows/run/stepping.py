"""The work of a run: minimising, and taking steps."""

import time
from typing import Protocol

from ...dynamics.views import WholeRun, replicas_of
from ...model import Error
from ..messages import progress_bar, say
from .plan import Plan
from .signals import StopRequest

MINIMIZER_STEPS = 1000
MINIMIZER_STEPS_ALONE = 10_000
"""Without dynamics to follow, the minimum itself is wanted."""
FORCE_TOLERANCE = 10.0  # kJ/mol/nm
CHUNK_TIME = 0.25
"""Seconds between checks for a signal. How steps are grouped into chunks does not affect the results."""
REPORT_TIME = 60
"""Seconds between the lines that take the place of the progress bar in a batch job's log."""


class Recording(Protocol):
    """What a workflow does between steps. Its ``intervals`` count from the start of the run."""

    intervals: list[int]

    def record(self) -> None:
        """Do whatever is due at the present step."""

    def recover(self, error: Error, step: int) -> None:
        """Deal with an error in the steps after this one. Return only if the run can go on."""


def minimize(simulation: WholeRun, plan: Plan, most_steps: int, largest_force: float | None = None) -> float:
    """Return the RMS force that is left, in kJ/mol/nm. No atom's is to be over ``largest_force``."""
    tolerance, taken = FORCE_TOLERANCE, [0]
    with progress_bar() as progress:
        task = progress.add_task("Minimising", total=most_steps)

        def report(steps: int) -> None:
            taken[-1] = steps
            progress.update(task, completed=sum(taken))

        while True:
            rms = simulation.minimize(tolerance, most_steps - sum(taken), report)
            reached = max(plan.ranks.allgather(simulation._run.largest_force))
            steps = max(plan.ranks.allgather(sum(taken)))
            # An RMS force above the tolerance means that the minimiser can go no further.
            if largest_force is None or reached <= largest_force or steps >= most_steps or rms > tolerance:
                return rms
            tolerance, taken = min(rms, 2 * rms * largest_force / reached), [steps, 0]


def draw_first_velocities(simulation: WholeRun, plan: Plan) -> None:
    """Draw a new run's velocities, at each replica's temperature unless the plan gives another."""
    run, protocol = simulation._run, plan.protocol
    if protocol.velocity_seed is not None:
        run.draws.seed = protocol.velocity_seed
    kelvin = protocol.velocity_temperature
    with run.ranks.agreed():
        run.draw_velocities(None, protocol.temperature.first if kelvin is None and protocol.nve else kelvin)


def make_first_state(simulation: WholeRun, plan: Plan) -> None:
    """Minimise and draw velocities, as the plan asks. Any clash is raised before outputs are overwritten."""
    protocol, replicas = plan.protocol, replicas_of(simulation)
    simulation._run.time_offset = protocol.start_time
    for replica, start in zip(replicas, plan.starts, strict=False):
        velocities = start._velocities_for(simulation._run.setup.masses)
        replica.set_state(start.positions, velocities, None if replica.box is None else start.box)
    if protocol.minimize:
        most_steps = protocol.minimizer_steps or (MINIMIZER_STEPS if plan.length else MINIMIZER_STEPS_ALONE)
        rms = minimize(simulation, plan, most_steps, protocol.largest_force)
    if not plan.draws_velocities:
        origin = "as they are" if plan.system.velocities is None else "in the files"
        say(f"Starting from the velocities {origin}")
    elif not _has_drawn_velocities(plan):
        draw_first_velocities(simulation, plan)
    potential = max(replica.measure().potential for replica in replicas)
    if protocol.minimize:
        say(f"Minimised to {potential:.1f} kJ/mol, with an RMS force of {rms:.3g} kJ/mol/nm")


def _has_drawn_velocities(plan: Plan) -> bool:
    """Say whether those that a new simulation draws by itself will do. Python's run is then the command's."""
    protocol = plan.protocol
    is_plain = not (protocol.minimize or protocol.nve or plan.starts) and plan.system.velocities is None
    return is_plain and protocol.velocity_seed is None and protocol.velocity_temperature is None


def advance(simulation: WholeRun, recording: Recording, plan: Plan, stop: StopRequest) -> None:
    """Take the plan's steps, or fewer if asked to stop, and say how fast that went."""
    first_step = step = simulation.steps
    ramps, started, chunk, speed = plan.protocol.ramps, time.perf_counter(), 1, ""
    reported = None  # the time and the step of the last line
    with progress_bar(with_speed=True) as progress:
        task = progress.add_task("Steps", total=plan.steps, completed=step, speed=speed)
        while step < plan.steps and not stop.has_come(plan.ranks):
            since_start = step - plan.protocol.start_step
            due: list[float] = [interval - since_start % interval for interval in recording.intervals]
            due += [ramps.steps_until_due(step), plan.steps - step]
            taken = int(min(*plan.ranks.allgather(chunk), *due))
            before = time.perf_counter()
            try:
                simulation.step(taken)
            except Error as error:
                recording.recover(error, step)
            chunk = max(1, min(4 * chunk, int(taken * CHUNK_TIME / (time.perf_counter() - before))))
            if simulation.steps > step:  # and not back at an earlier state, which has been recorded
                ramps.follow(simulation)
                recording.record()
            step = simulation.steps
            now = time.perf_counter()
            speed = _speed(simulation, (step - first_step) / (now - started))
            progress.update(task, completed=step, speed=speed)
            reported = reported or (now, step)  # the first step may have waited for the compiler
            if progress.disable and now - reported[0] >= REPORT_TIME and step > reported[1]:
                _report(simulation, plan, (step - reported[1]) / (now - reported[0]))
                reported = now, step
    if speed:
        say(f"Reached step {step}, {simulation.time:g} ps, at {speed}")


def _speed(simulation: WholeRun, steps_a_second: float) -> str:
    unit = "ns/day each" if simulation._run.setup.names_replicas else "ns/day"
    return f"{steps_a_second * simulation.dt * 86.4:.1f} {unit}"


def _report(simulation: WholeRun, plan: Plan, steps_a_second: float) -> None:
    step, speed = simulation.steps, _speed(simulation, steps_a_second)
    hours, minutes = divmod(round((plan.steps - step) / steps_a_second / 60), 60)
    say(f"Step {step} of {plan.steps}, at {speed}; {hours} h {minutes} min left")
