"""Compare finders of space points, as the REDVID paper does."""

import logging
from collections.abc import Mapping

from hitweave.detectors.detector import Detector, is_shipped
from hitweave.errors import InputError
from hitweave.evaluation.comparison import PointComparison, PointPerformance, PointRow
from hitweave.evaluation.majority import RULE
from hitweave.evaluation.points import PointTally
from hitweave.finding.published.redvid.base import LearnedFinder
from hitweave.pipeline.finders import LEARNED
from hitweave.pipeline.reconstruct import Reconstruction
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
    detector: Detector,
    sets: Mapping[str, Batches],
    models: Mapping[str, str],
    refiner: str | None = None,
) -> PointComparison:
    for name, batches in sets.items():
        first_batch(name, batches)
    of_paper = _of_paper(detector)
    finders = models or {name: name for name in (*(LEARNED if of_paper else ()), "weave")}
    refine = refiner is not None or _can_refine(detector)
    entries = {k: FinderEntry(detector, model, refine, refiner) for k, model in finders.items()}
    comparison, rows = Comparison(entries, PointTally, detector), []
    for name, batches in sets.items():
        published = _PUBLISHED.get(name, {}) if of_paper else {}
        for model, results in comparison.run(batches()).items():
            finder = entries[model].finder
            kind = finder.design.kind if isinstance(finder, LearnedFinder) else None
            alone, *refined = (PointPerformance.of(*result) for result in results)
            own, paper = accuracies(finder, batches(), detector), published.get(kind or "", {})
            rows.append(PointRow(name, model, kind, alone, next(iter(refined), None), own, paper))
        _log.info("Measured the set '%s'.", name)
    meanings = {str(row.kind): MEANINGS[str(row.kind)] for row in rows if row.accuracies}
    return PointComparison(detector.name, RULE, tuple(rows), meanings)


def _can_refine(detector: Detector) -> bool:
    try:
        Reconstruction(detector, None, refine=True)
    except InputError as error:
        _log.info("The finders are not refined. %s", error)
        return False
    return True


def usual_generators(detector: Detector) -> list[str]:
    return list(_PUBLISHED) if _of_paper(detector) else [usual_generator(detector)]


def _of_paper(detector: Detector) -> bool:
    return detector.name == "redvid" and is_shipped(detector)
