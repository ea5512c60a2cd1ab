"""Hits, particles and tracks as columns with offsets."""
