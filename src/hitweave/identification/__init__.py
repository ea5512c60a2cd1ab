"""Particle identification from the charges that tracks leave in wires and silicon."""
