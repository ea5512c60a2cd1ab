"""Training for the finders of `finding/learned`."""
