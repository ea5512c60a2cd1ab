"""What every benchmark reports."""

from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class CommonFigures:
    """Times are medians over `repeats`."""

    input: str
    events: int
    hits_per_event: float
    repeats: int
    start_up_s: float  # a new process that reconstructs one event
    peak_memory_mb: float  # a new process that reconstructs them all

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist([self.to_dict()])
