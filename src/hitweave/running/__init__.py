"""Whole jobs over files: parts and threads."""
