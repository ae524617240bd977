"""A damaged checkpoint is refused in nbocl's own words."""

from pathlib import Path

import numpy as np
import pytest

import nbocl
from nbocl.io.checkpoint import read_checkpoint

STORED = Path(__file__).parents[1] / "cli" / "stored"


@pytest.mark.parametrize(
    "every_bit", [False, pytest.param(True, marks=pytest.mark.exhaustive)], ids=["some", "all"]
)
@pytest.mark.parametrize("version", [1, 3])
def test_one_flipped_bit_is_refused_or_changes_nothing(tmp_path, version, every_bit):
    source, path = STORED / f"version-{version}.chk", tmp_path / "flipped.chk"
    content, (header, arrays) = source.read_bytes(), read_checkpoint(source)
    random, directory = np.random.default_rng(version), 8 * content.index(b"PK\x01\x02")
    unchecked = np.arange(directory, 8 * len(content))  # the archive's directory has no checksum
    bits = [*random.integers(0, directory, 200), *(unchecked if every_bit else random.choice(unchecked, 400))]
    refused = 0
    for bit in bits:
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            read_header, read_arrays = read_checkpoint(path)
        except nbocl.Error as error:
            assert "flipped.chk is not a checkpoint of nbocl, or is damaged" in str(error)
            refused += 1
        else:  # the bit was in a date, or in another field that says nothing of the contents
            assert read_header == header
            np.testing.assert_equal(read_arrays, arrays)
    assert refused > len(bits) / 3
