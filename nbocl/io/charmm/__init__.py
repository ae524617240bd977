"""CHARMM's files."""
