"""The parts of a design search."""
