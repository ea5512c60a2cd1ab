"""Align layers from their own tracks, without truth."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from hitweave.detectors.alignment import aligned, alignment_of, moves_of
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import OBSERVED
from hitweave.finding.stack import Points, Stack, correlate, follow
from hitweave.fitting.alignment import align, towards_source
from hitweave.fitting.chains import Chains, Model
from hitweave.fitting.medium import field_frame
from hitweave.fitting.variances import effective_material
from hitweave.pipeline.reconstruct import Reconstruction

_MOST_HITS, _MOST_TRACKS = 50_000, 3000
_BLURS = (0.4, 0.15, 0.05, 0.015, 0.0)  # mm, added to the resolutions in turn
_ROUNDS, _SETTLED = 5, 0.1  # at each blur; the change that ends them, as a share of a hit's error
_FEWEST_TRACKS = 50


def align_layers(
    batches: Iterable[Events], detector: Detector, name: str, model: str | Path = "weave"
) -> Calibration:
    """Find tracks and align in turn, with falling errors. A stack of planes needs no `model`."""
    events, layers, stack = _first_events(batches), detector.layers, Stack.of(detector)
    measured = _points(events.hits)
    if (np.bincount(measured.layer) >= _FEWEST_TRACKS).sum() < 3:
        raise InputError(f"Alignment needs {_FEWEST_TRACKS} hits on each of three layers.")
    material = effective_material(layers["radiation_lengths"])
    nominal = np.column_stack([layers["sigma_u"] ** 2, layers["sigma_v"] ** 2, material])
    axis, shape = field_frame(detector)[2], detector.description.field_profile

    def after(moves: Array) -> Collection:
        return aligned(events.hits, replace(detector, calibration=_with(detector, name, moves)))

    def tracks(moves: Array, variances: Array) -> Model | None:
        if stack is None:
            track, rows = _reconstructed(
                replace(events, hits=after(moves)), detector, variances, model
            )
        else:
            track, rows = follow(stack, _points(after(moves)), variances)
        chains = Chains.of(track, measured.xyz[rows], measured.layer[rows], len(layers))
        if len(chains) < _FEWEST_TRACKS:
            return None
        chains = chains.take(np.arange(0, len(chains), len(chains) // _MOST_TRACKS + 1))
        profile = np.array([shape.z, shape.scale])
        return Model.of(chains, layers, axis, float(detector.field @ axis), profile)

    moves = moves_of(detector)
    if stack is not None:
        moves += correlate(stack, _points(after(moves)))
    for blur in _BLURS:
        variances = nominal + np.array([blur**2, blur**2, 0])
        for _ in range(_ROUNDS):
            # In a dense beam blurred tracks cannot be told from chance, but correlations serve.
            if (found := tracks(moves, variances)) is None:
                break
            before, moves = moves, align(found, variances, moves, least=False).moves
            change = np.mean((_points(after(moves)).xyz - _points(after(before)).xyz) ** 2)
            if change < _SETTLED**2 * np.median(variances[:, :2]):
                break
    if found is None:
        raise InputError(
            "Alignment finds too few tracks: the layers may be millimetres out of place, or their"
            " hits from different events, or the field or the resolutions wrong."
        )
    _require_all(found.chains, measured)
    step = align(found, nominal, align(found, nominal, moves).moves)
    moves = towards_source(found, nominal, step, detector.description.source)
    return _with(detector, name, align(found, nominal, moves, least=False).moves)


def _require_all(tracks: Chains, hits: Points) -> None:
    """Tracks through only some of the layers would leave the others silently out of place."""
    present = np.bincount(hits.layer)
    used = np.bincount(tracks.layer[tracks.real], minlength=len(present))
    expected = np.minimum(present * used.max() / present[used.argmax()], used.max())
    lost = np.flatnonzero((expected >= _FEWEST_TRACKS) & (used < 0.15 * expected))
    if len(lost):
        raise InputError(
            f"Alignment finds hardly any track through layer {lost[0]} (counted from 0): it may be"
            " millimetres out of place, or its hits from other events."
        )


def _with(detector: Detector, name: str, moves: Array) -> Calibration:
    return detector.calibration.model_copy(update={"name": name, "alignment": alignment_of(moves)})


def _first_events(batches: Iterable[Events]) -> Events:
    """Their hits on layers, in an order that their positions give, and numbered in it."""
    parts, n_hits = [], 0
    for batch in batches:
        batch = batch.slice(0, int(np.searchsorted(batch.hits.offsets, _MOST_HITS - n_hits)))
        hits = batch.hits.only(list(OBSERVED))
        rows = np.lexsort((hits["z"], hits["y"], hits["x"], hits.group))
        parts.append(
            Events("", batch.event_id, batch.t0, hits.take(rows[hits["layer"][rows] >= 0]))
        )
        if (n_hits := n_hits + len(hits)) >= _MOST_HITS:
            break
    if not n_hits:
        raise InputError("There are no hits to align the layers with.")
    events = Events.concatenate(parts)
    return replace(events, hits=events.hits.with_columns(hit_id=np.arange(len(events.hits))))


def _points(hits: Collection) -> Points:
    return Points(hits.group, hits["layer"], np.column_stack([hits[name] for name in "xyz"]))


def _reconstructed(
    events: Events, detector: Detector, variances: Array, model: str | Path
) -> tuple[Array, Array]:
    """The track and the row of each hit that a model finds, if hits have these errors."""
    layers = detector.layers.copy()
    layers["sigma_u"], layers["sigma_v"] = np.sqrt(variances[:, :2].T)
    in_place = detector.calibration.model_copy(update={"alignment": ()})
    blurred = replace(detector, layers=layers, calibration=in_place)
    on_track = Reconstruction(blurred, model)(events).track_hits
    assert on_track is not None
    sure = on_track["weight"] > 0.5
    return on_track.group[sure], on_track["hit_id"][sure]
