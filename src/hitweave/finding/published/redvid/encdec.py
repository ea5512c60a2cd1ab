"""encdec: a decoder gives each track's next point, or its end, and the point snaps to a hit.

A point is its distance from the origin, its polar angle and its azimuth. All of an event's tracks
grow as one batch, from layer to layer outward. A hit that no track takes is the seed of a new one.
The published networks get a point as x, y and z, and predict the next one's.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL
from hitweave.events.collection import Array, Collection
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.assignment import best_pairs
from hitweave.finding.published.redvid.base import LearnedFinder, Thresholds
from hitweave.finding.published.redvid.parameters import (
    HIT_FEATURES,
    cylindrical,
    extent,
    hit_features,
)
from hitweave.models.card import Features
from hitweave.physics.angles import wrapped

POINT_FEATURES = (
    *("distance", "sin_polar", "cos_polar", "cos_theta", "sin_theta"),
    *("step", "polar_step", "turn", "mean_turn"),
)
# The logarithm of the step in distance, the change of polar angle, the azimuth gained in a unit of
# distance, the errors of the two angles, and the logit of the stop token.
PREDICTED = ("log_step", "polar_step", "turn", "polar_error", "theta_error", "stop")
RAW_FEATURES = ("x", "y", "z")  # the published decoder predicts these, and the stop token
LEAST_STEP = 0.01
_RAW_ERROR = 0.1  # the distance from a published decoder's point that costs 1
_FEWEST_HITS = 3
_USUAL_ERRORS = 1e-4  # the product of two, for which a perfect match costs nothing


class Encoded(NamedTuple):
    memory: Array
    points: Array
    stage: Array  # when each hit's layer has its turn; -1 on no layer


def points_of(hits: Collection, detector: Detector, raw: bool = False) -> Array:
    """Distances are in tenths of the detector's size. A `raw` point is not moved onto its layer."""
    r, theta, z = cylindrical(hits, detector)
    if raw:
        r, z = np.hypot(hits["x"], hits["y"]), hits["z"]
    distance = 10 * np.hypot(r, z) / math.hypot(*extent(detector))
    return np.stack([distance, np.arctan2(r, z), theta], axis=1)


def cartesian(points: Array) -> Array:
    distance, polar, theta = np.moveaxis(points, -1, 0)
    r = distance * np.sin(polar)
    columns = r * np.cos(theta), r * np.sin(theta), distance * np.cos(polar)
    return np.stack(columns, axis=-1, dtype=np.float32)


def point_features(tracks: Array) -> Array:
    """`POINT_FEATURES` of points by (track, place). None depends on a later point."""
    distance, polar, theta = np.moveaxis(tracks, -1, 0)
    step = np.maximum(np.diff(distance, prepend=0.0), LEAST_STEP)
    turned = wrapped(np.diff(theta, prepend=0.0))
    columns = (
        *(distance / 3 - 1.5, 2 * np.sin(polar), np.cos(polar), np.cos(theta), np.sin(theta)),
        *(step, 30 * np.diff(polar, prepend=polar[:, :1]), turned / step),
        2 * turned.cumsum(axis=1) / np.maximum(distance, LEAST_STEP),
    )
    return np.stack(columns, axis=-1, dtype=np.float32).clip(-5, 5)


def encoder_features(hits: Collection, detector: Detector, raw: bool) -> Array:
    return cartesian(points_of(hits, detector, raw)) if raw else hit_features(hits, detector)


def decoder_inputs(tracks: Array, raw: bool = False) -> dict[str, Array]:
    features = cartesian(tracks) if raw else point_features(tracks)
    return {
        "points": features.reshape(-1, features.shape[-1]),
        "places": np.arange(tracks.shape[1], dtype=np.float32),
    }


class EncDec(LearnedFinder):
    @classmethod
    def features(cls, design: Design) -> dict[str, Features]:
        points, hits = (RAW_FEATURES,) * 2 if design.raw else (POINT_FEATURES, HIT_FEATURES)
        return {
            "decoder": Features(version=1, names={"points": points}),
            "encoder": Features(version=1, names={"hits": hits}),
        }

    def infer(self, hits: Collection, detector: Detector) -> Encoded:
        raw = self.design.raw
        (memory,) = self.model.run("encoder", hits=encoder_features(hits, detector, raw))
        stage = np.where(hits["layer"] >= 0, _stages(detector.layers)[hits["layer"]], -1)
        return Encoded(memory, points_of(hits, detector, raw), stage)

    def predict(self, event: Encoded, tracks: Array, lengths: Array) -> Array:
        """`PREDICTED` for tracks given as rows of hits, of which the first `lengths` count."""
        inputs = decoder_inputs(event.points[tracks[:, : lengths.max()]], self.design.raw)
        memory = event.memory.repeat(len(tracks), axis=0)
        return self.model.run("decoder", memory=memory, **inputs)[0][
            np.arange(len(tracks)), lengths - 1
        ]

    def aims(self, last: Array, predicted: Array) -> Array:
        """The predicted points in x, y and z, given each track's `last` one."""
        if self.design.raw:
            return predicted[:, :-1]
        step, polar_step, turn = np.exp(predicted[:, 0]), predicted[:, 1], predicted[:, 2]
        return cartesian(last + np.column_stack([step, polar_step, turn * step]))

    def label(self, inferred: Encoded, thresholds: Thresholds) -> Array:
        """A track is numbered by its seed."""
        points, n = inferred.points, len(inferred.points)
        stages = np.unique(inferred.stage[inferred.stage >= 0])
        tracks, lengths = np.zeros((n, len(stages)), np.int64), np.zeros(n, np.int64)
        raw = self.design.raw
        predicted = np.zeros((n, len(RAW_FEATURES) + 1 if raw else len(PREDICTED)))
        labels, cost = np.full(n, -1), raw_costs if raw else costs
        for stage in stages:
            hits = np.flatnonzero(inferred.stage == stage)
            live = np.flatnonzero((lengths > 0) & (predicted[:, -1] <= 0))
            last = points[tracks[live, lengths[live] - 1]]
            gain = thresholds["gate"] - cost(last, predicted[live], points[hits])
            taker, taken = best_pairs(gain)
            grown = hits.copy()
            grown[taken] = live[taker]
            labels[hits] = grown
            tracks[grown, lengths[grown]] = hits
            lengths[grown] += 1
            if stage < stages[-1]:
                predicted[grown] = self.predict(inferred, tracks[grown], lengths[grown])
        return np.where(lengths[labels] >= _FEWEST_HITS, labels, -1)


def costs(last: Array, predicted: Array, hits: Array) -> Array:
    """Minus the log likelihood of each hit as the next of each track.

    The turn goes on to the hit's own distance, so a track can pass a layer that lost its hit.
    """
    step, polar, theta = hits.T[:, None] - last.T[:, :, None]
    log_step, polar_step, turn, polar_error, theta_error, _ = predicted.T[:, :, None]
    chi2 = ((polar - polar_step) / polar_error) ** 2
    chi2 += (wrapped(theta - turn * step) / theta_error) ** 2
    misplaced = 2 * abs(np.log(np.maximum(step, LEAST_STEP)) - log_step)
    cost = chi2 / 2 + np.log(polar_error * theta_error / _USUAL_ERRORS) + misplaced
    return np.where(step > 0, cost, np.inf)


def raw_costs(last: Array, predicted: Array, hits: Array) -> Array:
    """With no predicted errors, only the distance to each hit counts."""
    return cdist(predicted[:, :-1], cartesian(hits)) / _RAW_ERROR


def _stages(layers: Array) -> Array:
    """By the distance of their nearest edge; barrels first, and the two sides together."""
    barrel = layers["kind"] == BARREL
    nearest = np.where(barrel, layers["radius"], np.hypot(layers["centre"][:, 2], layers["t_low"]))
    return 2 * np.searchsorted(np.sort(nearest), nearest) + ~barrel
