"""What kind of file a path is, and how it is opened."""

import errno
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import IO, Any, BinaryIO
from xml.etree import ElementTree

from ..model import Error, InputError


class Kind(Enum):
    """The kinds of input file, each with a description for messages, and the extensions that name it."""

    PRMTOP = "an Amber topology", ".prmtop .parm7 .parm .prm7"
    TOP = "a GROMACS topology", ".top"
    PSF = "a CHARMM topology", ".psf"
    SYSTEM = "a serialized OpenMM System", ".xml"
    FORCE_FIELD = "an OpenMM force field"
    CHARMM_TOPOLOGY = "CHARMM residue topologies", ".rtf"
    CHARMM_PARAMETERS = "CHARMM parameters", ".prm .par .inp"
    CHARMM_STREAM = "a CHARMM stream file", ".str"
    PDB = "a PDB file", ".pdb .ent"
    MMCIF = "an mmCIF file", ".cif .mmcif .pdbx"
    INPCRD = "Amber coordinates", ".inpcrd .rst7 .rst .restrt"
    NETCDF_RESTART = "an Amber NetCDF restart", ".ncrst"
    GRO = "GROMACS coordinates", ".gro"
    CRD = "CHARMM coordinates", ".crd .cor"
    STATE = "a serialized OpenMM State"
    CHECKPOINT = "a checkpoint", ".chk"
    MDP = "GROMACS run parameters", ".mdp"
    INDEX = "GROMACS index groups", ".ndx"
    TRAJECTORY = (
        "a trajectory",
        ".xtc .trr .dcd .nc .ncdf .netcdf .mdcrd .trj .xyz .h5 .hdf5 .lh5 .lammpstrj .arc .dtr .gsd",
    )

    def __init__(self, description: str, extensions: str = "") -> None:
        self._description, self.extensions = description, extensions.split()

    def __str__(self) -> str:
        return self._description


KINDS = {suffix: kind for kind in Kind for suffix in kind.extensions}
AMBER_NAMES = ("prmtop", "inpcrd", "restrt", "mdcrd")  # what Amber's programs call their files by default
GROMACS_ONLY = {
    ".tpr": "a run input file, which only GROMACS reads; give the top, the mdp and the coordinates that gmx "
    "grompp made it from",
    ".cpt": "a checkpoint of GROMACS, which only GROMACS reads; give the gro file that mdrun wrote at its "
    "end, or make one with gmx trjconv -f {path} -s topol.tpr -o state.gro",
    ".itp": "part of a GROMACS topology; give the top file that includes it, and leave this one out",
}
OPENMM_CHECKPOINT = "OpenMM Binary Checkpoint"
XML_ROOTS = {"System": Kind.SYSTEM, "State": Kind.STATE, "ForceField": Kind.FORCE_FIELD}
UNREADABLE = "check that the file is whole, and of the kind that its name says"
NO_ROOM = "free some space or choose another place; what was written before is intact"
REMEDIES = {
    errno.EISDIR: "give the name of a file",
    errno.EROFS: "choose another place",
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR), "check the name"),
    **dict.fromkeys((errno.EACCES, errno.EPERM), "change the permissions or choose another place"),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), NO_ROOM),
}


def describe_failure(error: OSError) -> str:
    """Return the file, the cause and the remedy of a failure that the operating system reports."""
    words = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    return f"{words}; {REMEDIES[error.errno]}" if error.errno in REMEDIES else words


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Add the file's name to an OSError from writing it, since the operating system gives none."""
    try:
        yield
    except OSError as error:
        if error.filename or not error.errno:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def is_compressed(path: Path) -> bool:
    """Say whether the name ends in .gz."""
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """Return the usual extension of the file's format, in lower case, looking past .gz."""
    plain = path.with_suffix("") if is_compressed(path) else path
    suffix = f".{plain.name.lower()}" if plain.name.lower() in AMBER_NAMES else plain.suffix.lower()
    # Amber writes its trajectories as text or as NetCDF, under the same names.
    if suffix in (".mdcrd", ".trj", ".crd") and path.is_file():
        head = _head(path, Kind.TRAJECTORY)
        if head.startswith("CDF") and "AMBERRESTART" not in head:
            return ".nc"
    return ".mdcrd" if suffix == ".trj" else suffix


def open_binary(path: Path) -> BinaryIO:
    """Open a file for reading, through gzip if it is compressed."""
    opener: Any = gzip.open if is_compressed(path) else open
    return opener(path, "rb")


def open_text(path: Path) -> IO[str]:
    """Open a text file for reading. Bytes that are not UTF-8, as in comments and titles, are replaced."""
    return io.TextIOWrapper(open_binary(path), encoding="utf-8-sig", errors="replace")


def read_text(path: Path, most: int = -1) -> str:
    """Return a file's text, or at most this many characters of it."""
    with open_text(path) as file:
        return file.read(most)


@contextmanager
def plain_name(path: Path) -> Iterator[str]:
    """Yield a name that mdtraj's compiled readers take: ASCII, with the usual extension and no gzip."""
    if str(path).isascii() and path.suffix == extension(path):
        yield str(path)
        return
    with tempfile.TemporaryDirectory(prefix="nbocl-") as folder:
        plain = Path(folder, "input" + extension(path))
        if is_compressed(path):
            with writing(plain), open_binary(path) as source, plain.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        else:
            plain.symlink_to(path.resolve())
        yield str(plain)


def _head(path: Path, kind: Kind) -> str:
    with reading(path, kind):
        return read_text(path, 1 << 16)


def kind_of(path: Path) -> Kind:
    """Return the kind that the extension names; where programs share an extension, the first lines decide."""
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty; write or copy it again")
    if extension(path) in GROMACS_ONLY:
        raise InputError(f"{path} is {GROMACS_ONLY[extension(path)].format(path=path)}")
    if extension(path) not in KINDS:
        raise InputError(f"{path} has no extension that nbocl reads; they are {', '.join(KINDS)}")
    kind = KINDS[extension(path)]
    if kind is Kind.TRAJECTORY:
        return kind
    head = _head(path, kind)
    if head.startswith(OPENMM_CHECKPOINT):
        raise InputError(
            f"{path} is a checkpoint of OpenMM, which only OpenMM reads; load it there, and give the XML "
            "file that Simulation.saveState then writes"
        )
    if kind is Kind.SYSTEM:
        with reading(path, kind):
            _, root = next(ElementTree.iterparse(io.StringIO(head.lstrip()), ["start"]))
        if root.tag not in XML_ROOTS:
            raise InputError(f"{path} holds none of OpenMM's System, State or ForceField; leave it out")
        return XML_ROOTS[root.tag]
    if head.startswith(("%VERSION", "%FLAG")):
        return Kind.PRMTOP
    if kind is Kind.CRD and not head.startswith("*"):
        one_frame = re.match(r".*\n\s*\d+(\s+\S+){0,2} *\n", head)  # only a restart counts its atoms
        kind = Kind.INPCRD if one_frame or head.startswith("CDF") else Kind.TRAJECTORY
    if kind is Kind.INPCRD and head.startswith("CDF"):
        return Kind.NETCDF_RESTART
    if extension(path) in (".top", ".inp") and re.search(r"^RESI ", head, re.MULTILINE | re.IGNORECASE):
        return Kind.CHARMM_TOPOLOGY
    return kind


@contextmanager
def explained(task: str, remedy: str) -> Iterator[None]:
    """Turn another library's exception on bad input into an InputError with the task, cause and remedy."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and (error.errno or 0) > 0:  # from the operating system
            raise
        reason = " ".join(str(error).split())
        # These come from inside a parser that ran out of input, and mean nothing to a user by themselves.
        if isinstance(error, LookupError | AttributeError | TypeError | NameError | zlib.error) or not reason:
            reason = f"it is incomplete or of another kind ({type(error).__name__}: {reason})"
        if "; " not in reason:  # a message with a semicolon already has its remedy
            reason = f"{reason.rstrip('.')}; {remedy}"
        raise InputError(f"{task}: {reason}") from error


def reading(path: Path, kind: Kind) -> Any:
    """Return a context in which any failure to parse names the file."""
    return explained(f"cannot read {path} as {kind}", UNREADABLE)
