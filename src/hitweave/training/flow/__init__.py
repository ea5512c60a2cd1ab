"""The training of `flow` and `flow-set`."""
