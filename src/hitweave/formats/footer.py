from hitweave.formats.table import PARQUET_MAGIC as MAGIC

__all__ = ["MAGIC"]
