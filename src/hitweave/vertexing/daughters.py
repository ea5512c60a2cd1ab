"""Tracks as particles of given masses, and their common vertex."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.fitting.extrapolate import TrackStates, track_states
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import to_detector
from hitweave.vertexing.crossings import meeting_points
from hitweave.vertexing.fit import VertexFits, fit_vertices, with_mass


def states_with_masses(
    tracks: Collection, rows: Array, masses: Array, detector: Detector
) -> TrackStates:
    """The states of these rows, each from its fit with that mass if it has one."""
    chosen = Collection(np.array([0, len(rows)]), {k: v[rows] for k, v in tracks.columns.items()})
    states = track_states(chosen, detector)
    return states._replace(mass=np.where(np.isnan(states.mass + masses), states.mass, masses))


def fit_daughters(
    tracks: Collection, daughters: Collection, detector: Detector, mass: float | None
) -> VertexFits:
    """A vertex for each group of `daughters`, which have a row of `track` and a `mass` or NaN.

    With `mass`, the constrained fit starts from the free one. Under two tracks make no vertex.
    """
    fits, enough = VertexFits.failed(len(daughters.counts), len(daughters)), daughters.counts > 1
    rows = np.flatnonzero(enough[daughters.group])
    own = Collection(offsets_of(daughters.counts[enough]), {})
    states = states_with_masses(tracks, daughters["track"][rows], daughters["mass"][rows], detector)
    following = own.offsets[own.group] + (own.place + 1) % own.counts[own.group]
    points = meeting_points(states.helix, states.helix[following], medium_of(detector, 0.0).field)
    middle = own.offsets[:-1] + own.counts // 2
    starts = np.column_stack([v[np.lexsort((v, own.group))[middle]] for v in points.T[:3]])
    found = fit_vertices(states, own.offsets, starts, detector)
    if mass is not None:
        starts = to_detector(found.values[:, :3], field_frame(detector).T).T
        found = fit_vertices(states, own.offsets, starts, detector, with_mass(mass))
    fits.fill(np.flatnonzero(enough), rows, found)
    return fits


def unlikeness(tracks: Collection, rows: Array, masses: Array) -> Array:
    return np.zeros(rows.shape)
