"""Hits in, fitted tracks out: order, find, fit, attach pixels."""

from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hit_kinds import require_points
from hitweave.events.order import measured_order
from hitweave.events.schema import OBSERVED
from hitweave.finding.finder import Finder, Found, Refiner
from hitweave.finding.groups import paths_of_groups
from hitweave.finding.outgoing import from_outgoing_silicon
from hitweave.finding.pixels import attach_pixels
from hitweave.finding.spirals.groups import fit_groups
from hitweave.finding.stack.finder import StackFinder
from hitweave.finding.weave.layer_led.finder import LayeredWeave
from hitweave.fitting.helix_fit import fit_paths
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.fitting.radiation import radiates
from hitweave.fitting.tracks import time_columns, track_columns, track_hit_columns
from hitweave.models.folder import GENERAL
from hitweave.physics.hypothesis import hypotheses, mass_and_charge
from hitweave.pipeline.duplicate_hits import without_duplicates
from hitweave.pipeline.event_time import at_fitted_times
from hitweave.pipeline.finders import load_finder, load_refiner
from hitweave.pipeline.holes import holes_of
from hitweave.pipeline.identify import Fitted, Identification
from hitweave.pipeline.layer_check import check_layers
from hitweave.pipeline.under_test import intercepts_of, tested_layers, without_tested_hits
from hitweave.pipeline.users_finders import UsersFinder, names_users_finder
from hitweave.propagation.medium import Medium

_MOST_REMEMBERED = 10_000  # hits; a run's checks take fewer at a time


class Reconstruction:
    """Call it with a batch of events. Threads may share one."""

    def __init__(
        self,
        detector: Detector,
        model: str | Path | None = "weave",
        mass: str = "pion",
        refine: bool | str | Path = False,
        device: str = "cpu",
    ) -> None:
        mass, *further = hypotheses(mass)
        hypothesis, self.identification = mass_and_charge(mass), Identification(detector, further)
        if refine or _is_shipped(model):
            detector.require_field_axis("Track finding")
        if not detector.description.field_known:
            raise InputError(
                "These hits come with no detector, so give their field with --field TESLA (0 for"
                " none), or their description with -d."
            )
        self.detector, self.mass, self.medium = detector, mass, medium_of(detector, *hypothesis)
        self.finder: Finder | None = None
        self.model_hash: str | None = None
        if model is not None:
            self.finder, self.model_hash = load_finder(model, detector, device)
        self.refiner: Refiner | None = None
        self._latest: dict[tuple[bytes, ...], Array | Found] | None = None
        if refine:
            # A weave model refines with its own weights, which may be the only ones that suit.
            if refine is True and isinstance(self.finder, Refiner):
                self.refiner = self.finder
            else:
                self.refiner = load_refiner(None if refine is True else refine, detector, device)
        for finder in (self.finder, self.refiner):
            if isinstance(finder, LayeredWeave):
                finder.radiates = radiates(self.medium)

    def identifying(self, **changes: Any) -> Self:
        """The same reconstruction, with these fields of its `Identification` changed."""
        other = copy(self)
        other.identification = replace(self.identification, **changes)
        return other

    def for_one_run(self) -> Self:
        """The same reconstruction, which does not search the same few hits twice in a row.

        The checks of a small run and the run itself then share one search.
        """
        other = copy(self)
        other._latest = {}
        return other

    def __call__(self, events: Events, groups: Array | None = None) -> Events:
        """Find tracks, unless `groups` gives each hit's (-1 for none), and fit them."""
        if groups is not None and self.refiner and self.finder not in (None, self.refiner):
            raise InputError(
                "With --groups, --refine takes only a weave model, as no other would run."
            )
        if (
            groups is None
            and self.model_hash != GENERAL
            and not isinstance(self.finder, UsersFinder | StackFinder)
        ):
            require_points(events, "this model", f"use --model {GENERAL}")
        if isinstance(self.refiner, LayeredWeave):
            require_points(events, "this refining model", f"use --refine-with {GENERAL}")
        order = measured_order(events.hits)
        measured = events.hits.take(order)
        events = replace(events, hits=aligned(measured, self.detector))
        check_layers(events, self.detector)
        groups = None if groups is None else groups[order]
        distinct = partial(without_duplicates, self._at_fitted_times, detector=self.detector)
        events = without_tested_hits(distinct, events, groups, self.detector)
        return replace(events, hits=measured.with_columns(track_id=events.hits["track_id"]))

    def _at_fitted_times(self, events: Events, groups: Array | None) -> Events:
        # A user's finder may be slow or keep a state, so it sees each event once.
        if groups is None and isinstance(self.finder, UsersFinder):
            groups = self.finder.find(_blind(events), self.detector)
        return at_fitted_times(self.find_and_fit, events, groups, self.detector)

    def find_and_fit(self, events: Events, groups: Array | None = None) -> Events:
        """At the given `t0`, for hits that are aligned and in measured order."""
        found = self._find(events, groups)
        return fit_tracks(events, found, self.detector, self.medium, self.identification)

    def _find(self, events: Events, groups: Array | None) -> Array | Found:
        blind = _blind(events)
        found: Array | Found | None = groups
        if found is None:
            found = self._search(blind)
        if self.refiner is None:
            return found
        labels = found.labels(len(blind.hits)) if isinstance(found, Found) else found
        return self.refiner.refine(blind, self.detector, labels)

    def _search(self, blind: Events) -> Array | Found:
        assert self.finder is not None, "without a model, a reconstruction needs groups"
        if self._latest is None or len(blind.hits) > _MOST_REMEMBERED:
            return self.finder.find(blind, self.detector)
        seen = (blind.t0, blind.hits.offsets, *blind.hits.columns.values())
        key = tuple(values.tobytes() for values in seen)
        if (found := self._latest.get(key)) is None:
            found = self.finder.find(blind, self.detector)
            self._latest.clear()
            self._latest[key] = found
        return deepcopy(found)  # the fit writes into the steps


def _is_shipped(model: str | Path | None) -> bool:
    return model is not None and not names_users_finder(model)


def _blind(events: Events) -> Events:
    """All that a finder may see."""
    return Events("", np.zeros(len(events), np.int64), events.t0, events.hits.only(list(OBSERVED)))


def fit_tracks(
    events: Events,
    found: Array | Found,
    detector: Detector,
    medium: Medium,
    identify: Identification | None = None,
) -> Events:
    """Fit paths, or groups given as a label for each hit. Hits must be in measured order."""
    if detector.reduced:
        labels = found.labels(len(events.hits)) if isinstance(found, Found) else found
        return fit_groups(events, labels, detector.reduced)
    hits, measurements = events.hits, measurements_of(events, detector)
    if not isinstance(found, Found):
        found = paths_of_groups(found, hits, measurements, medium)
    found = from_outgoing_silicon(found, measurements)
    if tested_layers(detector):
        events = events.with_flow(intercepts=intercepts_of(found, measurements, detector, medium))
    fits, fitted_hits = fit_paths(found.steps, found.step_offsets, measurements, medium)
    found, fits, fitted_hits = attach_pixels(
        found, fits, fitted_hits, hits, measurements, detector, medium
    )
    columns = track_columns(fits, medium, detector.measures_momentum) | time_columns(fits)
    columns["holes"] = holes_of(found, columns["status"], hits, measurements, detector)
    tracks = Collection(found.offsets, {"track_id": found.track_id, **columns})
    columns = {"hit_id": hits["hit_id"][found.steps["hit"]], **track_hit_columns(fitted_hits)}
    track_hits = Collection(found.step_offsets, columns)
    if identify is not None:
        fitted = Fitted(found, fits, fitted_hits, hits, measurements)
        tracks, track_hits = identify(tracks, track_hits, fitted, medium)
    hits = hits.with_columns(track_id=found.labels(len(hits)))
    return replace(events, hits=hits, tracks=tracks, track_hits=track_hits)
