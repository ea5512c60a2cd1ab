"""Turn particle-detector hits into tracks."""

__version__ = "0.1.0"
