"""The checks that a data set of particle flow must pass. They keep the names that MLPF gives."""
