"""What a scan with a particle gun reports."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from hitweave.evaluation.reportable import Reportable
from hitweave.evaluation.tallies import Rate, Resolution

ERRORS = ("pt", "p", "d0", "z0")  # relative for the momenta, and in mm for the others


@dataclass(frozen=True)
class ScanPoint:
    """Particles of one species, momentum and polar angle in one detector."""

    detector: str
    species: str
    pt: float
    p: float
    theta: float  # degrees
    hits: float  # that a particle leaves on average
    fitted: Rate  # particles whose true hits give a fitted track
    efficiency: Rate | None  # particles that the finder's tracks match; None if none ran
    resolution: dict[str, Resolution]  # of the fitted ones, for each of `ERRORS`
    fit_error: dict[str, float | None]  # the median of the errors that the fit itself gives


@dataclass(frozen=True)
class MaterialPoint:
    detector: str
    theta: float
    radiation_lengths: float  # along a straight line, as a mean over the azimuth


@dataclass(frozen=True)
class Scan(Reportable):
    variable: str  # "pt" or "p": the one that was stepped
    particles: int  # at each point
    seed: int
    points: list[ScanPoint]
    material: list[MaterialPoint]

    def to_arrow(self) -> pa.Table:
        """A row for each point, with plain numbers."""
        material = {(m.detector, m.theta): m.radiation_lengths for m in self.material}
        rows: list[dict[str, Any]] = [
            {k: getattr(point, k) for k in ("detector", "species", "pt", "p", "theta", "hits")}
            | {"fitted": point.fitted.value}
            | {"efficiency": point.efficiency.value if point.efficiency else None}
            | {f"sigma_{k}": own.value for k, own in point.resolution.items()}
            | {f"fit_sigma_{k}": own for k, own in point.fit_error.items()}
            | {"radiation_lengths": material[point.detector, point.theta]}
            for point in self.points
        ]
        types = [
            (k, pa.string() if isinstance(v, str) else pa.float64()) for k, v in rows[0].items()
        ]
        return pa.Table.from_pylist(rows, pa.schema(types))
