"""Outputs hold whole frames, whatever stops the writer."""

import json
import subprocess
import sys
import zlib

import numpy as np
import pytest

from nbocl.io import outputs
from nbocl.io.outputs import FilePosition, RecordFile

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


@pytest.mark.parametrize("patched", [0, 8])
@pytest.mark.parametrize(("size", "stride"), [(128, 1), (137, 2), (520, 4), (3000, 32)])
def test_a_files_check_covers_all_of_a_small_one_and_a_bounded_part_of_a_large_one(
    tmp_path, monkeypatch, patched, size, stride
):
    monkeypatch.setattr(outputs, "BLOCK_SIZE", 16)
    monkeypatch.setattr(outputs, "MOST_BLOCKS", 8)
    path, random = tmp_path / "records", np.random.default_rng(size)
    content, position = random.bytes(patched + size - 8), FilePosition()
    for end in sorted({*random.integers(0, len(content), 12).tolist(), len(content) - 1, len(content)}):
        with RecordFile(path, True, position, patched) as file:  # each record follows a resume
            file.append(content[position.length : end])
        position = FilePosition(*json.loads(json.dumps(file.position))).checked_in(path, patched)
    starts = range(patched, len(content), 16 * stride)
    assert position.checksums == [zlib.crc32(content[start : start + 16]) for start in starts]
    for place in range(min(len(content) - 1, 600)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :] + b"more")
        is_checked = place >= patched and (place - patched) // 16 % stride == 0
        assert (position.checked_in(path, patched) is None) == is_checked
