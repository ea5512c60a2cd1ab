"""Tracks from wires alone, in any chamber: see `docs/chambers.md`."""
