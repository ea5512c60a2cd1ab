"""Compare finders of space points, as the REDVID paper does."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector, is_shipped
from hitweave.evaluation.comparison import PointComparison, PointPerformance, PointRow
from hitweave.evaluation.majority import RULE
from hitweave.evaluation.points import PointTally
from hitweave.finding.published.redvid.base import LearnedFinder
from hitweave.pipeline.finders import LEARNED
from hitweave.simulation.simulate import usual_generator
from hitweave.studies.comparisons.accuracies import MEANINGS, accuracies
from hitweave.studies.comparisons.sets import Batches, first_batch
from hitweave.studies.measure import Comparison, FinderEntry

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


def compare_points(
    detector: Detector, sets: Mapping[str, Batches], models: Sequence[str | Path]
) -> PointComparison:
    for name, batches in sets.items():
        first_batch(name, batches)
    of_paper = _of_paper(detector)
    entries = {
        str(model): FinderEntry(detector, model, refine=True)
        for model in models or [*(LEARNED if of_paper else ()), "weave"]
    }
    comparison, rows = Comparison(entries, PointTally, detector), []
    for name, batches in sets.items():
        published = _PUBLISHED.get(name, {}) if of_paper else {}
        for model, results in comparison.run(batches()).items():
            finder = entries[model].finder
            kind = finder.design.kind if isinstance(finder, LearnedFinder) else None
            alone, refined = (PointPerformance.of(*result) for result in results)
            own, paper = accuracies(finder, batches(), detector), published.get(kind or "", {})
            rows.append(PointRow(name, model, kind, alone, refined, own, paper))
        _log.info("Measured the set '%s'.", name)
    meanings = {str(row.kind): MEANINGS[str(row.kind)] for row in rows if row.accuracies}
    return PointComparison(detector.name, RULE, tuple(rows), meanings)


def usual_generators(detector: Detector) -> list[str]:
    return list(_PUBLISHED) if _of_paper(detector) else [usual_generator(detector)]


def _of_paper(detector: Detector) -> bool:
    return detector.name == "redvid" and is_shipped(detector)
