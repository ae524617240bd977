"""The options that commands share: which files make the system, its settings, and the device.

A command's parameter ``options`` is a :class:`SystemOptions`, or a subclass. See :func:`expand_options`.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import typer

from .setting_options import SettingOptions, in_panel
from .values import PARSERS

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
        help="How positions and forces are transferred: pinned, mapped, svm-coarse or svm-fine. "
        "Default: what suits the device.",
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
        str | None, _system("Rigid bonds: none, h-bonds (the default) or all-bonds.", metavar="BONDS")
    ] = None
    rigid_water: Annotated[
        bool | None,
        _system("Whether water is rigid, as by default, or can bend.", "--rigid-water/--no-rigid-water"),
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

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, as the keywords of the command's function."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        given = {
            each.name: values[each.name]
            for each in fields(self)
            if values[each.name] not in (each.default, [])
        }
        parsed = given.keys() & PARSERS.keys()
        return given | {name: PARSERS[name](given[name], "--" + name.replace("_", "-")) for name in parsed}


def expand_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of a command's ``options`` as options of its own, a subclass's first."""
    own = dict(inspect.signature(command).parameters)
    kind = own.pop("options").annotation
    own_fields = inspect.signature(kind).parameters
    names = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    shared = [own_fields[name] for name in names]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own.values(), *shared)]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        options = kind(**{name: values.pop(name) for name in own_fields})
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
