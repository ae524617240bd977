"""Particle-mesh Ewald."""
