"""Units, trajectories and material, as small pure functions."""
