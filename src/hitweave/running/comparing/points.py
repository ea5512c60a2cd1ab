"""Compare finders of space points, as the REDVID paper does."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from hitweave.detectors.detector import Detector, is_shipped
from hitweave.finding.learned.base import LearnedFinder
from hitweave.pipeline.finders import LEARNED
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.running.accuracies import accuracies
from hitweave.running.comparing.sets import Batches, first_batch
from hitweave.running.measure import Measured, measure

# Table 2 of Odyurt et al., Connecting the Dots 2023, on the authors' own helical sets.
_PUBLISHED: dict[str, dict[str, dict[str, float]]] = {
    "10-50": {
        "encdec": {"accuracy": 0.85},
        "enccla": {"accuracy": 0.88, "score": 0.98},
        "encreg": {"score": 0.87},
    },
    "1-20": {
        "encdec": {"accuracy": 0.92},
        "enccla": {"accuracy": 0.88, "score": 0.98},
        "encreg": {"score": 0.94},
        "unet": {"accuracy": 0.977},
    },
    "3": {
        "enccla": {"accuracy": 0.89, "score": 0.98},
        "encreg": {"score": 0.99},
        "unet": {"accuracy": 0.997},
    },
}

_log = logging.getLogger("hitweave")


@dataclass(frozen=True)
class Row:
    """One finder on one set of events."""

    set: str
    finder: str
    kind: str | None  # of a network
    alone: Measured
    refined: Measured  # with `--refine`; the time includes the finder's
    accuracies: dict[str, float]
    published: dict[str, float]  # for that kind, on the authors' set of that size


@dataclass(frozen=True)
class Comparison:
    detector: str
    rows: tuple[Row, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"detector": self.detector, "rows": [asdict(row) for row in self.rows]}

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.to_dict()["rows"])


def compare_points(
    detector: Detector, sets: Mapping[str, Batches], models: Sequence[str | Path]
) -> Comparison:
    for name, batches in sets.items():
        first_batch(name, batches)
    of_paper = _of_paper(detector)
    finders = {
        str(model): (Reconstruction(detector, model), Reconstruction(detector, model, refine=True))
        for model in models or [*(LEARNED if of_paper else ()), "weave"]
    }
    rows = []
    for name, batches in sets.items():
        published = _PUBLISHED.get(name, {}) if of_paper else {}
        for model, (alone, refined) in finders.items():
            kind = alone.finder.design.kind if isinstance(alone.finder, LearnedFinder) else None
            measured = measure(alone, batches()), measure(refined, batches())
            own = accuracies(alone.finder, batches(), detector)
            rows.append(Row(name, model, kind, *measured, own, published.get(kind or "", {})))
            _log.info("Measured %s on the set '%s'.", model, name)
    return Comparison(detector.name, tuple(rows))


def usual_generators(detector: Detector) -> list[str]:
    return list(_PUBLISHED) if _of_paper(detector) else ["source"]


def _of_paper(detector: Detector) -> bool:
    return detector.name == "redvid" and is_shipped(detector)
