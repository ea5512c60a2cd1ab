"""The strip stages: from wire tracks into the strips, strips alone, and back out to the wires."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.schema import CDC
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.groups import paths_of_groups
from hitweave.finding.published.baseline.cuts import good_points, good_wires
from hitweave.finding.published.baseline.triplets import link_triplets
from hitweave.finding.weave.hit_led.candidates import ckf_medium, find_candidates
from hitweave.finding.weave.hit_led.inward import extend_inward, log_signal_by_density
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.helix_fit import fit_paths
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.fitting.paths import STEP
from hitweave.physics.units import PION_MASS
from hitweave.propagation.medium import Medium

MOST_POINTS = 10_000  # in an event, after the cuts
_MIN_INWARD_SCORE = 4.0
_SETTINGS = CkfSettings(min_score=18.0)
_WIRE_LOG_SIGNAL = -0.7  # the log of the probability that a particle made a wire hit
_SURE_WIRES = 8  # so many on a strip track's way out are not there by chance


def add_strips(labels: Array, events: Events, detector: Detector) -> Array:
    """From the track of each wire hit (-1 for none) to that of each wire hit and strip point.

    Hits are in measured order. Tracks are numbered anew.
    """
    hits, points = events.hits, good_points(events)
    labels = np.where(hits["subdetector"] == CDC, labels, -1)
    if not points.any():
        return labels
    if np.bincount(hits.group[points]).max() > MOST_POINTS:
        raise InputError(f"The strip stages take up to {MOST_POINTS:,} points in time an event.")
    measurements, medium = measurements_of(events, detector), medium_of(detector, PION_MASS)
    found = paths_of_groups(labels, hits, measurements, medium)
    fits, _ = fit_paths(found.steps, found.step_offsets, measurements, medium)
    log_signal = log_signal_by_density(hits, points, detector)
    gained = extend_inward(found, fits, hits, measurements, log_signal, medium, _MIN_INWARD_SCORE)

    track = np.full(len(hits), -1)  # counted through the batch
    track[found.steps["hit"]] = np.repeat(np.arange(len(fits)), np.diff(found.step_offsets))
    track[gained.steps["hit"]] = gained.track

    clusters, free = _clusters(hits, measurements), points.copy()
    for keys in clusters:  # the taken points leave, and their ghosts with them
        free[points] &= ~np.isin(keys[points], keys[gained.steps["hit"]])
    log_signal = log_signal_by_density(hits, free, detector)
    log_signal[good_wires(events, detector) & ~np.isin(track, gained.track)] = _WIRE_LOG_SIGNAL
    rows, candidate = _strip_tracks(free, log_signal, hits, measurements, medium)
    stay = _without_overlaps(rows, candidate, free, clusters)
    return _from_zero(_merged(track, rows[stay], len(fits) + candidate[stay]), hits)


def _clusters(hits: Collection, measurements: Array) -> Array:
    """Two rows of keys that no other cluster of the batch has. An unknown one is its hit's own."""
    sensor = hits.group * (measurements["element"].max() + 1) + measurements["element"]
    cluster = np.stack([hits["cluster_u"], hits["cluster_v"]])
    return np.where(cluster >= 0, sensor * 2**32 + cluster, -1 - np.arange(len(hits)))


def _without_overlaps(rows: Array, track: Array, free: Array, clusters: Array) -> Array:
    """Which hits stay. The u clusters of one particle and the v of another make a ghost track.

    Tracks come best first. One needs points whose clusters no better one has, or wires instead.
    """
    own, claims, offsets = free[rows], np.zeros(len(rows), STEP), offsets_of(np.bincount(track))
    for keys in clusters[:, rows]:
        claims["hit"], owner = np.unique(keys, return_inverse=True)[1], np.full(len(rows), -1)
        resolve_ambiguities(np.arange(len(offsets) - 1), offsets, claims, owner, Selection())
        own &= owner[claims["hit"]] == track
    points, wires = np.bincount(track, free[rows]), np.bincount(track, ~free[rows])
    return ((points >= 2) & ((np.bincount(track, own) >= 2) | (wires >= _SURE_WIRES)))[track]


def _strip_tracks(
    free: Array, log_signal: Array, hits: Collection, measurements: Array, medium: Medium
) -> tuple[Array, Array]:
    """Follow triplets of free points through the strips and out. Gives hits and their tracks."""
    rows = np.flatnonzero(free).astype(np.int32)
    by_event = np.searchsorted(rows, hits.offsets)
    first, second, score = link_triplets(measurements[rows], by_event, medium.field)
    link_offsets = np.searchsorted(hits.group[rows[first]], np.arange(len(hits.offsets)))
    candidates, steps = find_candidates(
        measurements, hits.offsets, log_signal, rows[first], rows[second], score, link_offsets,
        ckf_medium(medium), _SETTINGS,
    )  # fmt: skip
    lengths = candidates["stop"] - candidates["start"]
    return steps["hit"], np.repeat(np.arange(len(candidates)), lengths)


def _merged(track: Array, rows: Array, strip_track: Array) -> Array:
    """Strip tracks take their free hits, and the whole of a wire track that they run along."""
    owned = track[rows] >= 0
    pairs = np.stack([track[rows[owned]], strip_track[owned]])
    (wire_track, taker), shared = np.unique(pairs, axis=1, return_counts=True)
    size = np.bincount(track[track >= 0])
    same = np.flatnonzero(shared >= np.minimum(size[wire_track] / 2, _SURE_WIRES))
    same = same[np.argsort(shared[same], kind="stable")]  # the largest share is written last
    becomes = np.append(np.arange(len(size)), -1)
    becomes[wire_track[same]] = taker[same]
    merged = becomes[track]
    merged[rows[~owned]] = strip_track[~owned]
    return merged


def _from_zero(track: Array, hits: Collection) -> Array:
    """Number each event's tracks from 0, so that no label depends on the rest of the batch."""
    rows, span = np.flatnonzero(track >= 0), track.max() + 1
    event = hits.group[rows]
    keys, place = np.unique(event * span + track[rows], return_inverse=True)
    labels = np.full(len(track), -1)
    labels[rows] = place - np.searchsorted(keys, event * span)
    return labels
