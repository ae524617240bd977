"""Keeping ``OCL_ICD_FILENAMES`` whole, so that this process and its children see every driver.

When Khronos's ICD loader first reads that variable, it cuts it at each colon, in the C environment but not in
``os.environ``. Another copy of the loader, or a child process, then finds only the first driver, and may run
on the CPU without a word. Importing OpenMM starts such a loader, at a time that the user's program chooses.
"""

import os
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

VARIABLE = "OCL_ICD_FILENAMES"


def restore_driver_list() -> None:
    """Write the whole list back to the C environment."""
    if VARIABLE in os.environ:
        os.putenv(VARIABLE, os.environ[VARIABLE])


def keep_driver_list() -> None:
    """Restore the list now and, if it has several drivers, after OpenMM's import."""
    restore_driver_list()
    if os.pathsep in os.environ.get(VARIABLE, "") and "openmm" not in sys.modules:
        sys.meta_path.insert(0, _OpenMMFinder())


class _OpenMMFinder(MetaPathFinder):
    """Finds OpenMM as Python does, and has its import end by restoring the list."""

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "openmm" else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_restore(module: ModuleType) -> None:
                try:
                    execute(module)
                finally:
                    restore_driver_list()

            spec.loader.exec_module = execute_and_restore  # type: ignore[method-assign]
        return spec
