"""Runs a job over files: inputs, chunks, threads, Dask and resuming."""
