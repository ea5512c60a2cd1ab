"""A detector's layout, alignment and drift relation, derived from its tracks."""
