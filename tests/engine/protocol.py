"""One evaluation of a Domain, and the sum over several."""

import numpy as np

from nbocl.model.result import summed


def launch(domain, home_positions, halo_positions, box, **outputs):
    domain.launch_local(home_positions, box, **outputs)
    domain.launch_nonlocal(halo_positions)
    domain.copy_back_nonlocal()
    domain.copy_back_local()


def evaluate(domain, home_positions, halo_positions, box, **outputs):
    """Return the halo's forces and the home atoms' result."""
    launch(domain, home_positions, halo_positions, box, **outputs)
    return domain.wait_nonlocal(), domain.wait_local()


def evaluate_all(domains, shares, positions, box):
    """Return the whole system's result from domains with these home and halo atoms."""
    forces, parts = np.zeros_like(positions), []
    for domain, (home, halo) in zip(domains, shares, strict=True):
        halo_forces, part = evaluate(domain, positions[home], positions[halo], box, virial=True)
        forces[halo] += halo_forces
        forces[home] += part.forces
        parts.append(part)
    return summed(parts, forces)
