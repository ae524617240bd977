"""Outputs hold whole frames, whatever stops the writer."""

import subprocess
import sys

import numpy as np
import pytest

# A limit on the size of files stands in for a disk that fills up. It is set in a process of its own.
FILL = """
import resource, sys
from pathlib import Path
import numpy as np
from nbocl.io.outputs import NpyFile, RecordFile, write_row

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
path = Path(sys.argv[1])
with NpyFile(path, False, (10, 3)) if path.suffix == ".npy" else RecordFile(path, False) as output:
    for frame in range(1000):
        output.add(np.full((10, 3), frame)) if path.suffix == ".npy" else write_row(output, [7, 1 / 3])
"""


@pytest.mark.parametrize("name", ["forces.npy", "energies.csv"])
def test_a_file_that_fills_up_keeps_its_whole_frames(tmp_path, name):
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-B", "-c", FILL, tmp_path / name], capture_output=True, text=True)
    assert f"File too large: '{tmp_path / name}'" in done.stderr
    if name == "forces.npy":
        assert np.load(tmp_path / name)[:, 0, 0].tolist() == list(range((1000 - 128) // 120))
    else:
        assert (tmp_path / name).read_text() == "7,0.333333333333\n" * (1000 // 17)
