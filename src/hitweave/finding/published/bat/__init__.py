"""The BAT and CAT Finders: GravNet with object condensation, on wires and strips."""
