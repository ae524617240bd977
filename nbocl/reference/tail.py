"""The tail (dispersion) correction: the LJ energy that the cutoff and modifier omit, in a uniform fluid.

See Shirts, Mobley, Chodera and Pande, J. Phys. Chem. B 111, 13052 (2007).
"""

import numpy as np
import scipy

from ..model.arrays import Floats, Indices
from ..model.box import volume
from ..model.particles import Particles
from ..model.settings import Settings, lj_cutoff
from . import expression
from .lennard_jones import POWERS, amplitudes, removed_by_modifier
from .van_der_waals import pair_energies


def tail(particles: Particles, settings: Settings, box: Floats) -> tuple[float, Floats]:
    """Return the tail correction's energy and virial, in kJ/mol."""
    if particles._expression is not None:
        return expression.tail(particles, settings, box)
    atoms = len(particles)
    means = _mean_amplitudes(particles, settings.convention)
    integrals = [missing_integral(power, settings) for power in POWERS]
    energy = float(atoms**2 / (2 * volume(box)) * means @ integrals)
    virial = energy * np.eye(3)  # the energy goes as 1/V
    if settings.convention == "gromacs":
        # The integral counts N neighbours for each atom. One of them is the atom itself, so take it out.
        at_zero = [removed_by_modifier(power, np.zeros(1), settings)[0][0] for power in POWERS]
        energy -= float(atoms / 2 * means @ at_zero)
    return energy, virial


def impulse_pressure(particles: Particles, settings: Settings, box: Floats) -> float:
    """Return the pressure of pairs crossing the cutoff, (2π/3) ρ² rc³ ⟨u(rc)⟩, in kJ/mol/nm³.

    The mean is over all N² pairs. With any modifier u is zero at the cutoff, and so is this pressure.
    """
    if particles._expression is not None:
        return expression.impulse_pressure(particles, settings, box)
    cutoff = lj_cutoff(settings)
    if cutoff is None or settings.lj_modifier != "none":
        return 0.0
    examples, counts = _kinds(particles)
    r, at_cutoff = np.full(len(examples), np.nextafter(cutoff, 0)), 0.0
    for example, count in zip(examples, counts, strict=True):
        energies, _ = pair_energies(particles, settings, np.full_like(examples, example), examples, r)
        at_cutoff += count * energies @ counts
    return float(2 * np.pi / 3 * cutoff**3 * at_cutoff / volume(box) ** 2)


def missing_integral(power: int, settings: Settings) -> float:
    """Return the integral over all space of the part of r⁻ᵖ that the pair sum omits, in nm³⁻ᵖ."""
    cutoff = lj_cutoff(settings)
    assert cutoff is not None

    def shell(r: float) -> float:
        return r**2 * removed_by_modifier(power, np.array([r]), settings)[0][0]

    inside, _ = scipy.integrate.quad(
        shell, 0, cutoff, points=[settings.switch_distance or 0], epsabs=0, epsrel=1e-12
    )
    beyond = cutoff ** (3 - power) / (power - 3)
    return 4 * np.pi * (inside + beyond)


def _mean_amplitudes(particles: Particles, convention: str) -> Floats:
    """Return ⟨Aₚ⟩, over the pairs that the convention's engine averages over."""
    atoms, indices = len(particles), np.arange(len(particles))
    all_pairs = _sum_over_all_pairs(particles)
    self_pairs = amplitudes(particles, indices, indices).sum(axis=1)
    if convention == "openmm":
        total, count = (all_pairs + self_pairs) / 2, atoms * (atoms + 1) // 2
    else:
        total = (all_pairs - self_pairs) / 2 - amplitudes(particles, *particles.exclusions.T).sum(axis=1)
        total[POWERS.index(12)] = 0  # DispCorr = EnerPres leaves out the repulsion
        count = atoms * (atoms - 1) // 2 - len(particles.exclusions)
    return total / count if count else np.zeros(len(POWERS))


def _sum_over_all_pairs(particles: Particles) -> Floats:
    """Return Σᵢ Σⱼ Aₚ over all N² pairs, visiting each kind of atom once."""
    examples, counts = _kinds(particles)
    total = np.zeros(len(POWERS))
    for example, count in zip(examples, counts, strict=True):
        total += count * amplitudes(particles, np.full_like(examples, example), examples) @ counts
    return total


def _kinds(particles: Particles) -> tuple[Indices, Indices]:
    """Return one atom of each kind, and how many there are of it."""
    kinds = particles.types if len(particles.types) else particles.sigma + 1j * particles.epsilon
    _, examples, counts = np.unique(kinds, return_index=True, return_counts=True)
    return examples, counts
