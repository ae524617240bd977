"""The options that change the fields of ``Settings``."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from ..model.errors import InputError
from ..model.settings import CONVENTIONS, COULOMB_METHODS, LJ_MODIFIERS, Settings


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
    coulomb: Annotated[str | None, _setting(", ".join(COULOMB_METHODS) + ".", metavar="METHOD")] = None
    tolerance: Annotated[float | None, _setting("PME's accuracy, as OpenMM defines it.")] = None
    ewald_alpha: Annotated[float | None, _setting("In 1/nm. Overrides --tolerance's value.")] = None
    pme_grid: Annotated[str | None, _setting("Points along each box vector.", metavar="NX NY NZ")] = None
    pme_order: Annotated[int | None, _setting("Order of the B-splines, 4 to 8.")] = None
    dielectric: Annotated[float | None, _setting("The reaction field's; may be inf.")] = None
    lj_modifier: Annotated[str | None, _setting(", ".join(LJ_MODIFIERS) + ".", metavar="NAME")] = None
    switch_distance: Annotated[float | None, _setting("Where the switch begins, in nm.")] = None
    tail_correction: Annotated[
        bool | None,
        _setting("Add the Lennard-Jones energy beyond the cutoff.", "--tail-correction/--no-tail-correction"),
    ] = None
    convention: Annotated[
        str | None, _setting(f"Whose definitions to follow: {', '.join(CONVENTIONS)}.", metavar="ENGINE")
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

    def settings(self, base: Settings) -> Settings:
        """Return the base settings with the options applied, and the fields that they invalidate reset."""
        names = [field.name for field in dataclasses.fields(Settings)]
        changes = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if is_none(self.cutoff):
            changes["cutoff"] = None
        elif self.cutoff is not None:
            (changes["cutoff"],) = numbers_in(self.cutoff, "--cutoff", float, (1,))
        if self.pme_grid is not None:
            changes["pme_grid"] = tuple(numbers_in(self.pme_grid, "--pme-grid", int, (1, 3)) * 3)[:3]
        implied: dict[str, Any] = {}
        if self.cutoff is not None or self.tolerance is not None:
            implied |= {"ewald_alpha": None, "pme_grid": None, "pme_order": None}
        if self.cutoff is not None:
            implied["lj_cutoff"] = None
        if is_none(self.cutoff):
            implied |= {"lj_modifier": "none", "lj_pme": False}
        elif self.lj_pme and base.lj_modifier.endswith("switch") and self.switch_distance is None:
            implied["lj_modifier"] = "potential-shift"
        elif self.switch_distance is not None and not base.lj_modifier.endswith("switch"):
            implied["lj_modifier"] = "potential-switch"
        if not (implied | changes).get("lj_modifier", base.lj_modifier).endswith("switch"):
            implied["switch_distance"] = None
        settings = dataclasses.replace(base, **implied | changes)
        _refuse_unused_options(changes, settings)
        return settings


def _refuse_unused_options(changes: dict[str, Any], settings: Settings) -> None:
    """Stop at an option that the method in use would ignore."""
    if changes.get("tail_correction") and settings.lj_pme:
        raise InputError("--tail-correction has no effect with LJ-PME; add --no-lj-pme, or leave it out")
    if changes.get("coulomb_shift") and settings.convention != "gromacs":
        raise InputError("--coulomb-shift is GROMACS's; add --convention gromacs, or leave it out")
    if changes.get("coulomb_shift") is False and settings.coulomb == "reaction-field":
        raise InputError("a reaction field is always shifted; leave --no-coulomb-shift out")
    methods = {"ewald_alpha": "pme"}
    if not settings.lj_pme:
        methods |= dict.fromkeys(("tolerance", "pme_grid", "pme_order"), "pme")
    for name, method in (methods | {"dielectric": "reaction-field", "coulomb": settings.coulomb}).items():
        flag = "--" + name.replace("_", "-")
        if name in changes and settings.cutoff is None:
            raise InputError(
                f"{flag} has no effect without a cutoff; give --cutoff in nm, or leave {flag} out"
            )
        if name in changes and settings.coulomb != method:
            raise InputError(
                f"{flag} has no effect with {settings.coulomb}; add --coulomb {method}, or leave it out"
            )


def is_none(text: str | None) -> bool:
    """Say whether an option's value is the word none."""
    return text is not None and text.lower() == "none"


def numbers_in(text: str, option: str, kind: type, counts: tuple[int, ...]) -> list[Any]:
    """Return the numbers in an option's value, of which there must be one of these counts."""
    try:
        numbers = [kind(word) for word in text.replace(",", " ").split()]
    except ValueError:
        numbers = []
    if len(numbers) not in counts:
        wanted = f"{' or '.join(map(str, counts))} {'whole ' if kind is int else ''}number"
        raise InputError(f"{option} is {text!r}; give {wanted}{'s' if max(counts) > 1 else ''}")
    return numbers
