"""Probes of an evaluation that the device still holds: Monte Carlo trials, and the field at points."""
