"""Benchmarks, comparisons and the design search."""
