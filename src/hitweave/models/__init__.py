"""Model folders: cards, loading and the shipped weights."""
