"""An event's time without its tracks: when do triplets of drift circles touch a straight line?

Where a track passes between staggered wires, a wrong time makes the circles on both sides too
large or too small, so no line touches all three.
"""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import CDC
from hitweave.finding.amplitudes import standard_amplitudes
from hitweave.fitting.measurements import measurements_of, position_at
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.drift import drift_distance
from hitweave.physics.units import LIGHT_SPEED

_SHIFTS = np.arange(-720.0, 721.0, 6.0)  # ns after `t0`
_ADC = (15, 300)  # most of the background lies outside
_NEIGHBOUR = 1.5  # cells between two wires of a triplet
_SIGMA = 0.4  # mm, of a triplet's residual; the unknown flight and z are part of it
_EARLIEST, _LONGEST = -8.0, 0.7  # of a hit on a track: its time in ns, and its radius in cells
_WINDOW = 700.0  # ns over which background is spread
_ON_TRACK = 0.3  # the share of triplets that one particle made
_LEAST_SCORE, _MOST_PEAKS = 10.0, 3
_LEAD, _OF_BEST = 1.4, 0.5  # a peak's least score, over the present time's and over the best


def likely_shifts(event: Events, detector: Detector, present: float) -> list[float]:
    """For one event in measured order: times after `t0` that beat the `present` one, best first."""
    scores = _scores(event, detector)
    inner = scores[1:-1]
    peaks = 1 + np.flatnonzero((inner > scores[:-2]) & (inner >= scores[2:]))
    to_beat = _LEAD * np.interp(present, _SHIFTS, scores)
    peaks = peaks[scores[peaks] > max(_LEAST_SCORE, to_beat, _OF_BEST * scores.max())]
    return _SHIFTS[peaks[np.argsort(-scores[peaks], kind="stable")[:_MOST_PEAKS]]].tolist()


def _scores(event: Events, detector: Detector) -> Array:
    """The log-likelihood ratio of each of `_SHIFTS`."""
    hits = standard_amplitudes(event).hits
    used = (hits["subdetector"] == CDC) & (hits["adc"] >= _ADC[0]) & (hits["adc"] <= _ADC[1])
    wires, layers = measurements_of(event, detector)[used], detector.wire_layers
    # As for a fast track at right angles to the beam.
    delay = layers["radius"] / LIGHT_SPEED - layers["z_backward"] / detector.readout.wire_speed
    wires["time"] -= delay[hits["layer"][used]]
    starts = np.searchsorted(hits["layer"][used], np.arange(-1, len(layers) + 2))
    return _scan(wires, starts, detector.calibration.drift_table(), _SHIFTS)


@kernel
def _scan(wires: Array, starts: Array, drift: Array, shifts: Array) -> Array:
    """`starts` has the first row of each layer, with an empty layer on either side."""
    scores, ratios = np.zeros(len(shifts)), np.zeros(len(shifts))
    for layer in range(1, len(starts) - 2):
        for middle in wires[starts[layer] : starts[layer + 1]]:
            ratios[:], n = 0.0, 0
            for inner in wires[starts[layer - 1] : starts[layer]]:
                if not _are_neighbours(inner, middle):
                    continue
                for outer in wires[starts[layer + 1] : starts[layer + 2]]:
                    if _are_neighbours(outer, middle):
                        _add_ratios(inner, middle, outer, drift, shifts, ratios)
                        n += 1
            # A wire counts once, so that a blob of background does not outweigh a track.
            for k in range(len(shifts) if n else 0):
                if ratios[k] > 0:
                    scores[k] += math.log1p(_ON_TRACK / (1 - _ON_TRACK) * ratios[k] / n)
    return scores


@inline
def _from_to(a: Record, b: Record) -> tuple[float, float]:
    (xa, ya), (xb, yb) = position_at(a, 0.0), position_at(b, 0.0)
    return xb - xa, yb - ya


@inline
def _are_neighbours(a: Record, b: Record) -> bool:
    x, y = _from_to(a, b)
    return a.superlayer == b.superlayer and x * x + y * y < (_NEIGHBOUR * b.cell) ** 2


@inline
def _circle(hit: Record, shift: float, drift: Array) -> tuple[float, float]:
    """The radius, and its derivative by time."""
    radius, _, speed = drift_distance(drift, hit.relation, hit.time - shift)
    return max(radius, 0.0), speed if radius < _LONGEST * hit.cell else 0.0


@inline
def _add_ratios(
    inner: Record, middle: Record, outer: Record, drift: Array, shifts: Array, ratios: Array
) -> None:
    """How much likelier a track makes the three times than background does."""
    (x, y), (to_x, to_y) = _from_to(inner, outer), _from_to(inner, middle)
    length = math.hypot(x, y)
    along, across = (to_x * x + to_y * y) / length**2, (to_y * x - to_x * y) / length
    # The outer two radii are uniform over their cells, and they predict the middle one.
    norm = _WINDOW**3 / (middle.cell**2 * math.sqrt(2 * math.pi) * _SIGMA)
    latest = min(inner.time, middle.time, outer.time) - _EARLIEST
    for k in range(np.searchsorted(shifts, latest) - 1, -1, -1):
        r1, v1 = _circle(inner, shifts[k], drift)
        r2, v2 = _circle(middle, shifts[k], drift)
        r3, v3 = _circle(outer, shifts[k], drift)
        if v1 * v2 * v3 == 0:
            break
        for first in (-r1, r1):
            for last in (-r3, r3):
                cosine = math.sqrt(max(1 - ((last - first) / length) ** 2, 0.0))
                pull = (abs(first + along * (last - first) - across * cosine) - r2) / _SIGMA
                if abs(pull) < 4:
                    ratios[k] += norm * v1 * v2 * v3 * math.exp(-0.5 * pull * pull)
