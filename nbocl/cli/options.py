"""The options that commands share: which files make the system, its settings, and the device.

A command's parameter ``options`` is a :class:`SystemOptions`, or a subclass. See :func:`expand_options`.
"""

import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from ..io.cells import cell_vectors
from ..io.input_files import sort_files
from ..io.loaded import Loaded
from ..io.loading import read_inputs
from ..io.topologies import CONSTRAINTS
from ..model import Floats, InputError, System
from ..model.box import as_box
from ..model.settings import Settings, coulomb_convention, shifts_lj, uses_mesh, uses_pme
from ..opencl.staging import MODES
from .setting_options import SettingOptions, in_panel, is_none, numbers_in

NUMBER_LISTS = ("--box", "--pme-grid")

Device = Annotated[
    str | None,
    typer.Option(
        help="An index from 'nbocl devices', gpu, cpu or part of a name. "
        "Default: NBOCL_DEVICE, else the best GPU, else the CPU.",
        show_default=False,
    ),
]

Memory = Annotated[
    str | None,
    typer.Option(
        help=f"How positions and forces are transferred: {', '.join(MODES)}. Default: what suits the device.",
        metavar="MODE",
        show_default=False,
    ),
]

_system = functools.partial(in_panel, "System")


@dataclass
class SystemOptions(SettingOptions):
    """The command-line options for the system and its settings; None for an option that was not given."""

    forcefield: Annotated[
        list[str] | None,
        _system(
            "Force-field XML for a PDB or mmCIF file, such as amber14-all.xml. Repeatable.", metavar="XML"
        ),
    ] = None
    box: Annotated[
        str | None,
        _system(
            "In nm, in place of every box in the files: one length (a cube), three lengths, three lengths "
            "and three angles in degrees, three vectors, or 'none'.",
            metavar="NUMBERS",
        ),
    ] = None
    include_dir: Annotated[Path | None, _system("Where a GROMACS topology's includes are.")] = None
    constraints: Annotated[
        str | None, _system(f"Rigid bonds: {', '.join(CONSTRAINTS)} (default: h-bonds).", metavar="BONDS")
    ] = None
    define: Annotated[
        list[str] | None,
        _system(
            "A macro for a GROMACS topology, such as POSRES. Repeatable. 'none' turns an mdp's off.",
            metavar="NAME[=VALUE]",
        ),
    ] = None
    reference: Annotated[
        Path | None,
        _system(
            "Coordinates or a checkpoint, to which restrained atoms are held. Default: the starting ones.",
            metavar="FILE",
        ),
    ] = None

    def load(self, files: list[Path]) -> System:
        """Return the system in the files, with the box and the settings that the options ask for."""
        loaded = self.read(files)
        loaded.refuse_unused()
        for note in loaded.notes:
            warnings.warn(note, stacklevel=2)
        return loaded.system

    def read(self, files: list[Path], replicas: int = 1) -> Loaded:
        """Return that system together with what else the files hold."""
        define = [name for name in self.define if not is_none(name)] if self.define else None
        given = sort_files(files, self.forcefield, self.reference)
        keeps_box = not (is_none(self.box) or is_none(self.cutoff))
        choices = self.given_box(), self.include_dir, self.constraints, define
        loaded = read_inputs(given, *choices, replicas, keeps_box)
        system = loaded.system
        settings = self.settings(system.settings)
        if loaded.mdp is not None:
            isolated = not loaded.mdp.is_periodic()
        else:
            isolated = system.box is None and not (uses_mesh(system.settings) or uses_mesh(settings))
        if self.box is None and isolated:
            self.box = "none"  # whatever box a trajectory has
        system = dataclasses.replace(system, settings=settings, box=None if is_none(self.box) else system.box)
        return dataclasses.replace(loaded, system=system)

    def inputs(self, files: list[Path]) -> list[Path]:
        """Return these files and those that the options name, which no output may replace."""
        return [*files, *map(Path, self.forcefield or []), *filter(None, [self.reference])]

    def given_box(self) -> Floats | None:
        """Return the vectors that --box gives, in nm."""
        if self.box is None or is_none(self.box):
            return None
        numbers = numbers_in(self.box, "--box", float, (1, 3, 6, 9))
        if len(numbers) == 6:
            return as_box(cell_vectors(as_box(numbers[:3]).diagonal(), numbers[3:]))
        return as_box(np.reshape(numbers, (3, 3)) if len(numbers) == 9 else np.resize(numbers, 3))

    def box_for(self, system: System, found: Floats | None, origin: object) -> Floats | None:
        """Return the box in which to evaluate the loaded system, given the one found in a file or frame.

        Stop if a cutoff would be applied without the box that the system probably has. The message names the
        ``origin``, in which the box was looked for.
        """
        if system.settings.cutoff is None:
            return None
        box = found if self.box is None else system.box
        if box is None and uses_mesh(system.settings):
            raise InputError(
                f"{origin} gives no box, and PME needs one; give it in nm, as in --box 3.2 3.3 3.4, "
                "or use --cutoff none for an isolated molecule"
            )
        if box is None and not is_none(self.box):
            raise InputError(
                f"{origin} gives no box; give it in nm, as in --box 3.2 3.3 3.4, or use --box none to apply "
                "the cutoff without periodic images"
            )
        return box


def expand_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of a command's ``options`` as options of its own, a subclass's first."""
    own = dict(inspect.signature(command).parameters)
    kind = own.pop("options").annotation
    fields = inspect.signature(kind).parameters
    names = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    shared = [fields[name] for name in names if name in fields]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own.values(), *shared)]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        options = kind(**{name: values.pop(name) for name in fields})
        command(**values, options=options)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def join_number_lists(arguments: list[str]) -> list[str]:
    """Turn ``--box 3 4 5`` into ``--box 3,4,5``, since a typer option takes a fixed number of words."""
    joined: list[str] = []
    for word in arguments:
        is_number = set(word) <= set("0123456789.,+-e") and word != "--"
        if is_number and len(joined) > 1 and joined[-2] in NUMBER_LISTS:
            joined[-1] += "," + word
        else:
            joined.append(word)
    return joined


def describe_settings(settings: Settings) -> str:
    """Return the settings in one line, for the user to check."""
    if settings.cutoff is None:
        return "no cutoff, no box"
    coulomb = "Coulomb truncated"
    if settings.coulomb == "reaction-field":
        coulomb = f"reaction field (dielectric {settings.dielectric:g})"
    elif settings.pme_grid and settings.ewald_alpha:
        grid = "x".join(map(str, settings.pme_grid))
        coulomb = f"PME (alpha {settings.ewald_alpha:.6g}/nm, grid {grid}, order {settings.pme_order})"
    elif uses_pme(settings):
        coulomb = f"PME (tolerance {settings.tolerance:g})"
    if coulomb_convention(settings) != settings.convention:
        coulomb += ", unshifted"
    if settings.relative_permittivity != 1:
        coulomb += f", relative permittivity {settings.relative_permittivity:g}"
    modifier = "potential-shift" if shifts_lj(settings) else settings.lj_modifier
    lj = "LJ truncated" if modifier == "none" else f"LJ {modifier}"
    if settings.switch_distance is not None:
        lj += f" from {settings.switch_distance:g} nm"
    if settings.lj_cutoff is not None:
        lj += f", LJ cutoff {settings.lj_cutoff:g} nm"
    tail = "tail correction" if settings.tail_correction else "no tail correction"
    lj += ", LJ-PME" if settings.lj_pme else f", {tail}"
    return f"cutoff {settings.cutoff:g} nm, {coulomb}, {lj}, {settings.convention} convention"
