"""The benchmark of space points against pile-up."""

from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa

from hitweave.studies.benchmarks.points import PointBenchmark, Side


@dataclass(frozen=True)
class Scan:
    pileup: list[float]
    benchmarks: list[PointBenchmark]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_arrow(self) -> pa.Table:
        """A row for each pile-up."""
        pairs = zip(self.pileup, self.benchmarks, strict=True)
        return pa.Table.from_pylist([{"pileup": mean, **b.to_dict()} for mean, b in pairs])

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """For each program, its seconds and score at each pile-up."""
        return {
            "hitweave": [_time_and_score(b.hitweave) for b in self.benchmarks],
            "ACTS four_pass": [_time_and_score(b.acts) for b in self.benchmarks],
        }


def _time_and_score(side: Side | None) -> tuple[float, float]:
    # A scan makes its own events, which have truth and modules.
    assert side is not None and side.quality is not None and side.quality.score is not None
    return side.seconds, side.quality.score
