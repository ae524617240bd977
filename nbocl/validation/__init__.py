"""Comparison of a device with the reference."""
