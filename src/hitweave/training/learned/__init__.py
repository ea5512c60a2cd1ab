"""Training for the finders of `finding/published/redvid`."""
