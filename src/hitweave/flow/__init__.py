"""Particle flow: from tracks and calorimeter hits to particles and jets."""
