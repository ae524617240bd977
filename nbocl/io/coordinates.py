"""Files that hold one set of coordinates."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from ..model import Floats, InputError
from ..model.box import as_box
from .files import UNREADABLE, Kind, open_text, plain_copy, reading
from .openmm.values import in_md_units


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Positions in nm and whatever came with them: a box, velocities in nm/ps, an OpenMM Topology."""

    positions: Floats
    box: Floats | None = None
    velocities: Floats | None = None
    topology: Any = None


def stated_box(vectors: ArrayLike | None) -> Floats | None:
    """Return a file's box, or None for the two ways of writing that there is none: zeros, and a 1 Å cube."""
    if vectors is None:
        return None
    given = np.array(in_md_units(vectors), np.float64)
    if not given.any() or np.allclose(given, 0.1 * np.eye(3), atol=1e-6):
        return None
    return as_box(given)


def cell_vectors(lengths: ArrayLike, angles: ArrayLike) -> Floats:
    """Return the vectors of a cell, the first along x and the second in xy, from its angles in degrees."""
    alpha, beta, gamma = np.cos(np.radians(np.array(angles, np.float64))).round(15)
    try:
        directions = np.linalg.cholesky([[1, gamma, beta], [gamma, 1, alpha], [beta, alpha, 1]])
    except np.linalg.LinAlgError as error:
        raise InputError(
            f"no box has the angles {np.asarray(angles).tolist()}; give them in degrees"
        ) from error
    return np.array(lengths, np.float64)[:, None] * directions


def read_coordinates(path: Path, kind: Kind) -> Coordinates:
    """Return the coordinates in a file, or the first of them if it has several."""
    readers = {
        Kind.PDB: _read_structure,
        Kind.MMCIF: _read_structure,
        Kind.INPCRD: _read_amber,
        Kind.NETCDF_RESTART: _read_amber,
        Kind.GRO: _read_gro,
        Kind.CRD: _read_charmm,
        Kind.STATE: _read_state,
    }
    with reading(path, kind):
        coordinates = readers[kind](path, kind)
    if len(coordinates.positions) == 0:
        raise InputError(f"cannot read {path} as {kind.value}: it holds no atoms; {UNREADABLE}")
    if not np.isfinite(coordinates.positions).all():
        atom = np.argwhere(~np.isfinite(coordinates.positions))[0, 0]
        raise InputError(f"{path} puts atom {atom} at {coordinates.positions[atom]}; give finite coordinates")
    return coordinates


def ends_inside_a_number(text: str) -> bool:
    """Say whether text is cut off: it has no last line end, and fewer decimals than the number before."""
    decimals = [len(word.partition(".")[2]) for word in text.split()[-2:]]
    return len(decimals) == 2 and not text[-1].isspace() and decimals[1] < decimals[0]


def read_gro_frame(file: IO[str]) -> tuple[str, Coordinates] | None:
    """Return the title and the contents of the next frame of a gro file, or None at its end."""
    title, count = file.readline(), file.readline()
    if not (title + count).strip():
        return None
    if not count.strip().isdigit():
        raise ValueError(f"the line after the title should be the number of atoms, but is {count.strip()!r}")
    *lines, last = list(itertools.islice(file, int(count) + 1)) or [""]
    cell = last.split()
    if len(lines) < int(count) or len(cell) not in (3, 9) or ends_inside_a_number(last):
        raise ValueError(f"it ends before the box line that should follow its {int(count)} atoms")
    # The fields can run together; their width is the distance between two decimal points.
    point = lines[0].index(".", 20)
    width = lines[0].index(".", point + 1) - point
    fields = 6 if len(lines[0].rstrip()) >= 20 + 6 * width else 3
    starts = range(20, 20 + fields * width, width)
    values = np.array(
        [[float(line[start : start + width].strip() or "nan") for start in starts] for line in lines]
    )
    xx, yy, zz, xy, xz, yx, yz, zx, zy = map(float, (cell + ["0"] * 6)[:9])
    box = stated_box([[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]])
    has_velocities = fields == 6 and np.isfinite(values[:, 3:]).all()  # added solvent often has none
    return title, Coordinates(values[:, :3], box, values[:, 3:] if has_velocities else None)


def _vectors(quantity: Any) -> Floats:
    """Return OpenMM's vectors in nm and ps. Converting them as an array is far faster than as a list."""
    return in_md_units(type(quantity)(np.array(quantity._value, np.float64), quantity.unit))


def _read_structure(path: Path, kind: Kind) -> Coordinates:
    from openmm import app

    with plain_copy(path) as name:
        structure = app.PDBFile(name) if kind is Kind.PDB else app.PDBxFile(name)
    box = stated_box(structure.topology.getPeriodicBoxVectors())
    return Coordinates(_vectors(structure.positions), box, topology=structure.topology)


def _read_amber(path: Path, kind: Kind) -> Coordinates:
    from openmm import app

    with plain_copy(path, text=kind is Kind.INPCRD) as name:
        if kind is Kind.INPCRD and ends_inside_a_number(Path(name).read_text()[-100:]):
            raise ValueError("it is cut short in its last number")
        restart = app.AmberInpcrdFile(name)
    velocities = None if restart.velocities is None else _vectors(restart.velocities)
    return Coordinates(_vectors(restart.positions), stated_box(restart.boxVectors), velocities)


def _read_gro(path: Path, kind: Kind) -> Coordinates:
    with open_text(path) as file:
        frame = read_gro_frame(file)
    return Coordinates(np.zeros((0, 3))) if frame is None else frame[1]


def _read_charmm(path: Path, kind: Kind) -> Coordinates:
    from openmm import app

    with plain_copy(path) as name:
        with open(name) as lines:  # OpenMM's reader loops for ever if nothing follows the title
            if not any(line.strip()[:1] not in ("", "*") for line in lines):
                raise ValueError("it ends after its title")
        return Coordinates(_vectors(app.CharmmCrdFile(name).positions))


def _read_state(path: Path, kind: Kind) -> Coordinates:
    import openmm

    with open_text(path) as file:
        text = file.read()
    if not text.rstrip().endswith("</State>"):  # OpenMM's parser does not notice
        raise ValueError("it is cut short, and does not end in </State>")
    state = openmm.XmlSerializer.deserialize(text)
    if not state.getDataTypes() & state.Positions:
        raise ValueError("it holds no positions; save it from getState(positions=True)")
    has_velocities = state.getDataTypes() & state.Velocities
    return Coordinates(
        _vectors(state.getPositions(asNumpy=True)),
        stated_box(state.getPeriodicBoxVectors(asNumpy=True)),
        _vectors(state.getVelocities(asNumpy=True)) if has_velocities else None,
    )
