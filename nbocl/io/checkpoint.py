"""Checkpoints: numpy archives without pickles, with a version, replaced in one step."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model import InputError
from .files import KINDS, Kind, extension
from .outputs import replacing

FORMAT = "nbocl checkpoint"
VERSION = 4
LATER_SETTINGS = {"lj_cutoff": None, "lj_pme": False, "relative_permittivity": 1.0, "coulomb_shift": True}
"""What a run had that was stored before these settings existed."""


def check_checkpoint_name(path: Path) -> None:
    """Refuse a name that promises another format."""
    if KINDS.get(extension(path), Kind.CHECKPOINT) is not Kind.CHECKPOINT:
        raise InputError(f"{path} is the name of another format than a checkpoint's; end it in .chk")


def write_checkpoint(path: Path, header: dict[str, Any], arrays: dict[str, NDArray]) -> None:
    """Write a checkpoint. Whatever happens meanwhile, the path holds the old one or the new."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    entries: dict[str, Any] = {"header": text, **arrays}
    with replacing(path) as file:
        np.savez(file, **entries)


def read_checkpoint(path: Path, content: bytes | None = None) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return a checkpoint's header and arrays in the present version's form. Its bytes may be given."""
    try:
        content = path.read_bytes() if content is None else content
    except FileNotFoundError as error:
        raise InputError(f"there is no checkpoint {path}; check the name") from error
    try:
        header, arrays = _unpacked(content)
    except MemoryError:
        raise
    except Exception as error:  # the kind that zipfile or numpy raises depends on the byte that is wrong
        raise InputError(
            f"{path} is not a checkpoint of nbocl, or is damaged; give another, or start again"
        ) from error
    version = header["version"]
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this nbocl reads up to {VERSION}; upgrade nbocl"
        )
    if version == 2:
        raise InputError(f"{path} has format version 2, which no release of nbocl wrote; start the run again")
    header.setdefault("description", 0 if version == 1 else 1)
    header["options"] = LATER_SETTINGS | header["options"]
    if version == 1:
        header, arrays = _from_version_1(header, arrays)
    if version < 4:
        replicas = len(arrays["positions"])
        arrays |= {"stiffness": np.full((replicas, 3, 3), np.nan), "noise_keys": np.zeros(replicas, np.int64)}
    return header, arrays


def _unpacked(content: bytes) -> tuple[dict[str, Any], dict[str, NDArray]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # Reading a member to its end compares its checksum. numpy alone may stop short of that.
        members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    arrays = {name: np.load(io.BytesIO(data), allow_pickle=False) for name, data in members.items()}
    header = json.loads(str(arrays.pop("header")))
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("the header is of another format")
    # No checksum covers the archive's directory, and a fault in it can hide members. Its end counts them.
    if int.from_bytes(content[-12:-10], "little") != len(members):
        raise ValueError("some of its members are missing")
    return header, arrays


def _from_version_1(header: dict[str, Any], arrays: dict[str, NDArray]) -> tuple[dict, dict]:
    """Version 1 had one replica, one number for the strain, no time and no named parameters."""
    arrays["x_at_search"] = arrays.pop("anchors")
    arrays["strain"] = arrays["strain"] * np.eye(3, dtype=np.int32)
    arrays["parameters"], common = np.zeros(0), ("step", "schedule")
    arrays = {name: array if name in common else array[np.newaxis] for name, array in arrays.items()}
    return header | {"parameters": []}, arrays | {"time": arrays["step"] * header["options"]["dt"]}
