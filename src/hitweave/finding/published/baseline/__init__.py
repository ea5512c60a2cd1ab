"""The staged chain: the classical finder that the others are compared with."""
