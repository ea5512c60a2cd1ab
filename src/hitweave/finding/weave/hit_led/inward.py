"""Extend fitted tracks inward onto sensors, with one pass of the combinatorial Kalman filter."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.schema import FITTED
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.finder import Found
from hitweave.finding.weave.hit_led.branches import BRANCH, Context, make_workspace
from hitweave.finding.weave.hit_led.candidates import ckf_medium
from hitweave.finding.weave.hit_led.ckf import MAX_STEPS, run_ckf
from hitweave.finding.weave.hit_led.passes import REVERSAL
from hitweave.finding.weave.hit_led.road import make_pool
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.paths import STEP, helix_of, keep_helix, reverse
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.helix import arc_to_point, turned_round
from hitweave.propagation.medium import Medium

_SETTINGS = CkfSettings()
_MAX_POINTS = 12  # that one track may gain
_INFLATION = 2.0  # times a fit's covariance, which knows nothing of tails


class Extensions(NamedTuple):
    """Steps to put before the paths of tracks, by track and in order of flight."""

    track: Array
    steps: Array


def log_signal_by_density(hits: Collection, offered: Array, detector: Detector) -> Array:
    """Log signal probabilities that set each offered point against the density on its sensor."""
    rows = np.flatnonzero(offered)
    sensor = detector.sensor_index(hits)[rows]
    key = hits.group[rows] * len(detector.sensors) + sensor
    _, place, count = np.unique(key, return_inverse=True, return_counts=True)
    area = (detector.sensors["width"] * detector.sensors["length"])[sensor]
    log_signal = np.full(len(hits), -np.inf)
    log_signal[rows] = np.log(_SETTINGS.point_density * area / count[place])
    return log_signal


def extend_inward(
    found: Found,
    fits: Array,
    hits: Collection,
    measurements: Array,
    log_signal: Array,
    medium: Medium,
    min_score: float,
) -> Extensions:
    """Follow each fitted track from its start to its perigee, over the points that may be signal.

    A contested point goes to the better extension. One that then scores under `min_score` is lost.
    """
    tips = np.zeros(len(fits), BRANCH)
    tips["helix"] = fits["first"]
    tips["covariance"] = _INFLATION * fits["covariance"] * np.outer(REVERSAL, REVERSAL)
    starts = found.steps[found.step_offsets[:-1]]
    track, steps = _extend(
        tips, fits["status"] == FITTED, starts, found.offsets, measurements, hits.offsets,
        log_signal, ckf_medium(medium), _SETTINGS,
    )  # fmt: skip
    offsets = offsets_of(np.bincount(track, minlength=len(fits)))
    order = np.argsort(-np.bincount(track, steps["gain"], len(fits)), kind="stable")
    won = resolve_ambiguities(order, offsets, steps, np.full(len(hits), -1), Selection())
    track = np.repeat(won.accepted, won.n_hits)
    rows = np.flatnonzero(np.bincount(track, won.steps["gain"])[track] >= min_score)
    rows = rows[np.argsort(track[rows], kind="stable")]
    return Extensions(track[rows], won.steps[rows])


@kernel
def _extend(
    tips: Array,
    fitted: Array,
    starts: Array,
    track_offsets: Array,
    hits: Array,
    offsets: Array,
    log_signal: Array,
    medium: Medium,
    settings: CkfSettings,
) -> tuple[Array, Array]:
    work, path, n = make_workspace(), np.empty(MAX_STEPS, STEP), 0
    steps = np.empty(_MAX_POINTS * len(tips), STEP)
    tracks = np.empty(len(steps), np.int64)
    for event in range(len(offsets) - 1):
        low, high = offsets[event], offsets[event + 1]
        pool = make_pool(hits[low:high], log_signal[low:high])
        ckf = Context(pool, hits[low:high], medium, settings, work)
        for track in range(track_offsets[event], track_offsets[event + 1]):
            if len(pool) == 0 or not fitted[track]:
                continue
            tip = tips[track : track + 1]
            start_arc, to_perigee = _face_inward(tip[0], starts[track], medium.field)
            length = run_ckf(tip, -1.0, ckf, path)
            length = _best_part(path[: min(length, _MAX_POINTS)], to_perigee)
            reverse(path[:length], work.nodes)
            for i in range(length):
                steps[n], tracks[n] = path[i], track
                steps[n].hit = low + pool[path[i].hit].hit
                steps[n].arc += start_arc
                n += 1
    return tracks[:n], steps[:n]


@inline
def _face_inward(tip: Record, start: Record, field: float) -> tuple[float, float]:
    """Turn a tip round. Gives its arc along the track's path, and its way to the perigee."""
    helix = turned_round(helix_of(tip.helix))
    keep_helix(tip.helix, helix)
    slide = arc_to_point(helix_of(start.helix), helix.x, helix.y, field)
    return start.arc + slide, arc_to_point(helix, 0.0, 0.0, field)


@inline
def _best_part(path: Array, to_perigee: float) -> int:
    """How many steps to keep. Points beyond the perigee are those of the track opposite."""
    length, score, best = 0, 0.0, 0.0
    for i in range(len(path)):
        score += path[i].gain
        if path[i].arc < to_perigee and score > best:
            length, best = i + 1, score
    return length
