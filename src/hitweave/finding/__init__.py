"""Track finders."""
