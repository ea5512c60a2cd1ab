"""A stack of planes that a beam crosses: its survey and alignment, from hits with no labels."""
