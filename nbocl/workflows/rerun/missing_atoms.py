"""Trajectories that hold only some of a run's atoms, as ``nbocl run --output-selection`` writes them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...io.checkpoint import read_checkpoint
from ...io.coordinates import read_coordinates
from ...io.files import Kind
from ...io.loaded import Loaded
from ...io.selection import missing_from
from ...io.trajectories.reader import Trajectory
from ...model import InputError


@contextmanager
def naming_missing_atoms(trajectory: Path | None, loaded: Loaded) -> Iterator[None]:
    """If the trajectory cannot be read, and has the fewer atoms of the PDB file beside it, say which lack."""
    try:
        yield
    except InputError as error:
        if trajectory and (missing := _missing(trajectory, loaded)):
            raise InputError(f"{trajectory} {missing}") from error
        raise


def _missing(trajectory: Path, loaded: Loaded) -> str | None:
    structure = trajectory.with_suffix(".pdb")
    with suppress(InputError, OSError):  # then the first error stands
        part = read_coordinates(structure, Kind.PDB).topology
        with closing(iter(Trajectory(trajectory, part.getNumAtoms(), structure))) as frames:
            next(frames)
        return missing_from(part, loaded.system, loaded.files.topology.path)
    return None


def note_on_partial_system(trajectory: Path, atoms: int) -> str | None:
    """Return a warning if the run that wrote the trajectory had more atoms than the system being scored."""
    with suppress(InputError, OSError):  # a rerun does not need the checkpoint
        header, arrays = read_checkpoint(trajectory.with_suffix(".chk"))
        selection = header["run"].get("protocol", {}).get("output_selection")
        every = arrays["positions"].shape[1]
        if selection and every > atoms:
            return (
                f"{trajectory} holds only the selection {selection!r}; the energies lack the other "
                f"{every - atoms} of the run's {every} atoms"
            )
    return None
