"""Measuring nbocl's own speed."""
