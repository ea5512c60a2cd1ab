"""Torch modules and their losses. Only training imports them."""
