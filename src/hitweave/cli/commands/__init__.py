"""Thin commands over the public functions, which load only when a command runs."""
