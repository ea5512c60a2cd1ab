"""Matching to truth, and metrics."""
