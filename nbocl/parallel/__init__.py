"""Splitting a system over domains, devices and MPI ranks."""
