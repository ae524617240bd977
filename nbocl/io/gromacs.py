"""GROMACS topologies."""

import re
from pathlib import Path

from ..model.errors import InputError
from ..model.settings import Settings
from .files import Kind, open_text, reading
from .topologies import CHARMM, Source, create_system


def read_gromacs(path: Path, include_dir: Path | None) -> Source:
    """Read a top file and the files that it includes."""
    from openmm import app

    class Reader(app.GromacsTopFile):
        """OpenMM's reader, made to open files as nbocl does and to say where it failed."""

        def _processFile(self, file: str) -> None:
            with open_text(Path(file)) as text:
                lines = text.read().split("\n")
            pending = ""
            for number, line in enumerate(lines, start=1):
                if line.rstrip().endswith("\\"):
                    pending += " " + line.rstrip()[:-1]
                    continue
                try:
                    self._processLine(f"{pending} {line}", file)
                except InputError:
                    raise
                except ValueError as error:
                    raise InputError(f"{file}, line {number}: {_with_remedy(str(error))}") from error
                pending = ""

    with reading(path, Kind.TOP):
        top = Reader(str(path), includeDir=None if include_dir is None else str(include_dir))
        if not top._molecules:
            raise ValueError("it lists no [ molecules ]")
        system = create_system(top)
    _, rule, _, lj_scale, coulomb_scale = top._defaults[:5]
    is_charmm = rule == "2" and float(lj_scale) == float(coulomb_scale) == 1 and top._pairTypes
    return Source(system, top.topology, CHARMM if is_charmm else Settings())


def _with_remedy(message: str) -> str:
    if missing := re.match(r"Could not locate #include file: (.*)", message):
        return (
            f"cannot find the included file {missing[1]}; name the folder to look in with --include-dir "
            "(include_dir=), usually share/gromacs/top of a GROMACS installation"
        )
    return " ".join(message.split())
