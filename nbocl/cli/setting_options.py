"""The options that change the fields of ``Settings``."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer


def in_panel(panel: str, text: str, *names: str, **more: Any) -> Any:
    """Return an option whose help states its own default."""
    return typer.Option(*names, help=text, rich_help_panel=panel, show_default=False, **more)


_setting = partial(
    in_panel, "Settings (default: what the files state, or what their force field is usually run with)"
)


@dataclass
class SettingOptions:
    """An option for each setting; None if it was not given."""

    cutoff: Annotated[str | None, _setting("In nm, or 'none' for all pairs, no box.", metavar="NM")] = None
    coulomb: Annotated[str | None, _setting("pme, reaction-field or cutoff.", metavar="METHOD")] = None
    tolerance: Annotated[float | None, _setting("PME's accuracy, as OpenMM defines it.")] = None
    ewald_alpha: Annotated[float | None, _setting("In 1/nm. Overrides --tolerance's value.")] = None
    pme_grid: Annotated[str | None, _setting("Points along each box vector.", metavar="NX NY NZ")] = None
    pme_order: Annotated[int | None, _setting("Order of the B-splines, 4 to 8.")] = None
    dielectric: Annotated[float | None, _setting("The reaction field's; may be inf.")] = None
    lj_modifier: Annotated[
        str | None, _setting("none, potential-shift, potential-switch or force-switch.", metavar="NAME")
    ] = None
    switch_distance: Annotated[float | None, _setting("Where the switch begins, in nm.")] = None
    tail_correction: Annotated[
        bool | None,
        _setting("Add the Lennard-Jones energy beyond the cutoff.", "--tail-correction/--no-tail-correction"),
    ] = None
    convention: Annotated[
        str | None, _setting("Whose definitions to follow: openmm or gromacs.", metavar="ENGINE")
    ] = None
    lj_cutoff: Annotated[float | None, _setting("For Lennard-Jones alone, in nm.", metavar="NM")] = None
    lj_pme: Annotated[
        bool | None,
        _setting("Sum dispersion on a mesh, in place of the tail correction.", "--lj-pme/--no-lj-pme"),
    ] = None
    relative_permittivity: Annotated[float | None, _setting("Divides every Coulomb term.")] = None
    coulomb_shift: Annotated[
        bool | None,
        _setting("Shift Coulomb, under the gromacs convention.", "--coulomb-shift/--no-coulomb-shift"),
    ] = None
