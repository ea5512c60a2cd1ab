"""The data sets of MLPF, machine-learned particle flow: its Parquet files and TFDS folders."""
