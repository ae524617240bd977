"""Where a system came from. Not public."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Origin:
    """The files that gave a system its force field. By them a checkpoint tells a new reader from new files.

    Attributes:
        topology: The absolute path of the topology, or of the structure to which force fields were applied.
        parameters: The CHARMM files, or the force fields by path or by name.
        include_dir: As it was given to ``load``.
        constraints: Likewise.
        digest: From :func:`files_digest`.
    """

    topology: Path
    parameters: tuple[str, ...]
    include_dir: Path | None
    constraints: str | None
    digest: str


def files_digest(files: Iterable[str | Path], options: object) -> str:
    """Return a digest of files' contents and of the options with which they were read.

    A name that is no file, such as that of a force field which OpenMM ships, stands for itself.
    """
    digest = hashlib.sha256(repr(options).encode())
    for path in dict.fromkeys(map(Path, files)):
        digest.update(hashlib.sha256(path.read_bytes() if path.is_file() else bytes(path)).digest())
    return digest.hexdigest()
