"""Track states, with their Jacobians and process noise, through any field and material."""
