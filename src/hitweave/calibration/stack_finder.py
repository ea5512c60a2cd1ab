"""Find tracks in a stack of planes that are not aligned yet, with no trained model.

Learned windows are too narrow for planes that are out of place. This finds fewer tracks, and
slowly, but with errors as large as asked. It treats tracks as near to one axis.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from hitweave.calibration.linear_fit import centre_and_width, dot
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL
from hitweave.events.collection import Array
from hitweave.physics.angles import unit
from hitweave.physics.matrices import matvec
from hitweave.physics.units import BENDING

_APART = 1e7  # between events, in a tree of hits
_SEEDS, _TRIED, _KEPT = 1600, 16, 10  # hits to start from; hits for each branch; branches a seed
_LEAST_SCORE = 2.0  # of a track
_SOFTEST = 3.0  # GeV: the spread of 1/p that is expected in a field
_REACHES, _BINS = (4.0, 16.0), 400  # mm, of the correlation between two planes
_COARSE = 0.5  # mm: a plane with a worse resolution, as along strips, shows no peak
_TURNS = (0.0, 0.03, -0.03, 0.06, -0.06, 0.09, -0.09)  # radians, from which its peak is sought
_SURE, _SHARP = 7.0, 25.0  # standard deviations of a peak that counts, and one that ends the search


class LayerHits(NamedTuple):
    event: Array
    layer: Array
    xyz: Array


class Beam(NamedTuple):
    """What is known of a track before any hit: position, slope and curvature in each view."""

    mean: Array
    covariance: Array
    at: float  # along the beam
    pointing: bool  # whether it fans out from the source


@dataclass(frozen=True)
class Stack:
    """Planes in the order of flight, in a frame from the source: bending, other, along the beam."""

    detector: Detector
    frame: Array
    order: Array

    @classmethod
    def of(cls, detector: Detector) -> Self | None:
        """None unless all layers are flat, lie on one side of the source, and bend no spirals."""
        layers = detector.layers
        centres = layers["centre"] - detector.description.source.centre
        axis = np.linalg.eigh(layers["normal"].T @ layers["normal"])[1][:, -1]
        nearest = np.eye(3)[np.abs(axis).argmax()]
        axis = nearest if abs(axis @ nearest) > 0.7 else axis
        axis = axis * (np.sign((centres @ axis).sum()) or 1)
        across = detector.field if detector.field.any() else layers["v"][0]
        curved = (layers["kind"] == BARREL).any() or abs(unit(across) @ axis) > 0.7
        if curved or (abs(layers["normal"] @ axis) < 0.3).any() or np.ptp(centres @ axis) == 0:
            return None
        if (centres @ axis).min() < 0 and any(detector.description.source.spread):
            return None
        bend = unit(np.cross(across, axis))
        return cls(
            detector, np.array([bend, np.cross(axis, bend), axis]), np.argsort(centres @ axis)
        )

    def local(self, xyz: Array) -> Array:
        return (xyz - self.detector.description.source.centre) @ self.frame.T

    def beam(self, points: LayerHits) -> Beam:
        """From the first and last planes' hits, and from the source if they fan out from it."""
        planes = [k for k in self.order if (points.layer == k).sum() > 2]
        first, last = (self.local(points.xyz[points.layer == planes[k]]) for k in (0, -1))
        (start, width), (end, far_width) = centre_and_width(first), centre_and_width(last)
        width, far_width = width[:2], far_width[:2]
        spread = np.sqrt(self.frame[:2] ** 2 @ np.square(self.detector.description.source.spread))
        mean, sigma = np.zeros((2, 3)), np.zeros((2, 3))
        sigma[0, 2] = BENDING * np.linalg.norm(self.detector.field) / _SOFTEST
        fans_out = far_width > width * (1 + 0.5 * (end[2] - start[2]) / max(start[2], 1e-3))
        if pointing := bool((fans_out & (spread < 0.5 * width)).all()):
            mean[:, 1], sigma[:, 1] = start[:2] / start[2], 2 * width / start[2]
            sigma[:, 0], at = spread + 0.5, 0.0
        else:
            length = end[2] - start[2]
            mean[:, 0], mean[:, 1] = start[:2], (end - start)[:2] / length
            sigma[:, 0], sigma[:, 1], at = 2 * width, far_width / length, start[2]
        return Beam(mean, sigma[:, :, None] ** 2 * np.eye(3), at, pointing)

    def jacobian(self, start: Array, stop: Array) -> Array:
        """The matrices from one distance along the beam to another."""
        profile, length = self.detector.description.field_profile, stop - start
        turn, offset = length, length**2 / 2
        if profile.z:
            fraction = (np.arange(8) + 0.5) / 8
            along = start[..., None] + length[..., None] * fraction
            z = self.detector.description.source.centre[2] + self.frame[2, 2] * along
            scale = np.interp(z, profile.z, profile.scale)
            turn, offset = length * scale.mean(axis=-1), length**2 * (scale @ (1 - fraction)) / 8
        matrix = np.tile(np.eye(3), (*length.shape, 1, 1, 1))
        matrix[..., 0, 0, 1], matrix[..., 0, 0, 2], matrix[..., 0, 1, 2] = length, offset, turn
        return matrix


def correlate(stack: Stack, points: LayerHits) -> Array:
    """Rough moves that line each plane's hits up with those of the plane before.

    Within an event, the differences of all pairs of hits peak at the planes' relative shift. A
    plane with no clear peak, as in a field or a widening beam, moves with the one before.
    Planes of strips, and those with no hits, are passed over.
    """
    layers, beam = stack.detector.layers, stack.beam(points)
    local, moves = stack.local(points.xyz), np.zeros((len(layers), 3))
    total = np.zeros(3)  # a shift across the beam, and a turn about it
    before = stack.order[0]
    fine = np.maximum(layers["sigma_u"], layers["sigma_v"]) < _COARSE
    for after in stack.order[1:]:
        a, b = (
            np.flatnonzero(points.layer == before)[:_SEEDS],
            np.flatnonzero(points.layer == after),
        )
        if len(a) and len(b) and fine[before] and fine[after]:
            # Both go to the later plane, along lines from the source or along the beam.
            if beam.pointing:
                flat = local[:, :2] * local[b, 2].mean() / local[:, 2:]
            else:
                flat = local[:, :2] - beam.mean[:, 1] * (local[:, 2:] - local[b, 2].mean())
            keys = np.c_[flat, points.event * _APART]
            total = total + _relative_move(keys[a], keys[b])
        layer = layers[after]
        centre = stack.local(layer["centre"])[:2] @ (1, 1j)
        shift = complex(*total[:2]) + 1j * total[2] * centre
        axes = stack.frame[:2] @ np.column_stack([layer["u"], layer["v"]])
        moves[after, :2] = np.linalg.solve(axes, (shift.real, shift.imag))
        moves[after, 2] = total[2] * np.sign(np.linalg.det(axes))
        before = after if len(b) and fine[after] else before
    return moves


def _relative_move(before: Array, after: Array) -> Array:
    """From two planes' rows of position and event. Zero if there is no clear peak."""
    distance, near = KDTree(after).query(before, 200, distance_upper_bound=2 * _REACHES[-1])
    seed, _ = np.nonzero(np.isfinite(distance))
    place = after[near[np.isfinite(distance)], :2] @ (1, 1j)
    difference = before[seed, :2] @ (1, 1j) - place
    peaks = []
    for turn in _TURNS:
        peaks += [_peak(difference, place, reach, turn) for reach in _REACHES]
        if max(height for height, _ in peaks) > _SHARP:
            break
    return max(peaks, key=lambda peak: peak[0])[1]


def _peak(difference: Array, place: Array, reach: float, turn: float) -> tuple[float, Array]:
    """The peak's height, and the shift and turn with which most of these complex pairs agree."""
    edges, step = np.linspace(-reach, reach, _BINS + 1, retstep=True)
    middle = place.mean() if len(place) else 0j
    lever, shift = 1j * (place - middle), 0j
    for _ in range(3):
        residual = difference - turn * lever
        counts = np.histogram2d(residual.real, residual.imag, (edges, edges))[0]
        peaks = []
        for group in (1, 2, 4, 8, 16):
            coarse = counts.reshape(len(counts) // group, group, -1, group).sum(axis=(1, 3))
            narrow, wide = (gaussian_filter(coarse, s) * 9 * np.pi for s in (1.5, 4.0))
            height = (narrow - wide) / np.sqrt(wide + 4)
            i, j = np.unravel_index(height.argmax(), height.shape)
            where = complex(edges[i * group], edges[j * group]) + (1 + 1j) * group * step / 2
            peaks.append((height.max(), 1.5 * group * step, where))
        best, width, shift = max(peaks, key=lambda peak: peak[0])
        if best < _SURE:
            return 0.0, np.zeros(3)
        near = abs(residual - shift) < 6 * width + 0.1
        for _ in range(30):
            residual = difference[near] - shift - turn * lever[near]
            weight = np.exp(-0.5 * abs(residual / (1.3 * width)) ** 2) + 1e-12
            shift += np.average(residual, weights=weight)
            turn += (
                weight @ (residual * lever[near].conj()).real / (weight @ abs(lever[near]) ** 2 + 1)
            )
    shift -= 1j * turn * middle
    return best, np.array([shift.real, shift.imag, turn])


class _Branches(NamedTuple):
    seed: Array
    score: Array  # the logarithm of the odds against chance hits
    rows: Array  # a hit for each plane so far, or -1
    state: Array
    covariance: Array
    at: Array

    def take(self, keep: Array) -> "_Branches":
        return _Branches(*(column[keep] for column in self))


def find_tracks(stack: Stack, points: LayerHits, variances: Array) -> tuple[Array, Array]:
    """Tracks that share no hit: the track and the row of each hit on one, in order of flight.

    `variances` has each layer's along u and v, and its material.
    """
    local, (mean, covariance, at, _) = stack.local(points.xyz), stack.beam(points)
    rank = np.argsort(stack.order)[points.layer]
    seeds = _seeds(stack, points)
    n = len(seeds)
    branches = _Branches(
        seeds,
        np.zeros(n),
        np.zeros((n, 0), int),
        np.tile(mean, (n, 1, 1)),
        np.tile(covariance, (n, 1, 1, 1)),
        np.full(n, at),
    )
    for k, plane in enumerate(stack.order):
        tried, penalty = _candidates(stack, branches, points, local, plane)
        own = rank[branches.seed]
        tried[own >= k] = -1
        tried[own == k, 0] = branches.seed[own == k]
        parent, slot = np.nonzero(tried >= 0)
        rows = tried[parent, slot]
        grown, gain = _update(stack, branches.take(parent), local[rows], plane, variances[plane])
        density = _density(local[points.layer == plane], points.event.max() + 1, local[rows])
        gain = np.where(own[parent] == k, 0.0, gain - np.log(density))
        grown = grown._replace(score=grown.score + gain, rows=np.c_[grown.rows, rows])
        passed = branches._replace(
            score=branches.score + penalty, rows=np.c_[branches.rows, np.full(len(own), -1)]
        )
        both = zip(grown.take(gain > -8), passed.take(own != k), strict=True)
        branches = _Branches(*map(np.concatenate, both))
        branches = branches.take(_best(branches.seed, branches.score, _KEPT))
    enough = (branches.rows >= 0).sum(axis=1) >= 3 + stack.detector.field.any()
    branches = branches.take(enough & (branches.score > _LEAST_SCORE))
    rows = branches.rows[np.argsort(-branches.score, kind="stable")]
    best = np.full(len(local) + 1, len(rows))
    np.minimum.at(best, rows, np.arange(len(rows))[:, None])
    rows = rows[((best[rows] == np.arange(len(rows))[:, None]) | (rows < 0)).all(axis=1)]
    return np.nonzero(rows >= 0)[0], rows[rows >= 0]


def _seeds(stack: Stack, points: LayerHits) -> Array:
    """Hits of the first two planes that have many, as each may see only some of the tracks."""
    counts = np.bincount(points.layer, minlength=len(stack.order))[stack.order]
    first = stack.order[counts > 0.1 * np.median(counts)][:2]
    return np.flatnonzero(np.isin(points.layer, first))[:_SEEDS]


def _best(seed: Array, score: Array, most: int) -> Array:
    order = np.lexsort((-score, seed))
    first = np.searchsorted(seed[order], seed[order])
    return order[(np.arange(len(seed)) - first < most) & (score[order] > score[order][first] - 10)]


def _density(hits: Array, n_events: int, places: Array, neighbours: int = 30) -> Array:
    """Hits per mm2 and event."""
    if not len(places):
        return np.zeros(0)
    neighbours = min(neighbours, len(hits))
    tree = KDTree(hits[:, :2])
    places, index = np.unique(places[:, :2] @ (1, 1j), return_inverse=True)
    reach = tree.query(np.c_[places.real, places.imag], [neighbours])[0][:, 0] + 1e-3
    return (neighbours / (np.pi * reach**2 * n_events))[index]


def _candidates(
    stack: Stack, branches: _Branches, points: LayerHits, local: Array, plane: int
) -> tuple[Array, Array]:
    """The hits nearest to where each branch crosses a plane, and its score if it takes none."""
    layer, hits = stack.detector.layers[plane], np.flatnonzero(points.layer == plane)
    centre, normal = stack.local(layer["centre"]), stack.frame @ layer["normal"]
    at = np.full(len(branches.at), centre[2])
    for _ in range(2):
        matrix = stack.jacobian(branches.at, at)
        place = matvec(matrix, branches.state)[:, :, 0]
        at = centre[2] - (place - centre[:2]) @ normal[:2] / normal[2]
    variance = dot(matrix[:, :, 0], matvec(branches.covariance, matrix[:, :, 0]))
    scale = 1 / np.sqrt(np.median(variance, axis=0) + 1e-4)
    tree = KDTree(np.c_[local[hits, :2] * scale, points.event[hits] * _APART])
    sought = np.c_[place * scale, points.event[branches.seed] * _APART]
    slack = 1.0 + 3 * max(layer["sigma_u"], layer["sigma_v"]) + layer["half_depth"]
    near = tree.query(sought, _TRIED, distance_upper_bound=6 + slack * scale.max())[1]
    within = (np.c_[place, at] - centre) @ stack.frame @ np.column_stack([layer["u"], layer["v"]])
    inside = (abs(within) < (layer["s_high"], layer["t_high"])).all(axis=1)
    return np.r_[hits, -1][near], inside * np.log(max(1 - layer["efficiency"], 0.02))


def _update(
    stack: Stack, branches: _Branches, hits: Array, plane: int, variances: Array
) -> tuple[_Branches, Array]:
    """Kalman's step to each hit and through its plane, and the logarithm of the hit's density."""
    layer, matrix = stack.detector.layers[plane], stack.jacobian(branches.at, hits[:, 2])
    state = matvec(matrix, branches.state)
    covariance = matrix @ branches.covariance @ matrix.swapaxes(-1, -2)
    error = (stack.frame[:2] @ np.column_stack([layer["u"], layer["v"]])) ** 2 @ variances[:2]
    difference, total = hits[:, :2] - state[:, :, 0], covariance[:, :, 0, 0] + error
    gain = covariance[:, :, 0] / total[..., None]
    state += gain * difference[..., None]
    covariance -= gain[..., None] * covariance[:, :, None, 0]
    per_gev = BENDING * np.linalg.norm(stack.detector.field)
    inverse_p2 = (state[:, 0, 2] ** 2 + covariance[:, 0, 2, 2]) / per_gev**2 if per_gev else 1.0
    covariance[:, :, 1, 1] += np.reshape(0.0136**2 * variances[2] * inverse_p2, (-1, 1))
    log_density = -0.5 * (difference**2 / total + np.log(2 * np.pi * total)).sum(axis=1)
    return branches._replace(state=state, covariance=covariance, at=hits[:, 2]), log_density
