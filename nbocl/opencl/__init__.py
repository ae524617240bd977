"""Devices, programs and memory. No physics."""
