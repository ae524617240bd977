"""The force terms, but for PME."""
