"""The labelled hits of a sample of particles, in order of flight."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hitweave.calibration.linear_fit import PaddedTracks, dot
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.formats.rows import find_rows
from hitweave.physics.angles import unit
from hitweave.physics.matrices import matvec

FEWEST_TRACKS, _MOST_KNOWN = 30, 1200
TRUTH_COLUMNS = ("px", "py", "pz", "charge")
_MOST_HITS, _MOST_LOOSE, _LONGEST = 60_000, 20_000, 200


@dataclass(frozen=True)
class TrueTracks:
    """Rows are sorted by track, which counts from 0, and along it."""

    track: Array
    points: Array
    truth: Array  # each track's px, py, pz and charge; NaN where the data have none

    @property
    def ends(self) -> tuple[Array, Array]:
        """Each track's first and last row."""
        first = np.flatnonzero(np.diff(self.track, prepend=-1))
        return first, np.r_[first[1:], len(self.track)] - 1

    @property
    def neighbours(self) -> tuple[Array, Array]:
        """The rows before and after each on its track; its own at an end."""
        rows, (first, last) = np.arange(len(self.track)), self.ends
        return np.maximum(rows - 1, first[self.track]), np.minimum(rows + 1, last[self.track])

    def padded(self, layer: Array) -> PaddedTracks:
        """With one hit for each crossing of a layer."""
        keep = self._crossings(layer)
        return PaddedTracks.of(self.track[keep], self.points[keep], layer[keep])

    def padded_truth(self, layer: Array) -> Array:
        """The size of the momentum and the charge of each `padded` track, or NaN."""
        long = np.bincount(self.track, self._crossings(layer)) >= 3
        truth = np.c_[np.linalg.norm(self.truth[:, :3], axis=1), self.truth[:, 3]][long]
        return np.where(truth == 0, np.nan, truth)

    def with_momentum(self, layer: Array) -> tuple[PaddedTracks, Array]:
        """Some of those that have a true momentum, with its size and their charge."""
        truth = self.padded_truth(layer)
        rows = np.flatnonzero(truth[:, 0] > 0)[:_MOST_KNOWN]
        return self.padded(layer).take(rows), truth[rows]

    def _crossings(self, layer: Array) -> Array:
        again = (np.diff(layer, prepend=-1) == 0) & (np.diff(self.track, prepend=-1) == 0)
        return (layer >= 0) & ~again

    def turned(self, backward: Array) -> Self:
        """Reverse some tracks."""
        rows, (first, last) = np.arange(len(self.track)), self.ends
        rows = np.where(backward[self.track], (first + last)[self.track] - rows, rows)
        return replace(self, points=self.points[rows])


def true_tracks_of(events: Events) -> tuple[TrueTracks, Array]:
    """The particles with three hits or more, and the positions of other hits."""
    hits = events.hits
    if "particle_id" not in hits or not (hits["particle_id"] > 0).any():
        raise InputError("The hits have no labels: a particle_id above 0 must mark each track.")
    points = np.column_stack([hits[name] for name in "xyz"])
    # Positions alone set the order, so the sample owes nothing to ids or to the order of rows.
    rows = np.lexsort(points.T)
    rows = rows[np.isfinite(points[rows]).all(axis=1)]
    points, particle = points[rows], hits["particle_id"][rows]
    label = np.unique(particle, return_inverse=True)[1] * len(events) + hits.group[rows]
    _, first, track, count = np.unique(label, True, True, True)
    usable = np.flatnonzero((particle[first] > 0) & (count >= 3) & (count <= _LONGEST))
    if len(usable) < FEWEST_TRACKS:
        raise InputError(
            f"There are too few tracks to work out the detector: {len(usable)} particles have"
            f" 3 to {_LONGEST} hits, and it takes {FEWEST_TRACKS}."
        )
    rng = np.random.default_rng(0)
    loose = rng.permutation(points[~np.isin(track, usable)])[:_MOST_LOOSE]
    usable = rng.permutation(usable[np.argsort(first[usable])])
    usable = usable[np.cumsum(count[usable]) <= _MOST_HITS]
    number = np.full(len(count), -1)
    number[usable] = np.arange(len(usable))
    track = number[track]
    truth = _truth(events, rows[first[usable]])
    return _as_flown(_outward(_in_line(track[track >= 0], points[track >= 0], truth))), loose


def _truth(events: Events, rows: Array) -> Array:
    """The momentum and charge of the particles of these hits."""
    hits, particles = events.hits, events.particles
    truth = np.full((len(rows), len(TRUTH_COLUMNS)), np.nan)
    if particles is not None:
        own = find_rows(
            hits.group[rows], hits["particle_id"][rows], particles.group, particles["particle_id"]
        )
        for k, name in enumerate(TRUTH_COLUMNS):
            truth[:, k] = pick(particles[name], own, np.nan) if name in particles else np.nan
    return truth


def _as_flown(true_tracks: TrueTracks) -> TrueTracks:
    """Reverse all tracks if true momenta show that most of them fly the other way."""
    start, end = (true_tracks.points[rows] for rows in true_tracks.ends)
    along = dot(end - start, true_tracks.truth[:, :3])
    return true_tracks.turned(np.full(len(start), (along < 0).sum() > (along > 0).sum()))


def main_axis(directions: Array) -> Array:
    """The line that the directions lie nearest to, with its largest component positive."""
    axis = np.linalg.eigh(directions.T @ directions)[1][:, -1]
    return axis * np.sign(axis[np.abs(axis).argmax()])


def _in_line(track: Array, points: Array, truth: Array) -> TrueTracks:
    """Sort each track's hits along its longest extent."""
    count = np.bincount(track)
    mean, moments = np.zeros((len(count), 3)), np.zeros((len(count), 3, 3))
    np.add.at(mean, track, points / count[track, None])
    centred = points - mean[track]
    np.add.at(moments, track, centred[:, :, None] * centred[:, None])
    order = np.lexsort((dot(centred, np.linalg.eigh(moments)[1][track, :, -1]), track))
    return TrueTracks(track[order], points[order], truth)


def _outward(true_tracks: TrueTracks) -> TrueTracks:
    """Tracks leave a point in their midst, or else all fly the way in which the beam widens."""
    start, end = (true_tracks.points[rows] for rows in true_tracks.ends)
    direction, length = unit(end - start), np.linalg.norm(end - start, axis=1).clip(1e-9)
    axis = main_axis(direction)
    place = dot(meeting_point(start, direction) - start, direction) / length
    backward = place > 0.5
    forward = (direction @ axis > 0) != backward
    if np.mean(abs(place - 0.5) > 0.4) > 0.7 and 0.05 < forward.mean() < 0.95:
        return true_tracks.turned(backward)
    if np.median(abs(direction @ axis)) < 0.9:  # no beam: a wedge of a collider's detector
        return true_tracks.turned(backward)
    backward = direction @ axis < 0
    true_tracks = true_tracks.turned(backward)
    sideways = [np.cross(true_tracks.points[rows], axis) for rows in true_tracks.ends]
    before, after = (np.median(np.linalg.norm(p - np.median(p, 0), axis=1)) for p in sideways)
    return true_tracks.turned(np.full(len(start), before > 1.2 * after))


def meeting_point(points: Array, directions: Array) -> Array:
    """The point with the least sum of distances from the lines."""
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    centre, weight = np.median(points, axis=0), np.ones(len(points))
    for _ in range(10):
        residual = matvec(across, points - centre)
        centre = centre + np.linalg.lstsq(np.tensordot(weight, across, 1), weight @ residual)[0]
        distance = np.linalg.norm(matvec(across, points - centre), axis=1)
        weight = 1 / (distance + np.median(distance) + 1e-9)
    return centre
