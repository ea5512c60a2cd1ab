"""Plots and printed tables."""
