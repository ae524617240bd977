"""Time `nbocl.load` on about a million atoms in GROMACS's formats.

    python benchmarks/loading.py TOP GRO

The files' rectangular box is repeated along each edge. The topology must end with its [ molecules ].
"""

import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import nbocl

ATOMS = 1_000_000


def write_copies(top: Path, gro: Path, folder: Path) -> tuple[Path, Path]:
    small, text = nbocl.load(top, gro), top.read_text("utf-8")
    along_an_edge, edges = int(np.ceil(np.cbrt(ATOMS / len(small.particles)))), small.box.diagonal()
    molecules = re.split(r"\[\s*molecules\s*\]", text)[1] + "\n"
    (folder / "large.top").write_text(text + molecules * (along_an_edge**3 - 1), "utf-8")

    names, rows = [line[:20] for line in gro.read_text("utf-8").splitlines()[2:-1]], []
    for cell in itertools.product(range(along_an_edge), repeat=3):
        places = (small.positions + edges * cell).tolist()
        rows += [f"{name}{x:8.3f}{y:8.3f}{z:8.3f}" for name, (x, y, z) in zip(names, places, strict=True)]
    box = " ".join(map(str, along_an_edge * edges))
    (folder / "large.gro").write_text("\n".join(["copies", str(len(rows)), *rows, box, ""]), "utf-8")
    return folder / "large.top", folder / "large.gro"


def main() -> None:
    top, gro = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        files = write_copies(top, gro, Path(folder))
        start = time.perf_counter()
        system = nbocl.load(*files, include_dir=top.parent)
        print(f"{len(system.particles):,} atoms in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
