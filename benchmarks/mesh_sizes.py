"""How much of a distributed mesh one rank holds, transforms and sends. ranks.py reports these."""

import numpy as np


def mesh_sizes(nonbonded):
    """Return the bytes of this rank's grids, and the FFT points and bytes sent in one evaluation."""
    part, transposes = nonbonded._evaluation.part, nonbonded._evaluation.transposes
    grids = part.mesh.charges.handle.size + part.mesh.potential.handle.size
    planes, columns = part.by_planes[..., 0].size, part.by_columns[..., 0].size
    messages = transposes._by_planes, transposes._by_columns
    sent = [np.multiply(counts, [each.size for each in types]) for _, counts, _, types in messages]
    return {
        "grid bytes": grids + part.by_planes.nbytes + part.by_columns.nbytes,
        "FFT points": 2 * part.mesh.grid[2] * (2 * planes + columns),
        "grid bytes sent": int(np.delete(sent, nonbonded._ranks.rank, axis=1).sum()),
    }
