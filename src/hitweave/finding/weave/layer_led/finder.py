"""weave for space points: a model's plan and ranker, run event by event."""

import io
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.lib.recfunctions import require_fields

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.events.records import joined
from hitweave.finding.finder import Found
from hitweave.finding.network_io import expit
from hitweave.finding.weave.last_pass import with_last_pass, with_secondaries
from hitweave.finding.weave.layer_led import candidates
from hitweave.finding.weave.layer_led.ckf import Tracker
from hitweave.finding.weave.layer_led.plan import LINK, ROUND, WINDOW, Plan
from hitweave.finding.weave.layer_led.rounds import are_costly, find_paths, tracker_of
from hitweave.fitting.paths import STEP
from hitweave.models.card import Features
from hitweave.models.folder import Model

KIND, PLAN = "weave-layers", "plan.npz"
FEATURES = {"ranker": Features(version=1, names={"candidates": candidates.FEATURES})}
_MAX_TRIES = 64
_FIRST_ROUND = np.dtype(ROUND.descr[:-1])  # of the first model folders, which have no quadruplets
_MOST_FREE = 1500  # points; the windows that particle flow needs for secondaries are very wide


class LayeredWeave:
    def __init__(self, model: Model) -> None:
        self.model, self.plan = model, _read_plan(model)
        self.radiates = False  # whether it follows tracks through bremsstrahlung

    def find(self, events: Events, detector: Detector) -> Found:
        # A beam holds no surprises, and the general search would split an electron at a photon.
        if detector.description.source.direction is not None or self.radiates:
            return self._search(events, detector)
        if detector.calorimeter is not None and "seed_group" not in events.hits:
            # The general search comes between these two, and does most of the costly rounds' work.
            rounds = self.plan.rounds
            first = self._search(events, detector, ~are_costly(rounds))
            displaced = partial(self._search, wanted=rounds["pointing"] == 0)
            return with_secondaries(first, events, detector, displaced)
        # A short training on a few events leaves more to be found.
        found = self._search(events, detector)
        return with_last_pass(found, events, detector, always=not self.model.is_shipped)

    def _search(self, events: Events, detector: Detector, wanted: Array | bool = True) -> Found:
        """`wanted` chooses among the rounds."""
        tracker = _checked_tracker(self.model, detector)._replace(radiates=self.radiates)
        hits = events.hits
        limited = are_costly(self.plan.rounds) & (detector.calorimeter is not None)
        most_free = np.where(limited, _MOST_FREE, np.inf)
        most_free = np.where(wanted, most_free, 0)
        counts, lengths, paths = [], [np.zeros(0, np.int64)], [np.zeros(0, STEP)]
        for event in range(len(events)):
            offsets, steps = find_paths(
                hits.slice(event, event + 1), self.plan, tracker, self._rank, most_free
            )
            steps["hit"] += hits.offsets[event]
            counts.append(len(offsets) - 1)
            lengths.append(np.diff(offsets))
            paths.append(steps)
        by_event = offsets_of(np.array(counts, np.int64))
        track_id = np.arange(by_event[-1]) - np.repeat(by_event[:-1], counts)
        return Found(by_event, track_id, offsets_of(np.concatenate(lengths)), joined(paths))

    def refine(self, events: Events, detector: Detector, labels: Array) -> Found:
        return self._search(
            replace(events, hits=events.hits.with_columns(seed_group=labels)), detector
        )

    def _rank(self, found: candidates.Candidates) -> Array:
        return expit(self.model.run("ranker", candidates=found.features)[0])


@lru_cache(maxsize=4)
def _checked_tracker(model: Model, detector: Detector) -> Tracker:
    model.require(FEATURES, detector)
    plan = _read_plan(model)
    if detector.field.any() and not plan.rounds["softest"].any():
        raise InputError(
            f"The model {model.folder} was trained with no field, so it cannot follow"
            " tracks that bend."
        )
    return tracker_of(detector, plan.links)


def plan_bytes(plan: Plan) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, **plan._asdict())
    return file.getvalue()


@lru_cache(maxsize=4)
def _read_plan(model: Model) -> Plan:
    """Kernels check no index, so every one is checked here."""
    wrong = InputError(f"{model.folder / PLAN} is not a plan that this version of hitweave wrote.")
    try:
        stored = np.load(io.BytesIO(model.files[PLAN]), allow_pickle=False)
        plan = Plan(*(stored[name] for name in Plan._fields))
    except (KeyError, OSError, ValueError):
        raise wrong from None
    if plan.rounds.dtype == _FIRST_ROUND:
        plan = plan._replace(rounds=require_fields(plan.rounds, ROUND))
    if [(part.dtype, part.ndim) for part in plan] != [(ROUND, 1), (WINDOW, 1), (LINK, 1)]:
        raise wrong
    rounds, windows, links = plan
    layers = np.concatenate([windows["layer"], windows["other"], links["layer"], links["next"]])
    known = np.isin(layers, range(len(model.card.structure.layers))).all()
    if not (known and np.isin(rounds["tries"], range(1, _MAX_TRIES)).all()):
        raise wrong
    if rounds["quadruplets"][:1].any():  # the first round also tries the field, from triplets
        raise wrong
    return plan
