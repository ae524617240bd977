"""Reading and writing trajectories."""
