"""Topologies, coordinates, trajectories and tables. OpenMM and mdtraj are imported only to read a file."""
