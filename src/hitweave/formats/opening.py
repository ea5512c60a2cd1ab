"""Open a table of any kind."""

from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.formats.footer import MAGIC
from hitweave.formats.table import Table, memory_table, parquet_table, reading
from hitweave.formats.text import text_table

Source: TypeAlias = str | Path | pa.Table


def open_table(source: Source) -> Table:
    if isinstance(source, pa.Table):
        return memory_table(source)
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    with reading(path), path.open("rb") as file:
        is_parquet = file.read(4) == MAGIC
    return parquet_table(path) if is_parquet else text_table(path, ("event_id", "evt_id"))
