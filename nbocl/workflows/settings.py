"""The options that change the fields of ``Settings``, and the line that shows the outcome."""

from dataclasses import fields, replace
from typing import Any

from ..model.errors import InputError
from ..model.settings import Settings, coulomb_convention, shifts_lj, uses_pme
from .messages import flag_of

SETTINGS = tuple(field.name for field in fields(Settings))


def changed_settings(base: Settings, changes: dict[str, Any]) -> Settings:
    """Return the base settings with these changes, and with the fields that they invalidate reset."""
    implied: dict[str, Any] = {}
    if "cutoff" in changes or "tolerance" in changes:
        implied |= {"ewald_alpha": None, "pme_grid": None, "pme_order": None}
    if "cutoff" in changes:
        implied["lj_cutoff"] = None
    if "cutoff" in changes and changes["cutoff"] is None:
        implied |= {"lj_modifier": "none", "lj_pme": False}
    elif changes.get("lj_pme") and _is_switch(base.lj_modifier) and "switch_distance" not in changes:
        implied["lj_modifier"] = "potential-shift"
    elif "switch_distance" in changes and not _is_switch(base.lj_modifier):
        implied["lj_modifier"] = "potential-switch"
    if not _is_switch((implied | changes).get("lj_modifier", base.lj_modifier)):
        implied["switch_distance"] = None
    settings = replace(base, **implied | changes)
    _refuse_unused_options(changes, settings)
    return settings


def _is_switch(modifier: object) -> bool:
    return modifier in ("potential-switch", "force-switch")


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
        flag = flag_of(name)
        if name in changes and settings.cutoff is None:
            raise InputError(
                f"{flag} has no effect without a cutoff; give --cutoff in nm, or leave {flag} out"
            )
        if name in changes and settings.coulomb != method:
            raise InputError(
                f"{flag} has no effect with {settings.coulomb}; add --coulomb {method}, or leave it out"
            )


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
