"""What an mdp file says for ``nbocl run``."""

import math
import secrets
from collections.abc import Mapping
from typing import Any

from .file import Mdp, plain
from .options import LACKING_DYNAMICS, REPLACED, REPLACED_UNLESS
from .trajectories import trajectory_options

MINIMISERS = ("steep", "cg", "l-bfgs")
NO_LIMIT = 2**31  # steps of the minimiser, for nsteps = -1
INTEGRATORS = ("md", "md-vv", "md-vv-avek", "sd")
THERMOSTATS = ("no", "v-rescale", "berendsen", "nose-hoover", "andersen", "andersen-massive", "yes")
BAROSTATS = ("no", "C-rescale", "Berendsen", "Parrinello-Rahman", "MTTK")
NEEDS_THERMOSTAT = ("pressure", "friction", "drift_tolerance", "thermostat")
COMM_MODES = {"Linear": True, "Linear-acceleration-correction": True, "None": False}
COUPLINGS = {
    "isotropic": ("isotropic", 1),
    "semiisotropic": ("semi-isotropic", 2),
    "anisotropic": ("anisotropic", 6),
    "surface-tension": ("semi-isotropic", 2),
}
"""For each pcoupltype, nbocl's barostat and how many numbers ref-p and compressibility have."""

RunOptions = dict[str, Any]
"""Fields of ``workflows.run.protocol.Protocol``, and what only the start of a run needs: ``steps``;
``fresh_velocities``, to replace the files' velocities; and ``stops_drift``, to stop the centre of mass."""


def run_options(
    mdp: Mdp | None, given: Mapping[str, Any], output_format: str | None = None
) -> tuple[RunOptions, list[str]]:
    """Return the options that were given, with the mdp's for the rest, and notes on what is replaced.

    What a given option overrides is not refused either. ``output_format`` is that of the trajectory.
    """
    if mdp is None:
        return dict(given), []
    mdp.refuse(LACKING_DYNAMICS)
    integrator = mdp.choice("integrator", {name: name for name in INTEGRATORS + MINIMISERS})
    if integrator in MINIMISERS:
        remark = "nbocl's minimiser is used, which may go on past emtol, and writes only its end"
        most_steps = mdp.whole("nsteps", -1)
        options = RunOptions(steps=0, minimize=most_steps != 0, minimizer_steps=most_steps % NO_LIMIT)
        return {**options, "largest_force": mdp.number("emtol"), **given}, [mdp.about("integrator", remark)]
    notes = []
    if integrator.startswith("md-vv"):
        notes.append(mdp.about("integrator", "leapfrog is used, which follows the same path"))
    options = _steps(mdp, given) | _log(mdp)
    if not given.get("nve"):
        options |= _thermostat(mdp, integrator == "sd", given, notes)
        options |= _barostat(mdp, options.get("nve", False), given, notes)
    options = _velocities(mdp, options.get("nve", False), given) | options
    for names, method in REPLACED.items():
        if stated := [name for name in names.split() if name in mdp.entries]:
            notes.append(f"{mdp.path}: {', '.join(stated)}: {method}")
    for name, (usual, method) in REPLACED_UNLESS.items():
        if mdp.differs(name, (usual,)):
            notes.append(mdp.about(name, method))
    return {**options, **trajectory_options(mdp, output_format, given), **given}, notes


def _steps(mdp: Mdp, given: Mapping[str, Any]) -> RunOptions:
    options = RunOptions(dt=mdp.number("dt", above=True), steps=mdp.whole("nsteps", -1))
    if options["steps"] < 0 and not given.keys() & {"steps", "time"}:
        raise mdp.error("nsteps", "a run needs an end; give --steps or --time, which --resume can extend")
    if start_time := mdp.number("tinit", -math.inf) + mdp.whole("init-step") * options["dt"]:
        options["start_time"] = start_time
    if "hydrogen_mass" not in given and (factor := mdp.number("mass-repartition-factor", 1)) != 1:
        options["mass_factor"] = factor
    options["stops_drift"] = mdp.choice("comm-mode", COMM_MODES)
    return options


def _thermostat(mdp: Mdp, is_langevin: bool, given: Mapping[str, Any], notes: list[str]) -> RunOptions:
    method = "langevin" if is_langevin else mdp.choice("tcoupl", {name: name for name in THERMOSTATS})
    if method == "no":
        needs_one = any(given.get(name) is not None for name in NEEDS_THERMOSTAT)
        return RunOptions() if needs_one else RunOptions(nve=True)
    options = RunOptions(thermostat="langevin" if is_langevin else "v-rescale")
    if method != options["thermostat"] and "thermostat" not in given:
        notes.append(mdp.about("tcoupl", "v-rescale is used, with tau-t as its time"))
    if "temperature" not in given:
        if mdp.differs("annealing", ("no",)):
            raise mdp.error("annealing", "nbocl lacks such schedules; give a ramp as --temperature FROM:TO")
        options["temperature"], *others = set(_for_each_group(mdp, "ref-t"))
        if others or options["temperature"] < 0:
            raise mdp.error("ref-t", "nbocl has one temperature for all atoms; give one, or --temperature")
    if "friction" not in given and given.get("thermostat", options["thermostat"]) == options["thermostat"]:
        times = _for_each_group(mdp, "tau-t")
        if min(times) <= 0:
            raise mdp.error("tau-t", "nbocl couples all atoms; give times above 0, or --friction")
        options["friction"] = 1 / max(times)
        if len(times) > 1:
            remark = f"all atoms share one thermostat, with tau-t {max(times):g} ps"
            notes.append(mdp.about("tc-grps", remark))
    return options


def _for_each_group(mdp: Mdp, name: str) -> list[float]:
    numbers, groups = mdp.numbers(name), mdp.text("tc-grps").split()
    if len(numbers) != max(len(groups), 1):
        raise mdp.error(name, f"give one number for each of tc-grps, which has {len(groups)}")
    return numbers


def _barostat(mdp: Mdp, nve: bool, given: Mapping[str, Any], notes: list[str]) -> RunOptions:
    method = mdp.choice("pcoupl", {name: name for name in BAROSTATS})
    if method == "no" or given.get("pressure", "the mdp's") is None:
        return RunOptions()
    if nve:
        raise mdp.error("pcoupl", "nbocl's barostat needs a thermostat; give tcoupl, or --thermostat")
    if plain(mdp.text("DispCorr")) == "ener":
        raise mdp.error("DispCorr", "nbocl corrects the pressure whenever the energy; give EnerPres, or no")
    barostat, count = mdp.choice("pcoupltype", COUPLINGS)
    pressures, compressibilities = (mdp.numbers(name)[:count] for name in ("ref-p", "compressibility"))
    for name, numbers in (("ref-p", pressures), ("compressibility", compressibilities)):
        if len(numbers) < count:
            raise mdp.error(name, f"give {count} numbers for pcoupltype = {mdp.text('pcoupltype')}")
    options, in_use = RunOptions(barostat=barostat), given.get("barostat", barostat)
    if plain(mdp.text("pcoupltype")) == "surfacetension":
        tension = pressures.pop(0)
        if in_use == barostat:
            options["surface_tension"] = tension
    options["pressure"] = pressures[0]
    if "pressure" not in given and (len(set(pressures[:3])) > 1 or any(pressures[3:])):
        raise mdp.error("ref-p", "nbocl has one pressure for all directions; give one, or --pressure")
    if "barostat" not in given and any(compressibilities[3:]):
        raise mdp.error(
            "compressibility", "nbocl's barostats change no angle of the box; choose one with --barostat"
        )
    options["compressibility"], options["pressure_time"] = box_relaxation(mdp, in_use)
    if method != "C-rescale":
        notes.append(mdp.about("pcoupl", "C-rescale is used, with tau-p as its time"))
    return options


def box_relaxation(mdp: Mdp, barostat: str) -> tuple[list[float], float]:
    """Return each axis's compressibility in 1/bar, and tau-p. The barostat need not be the mdp's own."""
    own, count = mdp.choice("pcoupltype", COUPLINGS)
    values = mdp.numbers("compressibility")[: min(count, 3)]
    if min(values) < 0 or not any(values):
        raise mdp.error("compressibility", "give at least one number above 0, and none below; or pcoupl = no")
    # The first number stands for as many axes as the barostat scales alike.
    by_axis = (values[:1] * 2 + values)[-3:] if barostat == own else [max(values)] * 3
    return by_axis, mdp.number("tau-p", above=True)


def _velocities(mdp: Mdp, nve: bool, given: Mapping[str, Any]) -> RunOptions:
    """Return the seeds, and how a run gets its first velocities. A seed of -1 asks for a random one."""
    options, is_drawn = RunOptions(), mdp.choice("gen-vel", {"no": False, "yes": True})
    if (seed := mdp.whole("ld-seed", -math.inf)) != -1:
        options["seed"] = seed % 2**32
    if is_drawn:
        options["fresh_velocities"] = True
        if "seed" not in given and (own_seed := mdp.whole("gen-seed", -math.inf), seed) != (-1, -1):
            options["velocity_seed"] = secrets.randbits(31) if own_seed == -1 else own_seed % 2**32
        if "temperature" not in given:  # any thermostat's temperature replaces the first of these
            options["temperature"] = options["velocity_temperature"] = mdp.number("gen-temp")
    elif nve and not given.keys() & {"temperature", "minimize"}:
        options["velocity_temperature"] = 0.0  # files without velocities start at rest, as in GROMACS
    return options


def _log(mdp: Mdp) -> RunOptions:
    options = RunOptions()
    if rows := mdp.whole("nstenergy") or mdp.whole("nstlog"):
        options["log_interval"] = rows
    if mdp.differs("energygrps", ("system",)):
        options["energy_groups"] = mdp.text("energygrps").split()
    return options
