"""The measurements behind `bench`. `docs/benchmarks.md` gives their method."""
