"""Align layers from their own tracks, without truth."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hitweave.calibration.alignment import (
    MOST_CONSTANTS,
    align,
    align_few,
    misses_source,
    model_after,
    towards_source,
)
from hitweave.calibration.beam.described import (
    TOO_FEW_TRACKS,
    aligned_stack,
    gains,
    no_track_through,
)
from hitweave.calibration.beam.sample import with_three_layers
from hitweave.calibration.linear_fit import LinearModel, PaddedTracks
from hitweave.calibration.variances import effective_material
from hitweave.detectors.alignment import aligned, alignment_of, moves_of
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hit_kinds import require_points
from hitweave.events.schema import OBSERVED
from hitweave.finding.stack.geometry import stack_of
from hitweave.fitting.medium import field_frame
from hitweave.pipeline.held_out import fits_better, hold_out
from hitweave.pipeline.reconstruct import Reconstruction

_MOST_HITS, _MOST_HITS_OF_STACK, _MOST_TRACKS = 70_000, 200_000, 3000
_EXTRA_SIGMAS = (0.4, 0.15, 0.05, 0.015, 0.0)  # mm, added to the resolutions in turn
_WIDE_EXTRA_SIGMAS = (2.5, 1.0)  # before those, if they alone find too few tracks
_ROUNDS, _SETTLED = 5, 0.1  # at each of those; the change that ends them, in a hit's sigma
_FEWEST_TRACKS = 50


def align_layers(
    batches: Iterable[Events], detector: Detector, name: str, model: str | Path = "weave"
) -> Calibration:
    """The detector's calibration with a new alignment, if that fits other events better.

    A stack of planes needs no `model`.
    """
    detector.require_field_axis("Alignment")
    is_stack = stack_of(detector) is not None
    events = _first_events(batches, is_stack)
    if (np.bincount(events.hits["layer"]) >= _FEWEST_TRACKS).sum() < 3:
        raise InputError(f"Alignment needs {_FEWEST_TRACKS} hits on each of three layers.")
    used, held = hold_out(events)
    kept = detector.calibration.model_copy(update={"name": name})
    if is_stack:
        new = aligned_stack(used, detector)
        if new == kept.alignment or not fits_better(gains(held, detector, new)):
            return kept
        return kept.model_copy(update={"alignment": aligned_stack(events, detector)})
    fewest = _FEWEST_TRACKS * len(used.hits) // len(events.hits)
    start = moves_of(detector)
    sample = _Sample(used, detector, model, fewest)
    found, moves = _converged(sample, start)
    moves = _necessary(sample, found, moves, start)
    if np.array_equal(moves, start):
        return kept
    if not fits_better(_gains(_Sample(held, detector, model, 1), start, moves)):
        return kept
    # Now that they have passed, the held-out events may add to their precision.
    sample = _Sample(events, detector, model, fewest)
    moves = _necessary(sample, sample.tracks(moves, sample.variances) or found, moves, start)
    return kept.model_copy(update={"alignment": alignment_of(moves)})


class _Sample:
    """Events whose tracks can be found with any alignment and any errors."""

    def __init__(self, events: Events, detector: Detector, model: str | Path, fewest: int) -> None:
        self.events = replace(
            events, hits=events.hits.with_columns(hit_id=np.arange(len(events.hits)))
        )
        self.detector, self.model, self.fewest = detector, model, fewest
        self.measured = events.hits
        layers = detector.layers
        material = effective_material(layers["radiation_lengths"])
        self.variances = np.column_stack([layers["sigma_u"] ** 2, layers["sigma_v"] ** 2, material])

    def after(self, moves: Array) -> Collection:
        calibration = Calibration(name="trial", alignment=alignment_of(moves))
        return aligned(self.events.hits, replace(self.detector, calibration=calibration))

    def tracks(self, moves: Array, variances: Array) -> LinearModel | None:
        """With their hits as measured. None if there are too few."""
        detector, hits, measured = self.detector, self.after(moves), self.measured
        events = replace(self.events, hits=hits)
        track, rows = _reconstructed(events, detector, variances, self.model)
        tracks = PaddedTracks.of(
            track, _points(measured)[rows], measured["layer"][rows], len(detector.layers)
        )
        if len(tracks) < self.fewest:
            return None
        tracks = tracks.take(np.arange(0, len(tracks), len(tracks) // _MOST_TRACKS + 1))
        axis, shape = field_frame(detector)[2], detector.description.field_profile
        profile = np.array([shape.z, shape.scale])
        return LinearModel.of(tracks, detector.layers, axis, float(detector.field @ axis), profile)


def _converged(sample: _Sample, moves: Array) -> tuple[LinearModel, Array]:
    """Tracks through all layers, and the moves that fit them."""
    try:
        return _iterated(sample, moves, _EXTRA_SIGMAS)
    except InputError:
        return _iterated(sample, moves, _WIDE_EXTRA_SIGMAS + _EXTRA_SIGMAS)


def _iterated(
    sample: _Sample, moves: Array, extra_sigmas: tuple[float, ...]
) -> tuple[LinearModel, Array]:
    """Find tracks and move all layers in turn, with falling errors."""
    most = 0
    for extra_sigma in extra_sigmas:
        variances = sample.variances + np.array([extra_sigma**2, extra_sigma**2, 0])
        for _ in range(_ROUNDS):
            if (found := sample.tracks(moves, variances)) is None:
                break
            most = max(most, found.tracks.real.sum())
            # Layers that need such wide errors may have to move as far, however ill it is known.
            wide = max(1.0, extra_sigma / _EXTRA_SIGMAS[0])
            before, moves = moves, align(found, variances / wide**2, moves).moves
            now, then = (_points(sample.after(some)) for some in (moves, before))
            if np.mean((now - then) ** 2) < _SETTLED**2 * np.median(variances[:, :2]):
                break
    if found is None or _is_stuck(model_after(found, moves), sample.variances, most):
        raise InputError(TOO_FEW_TRACKS)
    _require_all(found.tracks, sample.measured)
    return found, moves


def _is_stuck(found: LinearModel, variances: Array, most_hits: int) -> bool:
    """Whether many tracks were lost as the errors fell, and the rest fit badly."""
    fit = found.solve_with(variances)
    few = len(found.tracks) < _MOST_TRACKS // 2 and found.tracks.real.sum() < 0.6 * most_hits
    return bool(few and np.median(fit.chi2 / fit.ndf) > 2)


def _necessary(sample: _Sample, found: LinearModel, moves: Array, start: Array) -> Array:
    """Only the significant moves or, if most are, all but the weak modes."""
    variances, source = sample.variances, sample.detector.description.source
    few, fraction = align_few(found, variances, moves, start)
    if fraction <= MOST_CONSTANTS:
        # Tracks that were found with a chance move tend to confirm it.
        again = sample.tracks(few, variances) or found
        few = align_few(again, variances, few, start)[0]
        if np.array_equal(few, start) or not misses_source(again, variances, few, source):
            return few
    step = align(found, variances, align(found, variances, moves, start).moves, start)
    return align(found, variances, towards_source(found, variances, step, source)).moves


def _gains(sample: _Sample, old: Array, new: Array) -> Array:
    """How much better each track fits. Either alignment finds tracks, so neither is favoured."""
    gains = [np.zeros(0)]
    for moves in (old, new):
        if found := sample.tracks(moves, sample.variances):
            before, after = (model_after(found, m).solve_with(sample.variances) for m in (old, new))
            gains.append(before.loss() - after.loss())
    return np.concatenate(gains)


def _require_all(tracks: PaddedTracks, hits: Collection) -> None:
    """Tracks through only some of the layers would leave the others silently out of place."""
    present = np.bincount(hits["layer"])
    used = np.bincount(tracks.layer[tracks.real], minlength=len(present))
    expected = np.minimum(present * used.max() / present[used.argmax()], used.max())
    lost = np.flatnonzero((expected >= _FEWEST_TRACKS) & (used < 0.15 * expected))
    if len(lost):
        raise no_track_through(lost[0])


def _first_events(batches: Iterable[Events], is_stack: bool) -> Events:
    """Their hits on layers, in an order that their positions give."""
    parts, n_hits, n_events = [], 0, 0
    most = _MOST_HITS_OF_STACK if is_stack else _MOST_HITS
    for batch in batches:
        if is_stack:  # most events of a beam may be nearly empty
            batch = with_three_layers(batch)
        else:
            require_points(batch, "alignment")
        enough = int(np.searchsorted(batch.hits.offsets, most - n_hits))
        batch = batch.slice(0, max(enough, 2 - n_events))  # one event is held out
        hits = batch.hits.only(list(OBSERVED))
        rows = np.lexsort((hits["z"], hits["y"], hits["x"], hits.group))
        parts.append(
            Events("", batch.event_id, batch.t0, hits.take(rows[hits["layer"][rows] >= 0]))
        )
        n_hits, n_events = n_hits + len(hits), n_events + len(batch)
        if n_hits >= most and n_events > 1:
            break
    if not n_hits:
        raise InputError("There are no hits to align the layers with.")
    return Events.concatenate(parts)


def _points(hits: Collection) -> Array:
    return np.column_stack([hits[name] for name in "xyz"])


def _reconstructed(
    events: Events, detector: Detector, variances: Array, model: str | Path
) -> tuple[Array, Array]:
    """The track and the row of each hit that a model finds, if hits have these errors."""
    layers = detector.layers.copy()
    layers["sigma_u"], layers["sigma_v"] = np.sqrt(variances[:, :2].T)
    in_place = detector.calibration.model_copy(update={"alignment": ()})
    widened = replace(detector, layers=layers, calibration=in_place)
    on_track = Reconstruction(widened, model)(events).track_hits
    assert on_track is not None
    sure = on_track["weight"] > 0.5
    return on_track.group[sure], on_track["hit_id"][sure]
