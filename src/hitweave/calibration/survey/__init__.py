"""Work out a detector from labelled space points."""
