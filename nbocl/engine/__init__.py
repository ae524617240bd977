"""Sorting, pair search, pair forces and the mesh, on one device."""
