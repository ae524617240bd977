"""The report of a free-energy run, which is its .json file, in kJ/mol, and what may be wrong with it."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...io.outputs import replacing
from ...model import Floats, Settings
from ..messages import counted
from .estimate import FEWEST_INDEPENDENT, Estimate, profile
from .mbar import pymbar_arrays
from .samples import Samples
from .windows import CENTRE, Sampling

FORMAT = "nbocl free energy"
VERSION = 1
LEAST_OVERLAP = 0.03
JACOBIAN = "removed: pmf = -kT ln(p(r) / (4 pi r^2)), which is flat for groups that do not interact"


def report_of(
    protocol: Sampling, settings: Settings, entries: dict[str, Any], samples: Samples, found: Estimate
) -> dict[str, Any]:
    """Return the contents of the result's file. ``entries`` are those of the checkpoint's ``run``."""
    unit, used = protocol.thermal_energy, found.used
    result: dict[str, Any] = {"format": FORMAT, "version": VERSION, "units": "kJ/mol, nm, ps, K, bar"}
    # The path takes the solute out, and the result is for putting it in.
    sign = np.array([-1 if protocol.is_solvation else 1, 1])
    if samples.distances is None:
        result["delta_g"] = float(sign[0] * unit * found.windows.values[-1])
        result["error"] = float(unit * found.windows.errors[-1])
        result |= {"decouple": protocol.decouple} if protocol.is_solvation else {}
    else:
        centres, distances = np.array(entries["path"][CENTRE]), samples.distances[used]
        biases = protocol.umbrella_k / (2 * unit) * (distances - centres) ** 2
        points, values, errors = profile(found.mbar, distances, biases, centres)
        result["profile"] = {
            "distance": points.round(9).tolist(),
            "pmf": _with_gaps(unit * values),
            "error": _with_gaps(unit * errors),
            "jacobian": JACOBIAN,
        }
        result |= {"umbrella": protocol.umbrella, "umbrella_k": protocol.umbrella_k}
    stated = {
        name: "inf" if value == np.inf else value for name, value in asdict(settings).items()
    }  # for JSON
    result |= protocol.first_conditions | {"steps": entries["steps"], "settings": stated}
    result["windows"] = entries["path"] | {
        "free_energy": (unit * found.windows.values).tolist(),
        "error": (unit * found.windows.errors).tolist(),
    }
    result["samples"] = {
        "interval": protocol.sample_interval * protocol.dt,
        "drawn": len(samples.times),
        "dropped": used.start,
        "transient": float(samples.times[used.start, 0] - samples.times[0, 0]),
        "stride": used.step,
        "used": len(samples.times[used]),
        "independent": found.independent,
    }
    result |= {name: entries[name] for name in ("acceptance", "round_trips")}
    result["overlap"] = found.mbar.overlap.round(6).tolist()
    result["convergence"] = {
        "share": found.convergence.shares,
        "forward": (unit * sign * found.convergence.forward).tolist(),
        "backward": (unit * sign * found.convergence.backward).tolist(),
    }
    result["warnings"] = _doubts(result, found, unit * sign * found.convergence.halves)
    _add_incidents(result, entries)
    return result


def _with_gaps(values: Floats) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]


def _doubts(result: dict[str, Any], found: Estimate, halves: Floats) -> list[str]:
    doubts, longer = [], f"go on with --resume --steps {4 * result['steps']}"
    overlaps, windows = np.diagonal(found.mbar.overlap, 1), len(found.mbar.overlap)
    if overlaps.min() < LEAST_OVERLAP:
        worst, remedy = int(overlaps.argmin()), f"--windows {2 * windows}"
        if "decouple" not in result:
            remedy = "more states between those two"
        if "profile" in result:
            remedy = f"{2 * windows - 1} windows, or a lower --umbrella-k if all of them overlap little"
        doubts.append(
            f"windows {worst} and {worst + 1} overlap by only {overlaps[worst]:.3f}, and {LEAST_OVERLAP} is "
            f"needed to trust the result and its error; start a new run with {remedy}"
        )
    elif "profile" in result and None in (values := result["profile"]["pmf"]):
        doubts.append(
            f"no sample lies at {values.count(None)} of the profile's {len(values)} distances, the first at "
            f"{result['profile']['distance'][values.index(None)]:g} nm; start a new run with a higher "
            "--umbrella-k and more windows, or leave out distances at which the groups collide"
        )
    if found.convergence.drifts:
        (first, second), errors = halves.T
        doubts.append(
            f"the estimate drifts: the first half of the samples gives {first:.2f} ± {errors[0]:.2f} kJ/mol "
            f"from end to end, and the second {second:.2f} ± {errors[1]:.2f}; {longer}"
        )
    elif not found.has_settled:
        doubts.append(f"the energies still drift halfway through the run; {longer}")
    if found.independent < FEWEST_INDEPENDENT:
        doubts.append(
            f"each window has only about {found.independent:.0f} independent samples, and with under "
            f"{FEWEST_INDEPENDENT} the error may be too small; {longer}"
        )
    return doubts


def _add_incidents(result: dict[str, Any], entries: dict[str, Any]) -> None:
    """Add what the samples do not show: the repeats after blow-ups, and where the box ends a profile."""
    repeats, warnings = entries["repeats"], result["warnings"]
    result["repeats"], result["windows"]["repeats"] = sum(repeats), repeats
    if any(repeats):
        worst = repeats.index(max(repeats))
        warnings.append(
            f"windows blew up {counted(sum(repeats), 'time')}, most often window {worst}, and "
            "were repeated from their last good state with new velocities. That leaves out the paths that "
            "blow up, so if it is frequent, start a new run with a shorter --dt"
        )
    # A wider sphere overlaps its own periodic image, so that its area is no longer 4πr².
    curve, reach = result.get("profile"), entries.get("reach", math.inf)
    if curve and curve["distance"][-1] >= reach:
        kept = sum(distance < reach for distance in curve["distance"])
        curve |= {name: curve[name][:kept] for name in ("distance", "pmf", "error")}
        warnings.append(
            f"the profile ends before {reach:.3f} nm, since the barostat shrank the box until an atom's "
            "nearest image was only twice that far; for longer distances, start a new run in a larger box"
        )
    warnings += entries.get("warnings", [])


def write_report(path: Path, result: dict[str, Any]) -> None:
    with replacing(path) as file:
        file.write(json.dumps(result, indent=1, allow_nan=False).encode() + b"\n")


def write_reduced_energies(path: Path, samples: Samples, used: slice, thermal_energy: float) -> None:
    """Write the samples that the estimate rests on, as pymbar takes them."""
    u_kn, counts = pymbar_arrays(samples.reduced[used])
    arrays: dict[str, Any] = {"u_kn": u_kn, "N_k": counts, "time_n": samples.times[used].T.ravel()}
    if samples.distances is not None:
        arrays["distance_n"] = samples.distances[used].T.ravel()
    with replacing(path) as file:
        np.savez(file, version=VERSION, kT=thermal_energy, **arrays)


def describe(result: dict[str, Any]) -> str:
    """Return the result in a few lines."""
    samples, acceptance, trips = result["samples"], result["acceptance"], result["round_trips"]
    lines = [
        f"Samples:  {samples['used']} of {samples['drawn']} a window, after dropping the first "
        f"{samples['transient']:g} ps; worth {samples['independent']:.0f} independent ones",
        f"Exchange: {min(acceptance):.0%} to {max(acceptance):.0%} accepted, {counted(trips, 'round trip')}; "
        f"neighbours overlap by at least {np.diagonal(result['overlap'], 1).min():.2f}",
    ]
    if "profile" not in result:
        quantity = "Solvation free energy" if "decouple" in result else "Last state less the first"
        lines.append(f"{quantity}: {result['delta_g']:.2f} ± {result['error']:.2f} kJ/mol")
        return "\n".join(lines)
    lines.append("Potential of mean force, without the Jacobian's −2kT ln r:\n      nm   kJ/mol    error")
    for distance, value, error in zip(*map(result["profile"].get, ("distance", "pmf", "error")), strict=True):
        lines.append(f"{distance:8.3f} " + ("no samples" if value is None else f"{value:8.2f} {error:8.2f}"))
    return "\n".join(lines)
