"""Detector descriptions and calibrations, read from data files."""
