"""The mesh that a tolerance chooses gives a force error no worse than OpenMM's at that tolerance."""

import functools

import numpy as np
import openmm
import pytest
from openmm import app
from samples import AMBER14, openmm_state, peptide

import nbocl
from nbocl.validation.allowance import cutoff_allowance

ROUNDING = 3e-6  # of the forces, in single precision. OpenMM runs in double precision here.


@functools.cache
def solvated_peptide():
    system = app.ForceField(*AMBER14).createSystem(peptide().topology, app.PME, nonbondedCutoff=0.9)
    (force,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    force.setExceptionsUsePeriodicBoundaryConditions(True)
    loaded = nbocl.from_openmm(system, positions=peptide().positions)
    return system, force, loaded


@pytest.mark.parametrize("tolerance", [5e-4, 1e-4, 1e-5])
def test_the_force_error_is_no_worse_than_openmms(tolerance):
    system, force, loaded = solvated_peptide()
    force.setEwaldErrorTolerance(tolerance)
    _, theirs = openmm_state(system, loaded.positions, loaded.box, ["NonbondedForce"])
    settings = nbocl.Settings(cutoff=0.9, tolerance=tolerance)
    with nbocl.Nonbonded(loaded.particles, settings) as nonbonded:
        ours = nonbonded.compute(loaded.positions, loaded.box, energy=False).forces

    # All three share α and so the real-space error, which is 15 times the mesh's and would hide it.
    frame = loaded.particles, settings, loaded.positions, loaded.box
    exact, clear = nbocl.reference.compute(*frame).forces, cutoff_allowance(*frame).forces == 0
    our_error, their_error = (np.linalg.norm((forces - exact)[clear]) for forces in (ours, theirs))
    assert their_error < 0.2 * tolerance * np.linalg.norm(exact), "OpenMM's α is another"
    assert our_error <= np.hypot(their_error, ROUNDING * np.linalg.norm(exact))
