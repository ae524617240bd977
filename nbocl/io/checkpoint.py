"""Checkpoints: numpy archives without pickles, with a version, replaced in one step."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model import InputError

FORMAT = "nbocl checkpoint"
VERSION = 2
LATER_SETTINGS = {"lj_cutoff": None, "lj_pme": False, "relative_permittivity": 1.0}
"""What a run had that was stored before these settings existed."""


def write_checkpoint(path: Path, header: dict[str, Any], arrays: dict[str, NDArray]) -> None:
    """Write a checkpoint. Whatever happens meanwhile, the path holds the old one or the new."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **header})
    entries: dict[str, Any] = {"header": text, **arrays}
    draft = path.with_name(path.name + ".part")
    try:
        with draft.open("wb") as file:
            np.savez(file, **entries)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return a checkpoint's header and arrays, in the present version's form."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(str(arrays.pop("header")))
        known, version = header["format"] == FORMAT, header["version"]
    except FileNotFoundError as error:
        raise InputError(f"there is no checkpoint {path}; check the name") from error
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        known = False
    if not known:
        raise InputError(f"{path} is not a checkpoint of nbocl, or is damaged; give another, or start again")
    if version > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this nbocl reads up to {VERSION}; upgrade nbocl"
        )
    header["options"] = LATER_SETTINGS | header["options"]
    return _from_version_1(header, arrays) if version == 1 else (header, arrays)


def _from_version_1(header: dict[str, Any], arrays: dict[str, NDArray]) -> tuple[dict, dict]:
    """Version 1 had one replica, one number for the strain, no time and no named parameters."""
    arrays["x_at_search"] = arrays.pop("anchors")
    arrays["strain"] = arrays["strain"] * np.eye(3, dtype=np.int32)
    arrays["parameters"], common = np.zeros(0), ("step", "schedule")
    arrays = {name: array if name in common else array[np.newaxis] for name, array in arrays.items()}
    return header | {"parameters": []}, arrays | {"time": arrays["step"] * header["options"]["dt"]}
