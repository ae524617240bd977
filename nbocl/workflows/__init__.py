"""Whole jobs, from their files to their results. Each command is a thin shell around one of these."""
