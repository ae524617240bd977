"""Molecular dynamics with every step on the device."""
