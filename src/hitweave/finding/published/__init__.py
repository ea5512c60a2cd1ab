"""Finders after published algorithms, with which weave is compared."""
