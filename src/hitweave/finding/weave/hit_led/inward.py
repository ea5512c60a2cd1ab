"""Extend fitted tracks inward onto sensors, with the follower as a combinatorial Kalman filter."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import FITTED
from hitweave.finding.finder import Found
from hitweave.finding.weave.hit_led.branches import BRANCH, make_scratch
from hitweave.finding.weave.hit_led.ckf import MOST_STEPS, follow
from hitweave.finding.weave.hit_led.passes import MIRROR
from hitweave.finding.weave.hit_led.road import make_pool
from hitweave.finding.weave.hit_led.settings import Rules
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import STEP, helix_of, keep_helix, reverse
from hitweave.kernel import Record, inline, kernel
from hitweave.physics.helix import arc_to_point, turned_round

_RULES = Rules()
_MOST_POINTS = 12  # that one track may gain
_CAUTION = 2.0  # times a fit's covariance, which knows nothing of tails


class Extensions(NamedTuple):
    """Steps to put before the paths of tracks, by track and in order of flight."""

    track: Array
    steps: Array


def follower_medium(medium: Medium) -> Medium:
    """A follower must allow for a wrong mass."""
    return medium._replace(scattering=2.0, loss_doubt=0.7)


def rarity(hits: Collection, offered: Array, detector: Detector) -> Array:
    """Beliefs that weigh each offered point against the density of such points on its sensor."""
    rows = np.flatnonzero(offered)
    sensor = detector.sensor_index(hits)[rows]
    key = hits.group[rows] * len(detector.sensors) + sensor
    _, place, count = np.unique(key, return_inverse=True, return_counts=True)
    area = (detector.sensors["width"] * detector.sensors["length"])[sensor]
    belief = np.full(len(hits), -np.inf)
    belief[rows] = np.log(_RULES.point_density * area / count[place])
    return belief


def extend_inward(
    found: Found,
    fits: Array,
    hits: Collection,
    measurements: Array,
    belief: Array,
    medium: Medium,
    enough: float,
) -> Extensions:
    """Walk from each fitted track's start to its perigee, over the points that have any belief.

    A contested point goes to the better walk. A track gains nothing unless they score `enough`.
    """
    tips = np.zeros(len(fits), BRANCH)
    tips["helix"] = fits["first"]
    tips["covariance"] = _CAUTION * fits["covariance"] * np.outer(MIRROR, MIRROR)
    starts = found.steps[found.step_offsets[:-1]]
    track, steps = _walk(
        tips, fits["status"] == FITTED, starts, found.offsets, measurements, hits.offsets, belief,
        follower_medium(medium), _RULES,
    )  # fmt: skip
    best_first = np.argsort(-np.bincount(track, steps["gain"])[track], kind="stable")
    won = np.sort(best_first[np.unique(steps["hit"][best_first], return_index=True)[1]])
    track, steps = track[won], steps[won]
    kept = np.bincount(track, steps["gain"])[track] >= enough
    return Extensions(track[kept], steps[kept])


@kernel
def _walk(
    tips: Array,
    fitted: Array,
    starts: Array,
    track_offsets: Array,
    hits: Array,
    offsets: Array,
    belief: Array,
    medium: Medium,
    rules: Rules,
) -> tuple[Array, Array]:
    scratch, path, n = make_scratch(), np.empty(MOST_STEPS, STEP), 0
    steps = np.empty(_MOST_POINTS * len(tips), STEP)
    tracks = np.empty(len(steps), np.int64)
    for event in range(len(offsets) - 1):
        low, high = offsets[event], offsets[event + 1]
        own = hits[low:high]
        pool = make_pool(own, belief[low:high])
        for track in range(track_offsets[event], track_offsets[event + 1]):
            if len(pool) == 0 or not fitted[track]:
                continue
            tip = tips[track : track + 1]
            start_arc, to_perigee = _face_inward(tip[0], starts[track], medium.field)
            length = follow(tip, -1.0, pool, own, medium, rules, scratch, path)
            length = _best_part(path[: min(length, _MOST_POINTS)], to_perigee)
            reverse(path[:length], scratch.steps)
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
