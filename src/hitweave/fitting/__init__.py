"""Kalman filter, smoother and deterministic annealing."""
