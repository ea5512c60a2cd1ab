"""Compare finders of wires and strips, as the BAT Finder paper does."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import hitweave.models
from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import require_wires
from hitweave.errors import InputError
from hitweave.evaluation.comparison import Conditions, Performance, WireComparison, WireRow
from hitweave.evaluation.evaluate import WireTally
from hitweave.evaluation.matching import RULE
from hitweave.finding.published.baseline import finder as baseline
from hitweave.models.card import structure_of
from hitweave.models.folder import read_card
from hitweave.studies.comparisons.sets import Batches, Simulated, first_batch, with_dead_wires
from hitweave.studies.measure import Comparison, FinderEntry

_MODELS = ("cat", "bat", "weave")
# Table 1 of "Multi-Modal Track Reconstruction using Graph Neural Networks at Belle II".
_PUBLISHED = {
    finder: dict(
        zip(("efficiency", "efficiency_error", "purity", "purity_error"), row, strict=True)
    )
    for finder, *row in (
        ("Baseline", 0.4804, 0.0010, 0.9218, 0.0009),
        ("CAT Finder", 0.6848, 0.0008, 0.9380, 0.0005),
        ("BAT Finder", 0.7469, 0.0007, 0.9763, 0.0004),
    )
}

_log = logging.getLogger("hitweave")


@dataclass(frozen=True)
class Scans:
    background: Sequence[float]
    dead_wires: Sequence[float]
    seed: int  # chooses the wires

    def points(
        self, batches: Batches, detector: Detector
    ) -> Iterator[tuple[str | None, Conditions, Batches]]:
        """The set as it stands, then at each point of each scan."""
        usual = Conditions(batches.background if isinstance(batches, Simulated) else None, 0.0)
        yield None, usual, batches
        for level in sorted(set(map(float, self.background))):
            if not isinstance(batches, Simulated):
                raise InputError("A scan of the background needs simulated events, not inputs.")
            yield "background", replace(usual, background=level), replace(batches, background=level)
        for fraction in sorted(set(map(float, self.dead_wires))):
            if not 0 <= fraction <= 1:
                raise InputError(
                    f"The fraction of dead wires must be from 0 to 1, and not {fraction:g}."
                )
            require_wires(detector, "A scan of dead wires")
            if self.seed < 0:
                raise InputError("The seed cannot be negative.")
            thinned = partial(with_dead_wires, batches, detector, fraction, self.seed)
            yield "dead_wires", replace(usual, dead_wires=fraction), thinned


def compare_wires(
    detector: Detector,
    sets: Mapping[str, Batches],
    models: Mapping[str, str],
    refine: bool,
    scans: Scans,
    refiner: str | None = None,
) -> WireComparison:
    points = [(name, *point) for name in sets for point in scans.points(sets[name], detector)]
    for name, _, _, batches in points:
        batch = first_batch(name, batches)
        if batch.particles is None or "particle_id" not in batch.hits:
            raise InputError(
                f"{name} has no truth to compare with: it needs a particle_id on each hit,"
                " and a table of particles."
            )
    finders = models or {name: name for name in usual_finders(detector)}
    entries = {k: FinderEntry(detector, model, refine, refiner) for k, model in finders.items()}
    comparison, done = Comparison(entries, WireTally, detector), {}
    rows: list[WireRow] = []
    for name, scan, conditions, batches in points:
        if (name, conditions) not in done:  # a scan may pass the usual point
            done[name, conditions] = comparison.run(batches())
            _log.info("Measured the set '%s'%s.", name, _where(scan, conditions))
        rows += [
            WireRow(name, finder, bool(refined), scan, conditions, Performance.of(*result))
            for finder, results in done[name, conditions].items()
            for refined, result in enumerate(results)
        ]
    # An input may well hold displaced pairs.
    like_paper = any(not isinstance(b, Simulated) or n == "displaced" for n, b in sets.items())
    published = _PUBLISHED if like_paper and detector.name == "belle2" else {}
    radius = max(np.hypot(*detector.sensors["centre"].T[:2]).tolist(), default=None)
    return WireComparison(detector.name, RULE, tuple(rows), published, radius)


def usual_generators() -> list[str]:
    if find_spec("pythia8mc"):
        return ["displaced", "prompt", "bbbar"]
    _log.warning("B pairs are left out: they need Pythia, from pip install '.[generate]'.")
    return ["displaced", "prompt"]


def usual_finders(detector: Detector) -> list[str]:
    """The shipped finders that suit the detector. If none does, weave's refusal says why."""
    shipped, structure = Path(hitweave.models.__file__).parent, structure_of(detector)
    suitable = [
        name for name in _MODELS if not read_card(shipped / name).structure.differences(structure)
    ]
    return [baseline.NAME, *suitable] if len(detector.wires) else suitable or ["weave"]


def _where(scan: str | None, conditions: Conditions) -> str:
    return f" at {scan.replace('_', ' ')} {getattr(conditions, scan):g}" if scan else ""
