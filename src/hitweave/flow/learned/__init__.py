"""`flow` and `flow-set`: what their networks are given, and the reading of their answer."""
