"""Which bonded terms and exceptions must be computed without periodic images.

OpenMM takes exceptions and most bonded forces without images, and expects whole molecules. For a term that
stays within a few chemical bonds, the nearest images give the same answer and mend a broken molecule as well.
Any other may span half the box, and is *direct*: it takes its atoms' positions as they are.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array

from .arrays import Floats, Indices, are_among
from .graphs import graph_of

# A chemical bond is so short and stiff that stretching it to 1 nm would take over 1,000 kJ/mol.
LONGEST_BOND = 0.5  # nm
LEAST_STIFFNESS = 1e4  # kJ/mol/nm²


def is_chemical(parameters: Floats) -> NDArray[np.bool_]:
    """Say which of M harmonic bonds, given as [r₀, k], are chemical ones."""
    return (parameters[:, 0] < LONGEST_BOND) & (parameters[:, 1] >= LEAST_STIFFNESS)


def arms_of(chains: Indices) -> Indices:
    """Return each atom of each row with the next."""
    return np.stack([chains[:, :-1], chains[:, 1:]], axis=2).reshape(-1, 2)


def reaches_far(chains: Indices, links: Indices, most_links: int = 2) -> NDArray[np.bool_]:
    """Say in which rows of atoms some atom is more than so many of these links from the next."""
    arms = arms_of(chains)
    far = ~are_among(arms, links)
    if far.any():
        atoms = max(chains.max(), links.max(initial=0)) + 1
        graph = graph_of(atoms, links)
        neighbours = graph + graph.T + eye_array(atoms, format="csr")
        reached = neighbours[arms[far, 0]]
        for _ in range(most_links - 2):
            reached = reached @ neighbours
        far[far] = (reached * neighbours[arms[far, 1]]).sum(axis=1) == 0
    return far.reshape(len(chains), chains.shape[1] - 1).sum(axis=1) > 0
