"""What an mdp file says for ``nbocl run``."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

from .file import Mdp, plain
from .options import LACKING_DYNAMICS, REPLACED, REPLACED_UNLESS

MINIMISERS = ("steep", "cg", "l-bfgs")
INTEGRATORS = ("md", "md-vv", "md-vv-avek", "sd")
THERMOSTATS = ("no", "v-rescale", "berendsen", "nose-hoover", "andersen", "andersen-massive", "yes")
BAROSTATS = ("no", "C-rescale", "Berendsen", "Parrinello-Rahman", "MTTK")
COUPLINGS = {
    "isotropic": ("isotropic", 1),
    "semiisotropic": ("semi-isotropic", 2),
    "anisotropic": ("anisotropic", 6),
    "surface-tension": ("semi-isotropic", 2),
}
"""For each pcoupltype, nbocl's barostat and how many numbers ref-p and compressibility have."""
HYDROGEN_MASS = 1.008  # g/mol


class RunOptions(TypedDict, total=False):
    """The options of ``nbocl run`` that have these names, and whether velocities must be drawn."""

    steps: int
    dt: float
    minimize: bool
    hydrogen_mass: float
    seed: int
    fresh_velocities: bool
    nve: bool
    temperature: float
    thermostat: str
    friction: float
    pressure: float
    barostat: str
    surface_tension: float
    output_interval: int
    log_interval: int
    output_selection: str
    velocities: bool


def run_options(mdp: Mdp | None, given: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the options that were given, with the mdp's for the rest, and notes on what is replaced.

    What a given option overrides is not refused either.
    """
    if mdp is None:
        return dict(given), []
    mdp.refuse(LACKING_DYNAMICS)
    integrator = mdp.choice("integrator", {name: name for name in INTEGRATORS + MINIMISERS})
    if integrator in MINIMISERS:
        note = mdp.about(
            "integrator", "nbocl's minimiser is used, with its own tolerance and number of steps"
        )
        return {"steps": 0, "minimize": mdp.whole("nsteps", -1) != 0, **given}, [note]
    notes = []
    if integrator.startswith("md-vv"):
        notes.append(mdp.about("integrator", "leapfrog is used, which follows the same path"))
    options = _steps(mdp, given, notes)
    if not given.get("nve"):
        options |= _thermostat(mdp, integrator == "sd", given, notes)
        options |= _barostat(mdp, options.get("nve", False), given, notes)
    options |= _velocities(mdp, {**options, **given}.get("temperature"), notes)
    options |= _output(mdp)
    for names, method in REPLACED.items():
        if stated := [name for name in names.split() if name in mdp.entries]:
            notes.append(f"{mdp.path}: {', '.join(stated)}: {method}")
    for name, (usual, method) in REPLACED_UNLESS.items():
        if mdp.differs(name, (usual,)):
            notes.append(mdp.about(name, method))
    return {**options, **given}, notes


def _steps(mdp: Mdp, given: Mapping[str, Any], notes: list[str]) -> RunOptions:
    options = RunOptions(dt=mdp.number("dt", above=True), steps=mdp.whole("nsteps", -1))
    if options["steps"] < 0 and "steps" not in given:
        raise mdp.error("nsteps", "a run needs an end; give --steps, which --resume can extend")
    if "hydrogen_mass" not in given and (factor := mdp.number("mass-repartition-factor", 1)) != 1:
        options["hydrogen_mass"] = mass = round(factor * HYDROGEN_MASS, 6)
        notes.append(
            mdp.about("mass-repartition-factor", f"hydrogens outside rigid water get {mass:g} g/mol")
        )
    return options


def _thermostat(mdp: Mdp, is_langevin: bool, given: Mapping[str, Any], notes: list[str]) -> RunOptions:
    method = "langevin" if is_langevin else mdp.choice("tcoupl", {name: name for name in THERMOSTATS})
    if method == "no":
        needs_one = given.keys() & {"thermostat", "friction", "pressure", "drift_tolerance"}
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
            notes.append(
                mdp.about("tc-grps", f"all atoms share one thermostat, with tau-t {max(times):g} ps")
            )
    return options


def _for_each_group(mdp: Mdp, name: str) -> list[float]:
    numbers, groups = mdp.numbers(name), mdp.text("tc-grps").split()
    if len(numbers) != max(len(groups), 1):
        raise mdp.error(name, f"give one number for each of tc-grps, which has {len(groups)}")
    return numbers


def _barostat(mdp: Mdp, nve: bool, given: Mapping[str, Any], notes: list[str]) -> RunOptions:
    if mdp.choice("pcoupl", {name: name for name in BAROSTATS}) == "no":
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
    options = RunOptions(barostat=barostat)
    if plain(mdp.text("pcoupltype")) == "surfacetension":
        tension = pressures.pop(0)
        if given.get("barostat", barostat) == barostat:
            options["surface_tension"] = tension
    options["pressure"] = pressures[0]
    if "pressure" not in given and (len(set(pressures[:3])) > 1 or any(pressures[3:])):
        raise mdp.error("ref-p", "nbocl has one pressure for all directions; give one, or --pressure")
    if "barostat" not in given and (min(compressibilities[:3]) <= 0 or any(compressibilities[3:])):
        raise mdp.error(
            "compressibility",
            "nbocl's barostats change all three lengths of the box and none of its angles; choose one with "
            "--barostat",
        )
    notes.append(
        mdp.about("pcoupl", "nbocl's cell rescaling is used, with its own tau-p and compressibility")
    )
    if (mdp.text("define") or "restrain" in given) and plain(mdp.text("refcoord-scaling")) != "all":
        notes.append(mdp.about("refcoord-scaling", "the reference of any restraint is scaled with the box"))
    return options


def _velocities(mdp: Mdp, temperature: float | None, notes: list[str]) -> RunOptions:
    options, seeds = RunOptions(), [mdp.whole("ld-seed", -math.inf)]
    if mdp.choice("gen-vel", {"no": False, "yes": True}):
        options["fresh_velocities"] = True
        seeds.append(mdp.whole("gen-seed", -math.inf))
        if temperature is None:
            options["temperature"] = mdp.number("gen-temp")
        elif temperature != mdp.number("gen-temp"):
            notes.append(mdp.about("gen-temp", "velocities are drawn at the run's temperature"))
    for seed in [seed for seed in seeds if seed != -1][:1]:  # -1 asks for a random one
        options["seed"] = seed % 2**32
    return options


def _output(mdp: Mdp) -> RunOptions:
    """Return the intervals. Of GROMACS's two trajectories, the compressed one is followed if there is one."""
    options, compressed = RunOptions(), mdp.whole("nstxout-compressed")
    if frames := compressed or mdp.whole("nstxout") or mdp.whole("nstvout"):
        options["output_interval"] = frames
    if rows := mdp.whole("nstenergy") or mdp.whole("nstlog"):
        options["log_interval"] = rows
    if compressed and mdp.differs("compressed-x-grps", ("system",)):
        options["output_selection"] = " or ".join(mdp.text("compressed-x-grps").split())
    if not compressed and mdp.whole("nstvout"):
        options["velocities"] = True
    return options
