"""GROMACS's files."""
