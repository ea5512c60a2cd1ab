"""The parts of `compare`: its sets of events, and a comparison for each kind of detector."""
