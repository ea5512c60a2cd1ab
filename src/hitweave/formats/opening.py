"""Open a table of either kind."""

from pathlib import Path

from hitweave.errors import InputError
from hitweave.formats.table import Table, parquet_table, reading
from hitweave.formats.text import text_table


def open_table(path: Path) -> Table:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    with reading(path), path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    return parquet_table(path) if is_parquet else text_table(path, ("event_id", "evt_id"))
