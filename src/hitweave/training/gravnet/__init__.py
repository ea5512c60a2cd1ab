"""Training of the BAT and CAT Finders."""
