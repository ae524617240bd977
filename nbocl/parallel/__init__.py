"""Splitting a system over domains."""
