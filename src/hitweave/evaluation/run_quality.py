"""Figures that tell without truth whether a reconstruction worked."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hitweave.events.schema import FIT_STATUSES, FITTED

_BINS_PER_DECADE = 1000  # of chi2/ndf, so a bin's centre is within 0.12% of any value in it
_CHI2_NDF_RANGE = (1e-12, 1e12)  # a value outside counts as the nearer end


@dataclass(frozen=True)
class RunQuality:
    """Over all events of a run. A figure is None where there is nothing to take it from."""

    hits_on_tracks: float | None  # a share of all hits; None if no tracks were looked for
    hits_on_no_layer: float | None  # a share of all hits
    median_chi2_ndf: float | None  # of the fitted tracks with ndf > 0
    n_hits: int
    n_hits_on_tracks: int
    n_hits_on_no_layer: int
    n_tracks: int
    n_fitted_tracks: int


@dataclass
class QualityTally:
    """Only integers are added up, so any sharing of the events gives the same figures."""

    counts: Counter[str] = field(default_factory=Counter)
    chi2_ndf: Counter[int] = field(default_factory=Counter)  # a histogram, by the bin's number

    def add(self, events: pa.Table) -> None:
        """Count a table in the layout of the event file."""
        hits = pc.list_flatten(events["hits"])
        self.counts["hits"] += len(hits)
        self.counts["on_no_layer"] += _n_on_no_layer(hits)
        if "tracks" not in events.schema.names:
            return
        tracks = pc.list_flatten(events["tracks"])
        fitted = np.asarray(pc.equal(pc.struct_field(tracks, "status"), FIT_STATUSES[FITTED]))
        self.counts.update(
            tracks=len(tracks),
            fitted=int(fitted.sum()),
            on_tracks=len(hits) - _n_negative(hits, "track_id"),
        )
        chi2, ndf = (np.asarray(pc.struct_field(tracks, name)) for name in ("chi2", "ndf"))
        defined = fitted & (ndf > 0) & ~np.isnan(chi2)
        ratio = (chi2[defined] / ndf[defined]).clip(*_CHI2_NDF_RANGE)
        self.chi2_ndf.update(np.rint(_BINS_PER_DECADE * np.log10(ratio)).astype(int).tolist())

    def to_json(self) -> dict[str, Any]:
        return {"counts": dict(self.counts), "chi2_ndf": sorted(self.chi2_ndf.items())}

    def merge(self, other: Mapping[str, Any]) -> None:
        """Add another tally, as its `to_json` gives it."""
        self.counts.update(other["counts"])
        self.chi2_ndf.update(dict(other["chi2_ndf"]))

    def figures(self) -> RunQuality:
        n = self.counts
        return RunQuality(
            hits_on_tracks=n["on_tracks"] / n["hits"] if n["hits"] and "tracks" in n else None,
            hits_on_no_layer=n["on_no_layer"] / n["hits"] if n["hits"] else None,
            median_chi2_ndf=_median(self.chi2_ndf),
            n_hits=n["hits"],
            n_hits_on_tracks=n["on_tracks"],
            n_hits_on_no_layer=n["on_no_layer"],
            n_tracks=n["tracks"],
            n_fitted_tracks=n["fitted"],
        )


def _n_negative(structs: pa.ChunkedArray, name: str) -> int:
    return int(np.count_nonzero(np.asarray(pc.struct_field(structs, name)) < 0))


def _n_on_no_layer(hits: pa.ChunkedArray) -> int:
    """Those that needed one: a strip, a wire, or a point with its own error does not."""
    stray = np.asarray(pc.struct_field(hits, "layer")) < 0
    if "kind" in hits.type.names:
        stray &= np.asarray(
            pc.equal(pc.struct_field(hits, "kind").cast(pa.string()), "point").fill_null(True)
        )
    if "sigma_u" in hits.type.names:
        stray &= np.asarray(pc.is_null(pc.struct_field(hits, "sigma_u")))
    return int(np.count_nonzero(stray))


def _median(histogram: Counter[int]) -> float | None:
    if not histogram:
        return None
    bins, counts = np.array(sorted(histogram.items())).T
    total = counts.sum()
    middle = bins[np.searchsorted(counts.cumsum(), [(total - 1) // 2, total // 2], side="right")]
    return float(f"{np.mean(10.0 ** (middle / _BINS_PER_DECADE)):.4g}")
