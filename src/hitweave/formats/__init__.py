"""File formats: the only code that knows foreign names and units."""
