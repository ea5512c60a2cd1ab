"""Primary vertices, decays of neutral particles, and the fit of a vertex to any tracks."""
