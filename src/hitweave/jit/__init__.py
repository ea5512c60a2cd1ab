"""Compiling with Numba: the decorators of kernels, and their cache."""
