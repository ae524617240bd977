"""The system that a workflow is given: as files with the options to read them by, or ready made."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ..io.cells import cell_vectors
from ..io.input_files import PathLike, as_names, sort_files
from ..io.loaded import Loaded
from ..io.loading import read_inputs
from ..model import Floats, InputError, Settings, System, uses_mesh
from ..model.arrays import as_numbers, check_kind
from ..model.box import as_box
from .messages import naming_keywords
from .settings import SETTINGS, changed_settings

SystemOrFiles = System | PathLike | Sequence[PathLike]

FILE_OPTIONS = ("forcefield", "include_dir", "constraints", "define", "reference", "rigid_water")
SYSTEM_OPTIONS = (*FILE_OPTIONS, "box", "settings", *SETTINGS)
MAY_BE_NONE = ("box", "cutoff", "pressure")
"""For these options None means that there is none, and for all others that they were not given."""


def given_options(options: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """Return the options that were given. Refuse one that neither the workflow nor its system knows."""
    every = [*known, *SYSTEM_OPTIONS]
    for name in options.keys() - set(every):
        close = get_close_matches(name, every, n=1)
        remedy = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(sorted(every))}"
        raise InputError(f"there is no option {name!r}; {remedy}")
    return {name: value for name, value in options.items() if value is not None or name in MAY_BE_NONE}


def as_path(value: Any, keyword: str) -> Path | None:
    """Return a keyword's value as a path, if it was given."""
    if value is not None and not isinstance(value, str | os.PathLike):
        raise InputError(f"{keyword} is {value!r}; give the name of a file")
    return None if value is None else Path(value)


def in_callers_terms(source: SystemOrFiles) -> AbstractContextManager[None]:
    """Have messages name keywords if Python made the system, and the command's options if files give it."""
    return naming_keywords() if isinstance(source, System) else nullcontext()


class Inputs:
    """A system or its files, and the options of :data:`SYSTEM_OPTIONS` that were given with it."""

    def __init__(self, source: SystemOrFiles, options: Mapping[str, Any]) -> None:
        self.options = {name: options[name] for name in SYSTEM_OPTIONS if name in options}
        self.system = source if isinstance(source, System) else None
        names = [] if self.system else source if isinstance(source, list | tuple) else [source]
        if not all(isinstance(name, str | os.PathLike) for name in names):
            raise InputError(f"the system is {source!r}; give an nbocl.System, or a list of its files")
        self.files: list[Path] = list(map(Path, names))  # type: ignore[arg-type]
        if "forcefield" in self.options:
            self.options["forcefield"] = as_names(self.options["forcefield"], "forcefield")
        if "settings" in self.options:
            check_kind(self.options["settings"], "settings", Settings)
        for name in self.options.keys() & FILE_OPTIONS if self.system else ():
            raise InputError(f"{name} is for reading files, and the system has been read; give it to load")

    def __str__(self) -> str:
        return " with ".join(map(str, self.files)) or "the system"

    @property
    def paths(self) -> list[Path]:
        """The files that make the system, which no output may replace."""
        if self.system:
            return list(self.system._reading.paths)
        named = [*self.options.get("forcefield", []), self.options.get("reference")]
        return [*self.files, *map(Path, filter(None, named))]

    @property
    def stated_settings(self) -> list[str]:
        """The names of the settings that the caller has chosen."""
        has_all = self.system or "settings" in self.options
        return [name for name in SETTINGS if has_all or name in self.options]

    def load(self) -> Loaded:
        """Return what :meth:`read` does, unless the files hold something that would have no effect."""
        loaded = self.read()
        loaded.refuse_unused()
        return loaded

    def load_system(self) -> System:
        """Return that system alone, with a warning for each note on its files, as ``nbocl.load`` does."""
        loaded = self.load()
        for note in loaded.notes:
            warnings.warn(note, stacklevel=2)
        return loaded.system

    def read(self, replicas: int = 1, checkpoint: Path | None = None) -> Loaded:
        """Return the system with the box and the settings that the options ask for.

        Args:
            replicas: A checkpoint among the files may hold one, or this many.
            checkpoint: Gives the coordinates, if none of the files has any.
        """
        if self.system is None:
            loaded = self._read_files(replicas, checkpoint)
        else:
            box = self._given_box()
            loaded = Loaded.of(self.system if box is None else replace(self.system, box=box))
        system, settings = loaded.system, self.settings(loaded.system.settings)
        if loaded.mdp is not None:
            is_isolated = not loaded.mdp.is_periodic()
        else:
            is_isolated = system.box is None and not (uses_mesh(system.settings) or uses_mesh(settings))
        if is_isolated:
            self.options.setdefault("box", None)  # whatever box a trajectory has
        box = None if self._is_none("box") else system.box
        return replace(loaded, system=replace(system, settings=settings, box=box))

    def settings(self, base: Settings) -> Settings:
        """Return these settings, or those that were given in their place, as the options change them."""
        changes = {name: self.options[name] for name in SETTINGS if name in self.options}
        return changed_settings(self.options.get("settings", base), changes)

    def box_for(self, system: System, found: Floats | None, origin: object) -> Floats | None:
        """Return the box in which to evaluate the loaded system, given the one found in a file or frame.

        Stop if a cutoff would be applied without the box that the system probably has. The message names the
        ``origin``, in which the box was looked for.
        """
        if system.settings.cutoff is None:
            return None
        box = system.box if "box" in self.options else found
        if box is None and uses_mesh(system.settings):
            raise InputError(
                f"{origin} gives no box, and PME needs one; give it in nm, as in --box 3.2 3.3 3.4, "
                "or use --cutoff none for an isolated molecule"
            )
        if box is None and not self._is_none("box"):
            raise InputError(
                f"{origin} gives no box; give it in nm, as in --box 3.2 3.3 3.4, or use --box none to apply "
                "the cutoff without periodic images"
            )
        return box

    def _read_files(self, replicas: int, checkpoint: Path | None) -> Loaded:
        option = self.options.get
        files = sort_files(self.files, option("forcefield"), option("reference"))
        if checkpoint and not files.with_coordinates:
            files = sort_files([*self.files, checkpoint], option("forcefield"), option("reference"))
        choices = self._given_box(), option("include_dir"), option("constraints"), option("define")
        keeps_box = not (self._is_none("box") or self._is_none("cutoff"))
        return read_inputs(files, *choices, replicas, keeps_box, option("rigid_water", True))

    def _is_none(self, name: str) -> bool:
        return name in self.options and self.options[name] is None

    def _given_box(self) -> Floats | None:
        """Return the vectors, in nm, of one length, three, three with three angles, or three vectors."""
        if self.options.get("box") is None:
            return None
        numbers = as_numbers(self.options["box"], "box", "nm")
        if numbers.shape == (6,):
            return as_box(cell_vectors(as_box(numbers[:3]).diagonal(), numbers[3:].tolist()))
        if numbers.size == 1:
            return as_box(numbers.repeat(3))
        return as_box(numbers.reshape(3, 3) if numbers.size == 9 else numbers)
