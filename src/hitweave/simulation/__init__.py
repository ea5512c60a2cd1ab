"""Generators, transport and sensor response."""
