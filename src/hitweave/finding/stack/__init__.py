"""Tracks through a stack of planes that a beam crosses, found with no trained model."""
