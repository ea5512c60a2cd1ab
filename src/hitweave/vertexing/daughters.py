"""Tracks as particles of given masses, and their common vertex."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.hypotheses import LIKELIHOODS, SPECIES, fit_named, further_fits, likeliest_fit
from hitweave.fitting.extrapolate import TrackStates, track_states
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import to_detector
from hitweave.physics.units import MASSES
from hitweave.vertexing.crossings import meeting_points
from hitweave.vertexing.fit import VertexFits, fit_vertices, with_mass


def states_with_masses(
    tracks: Collection, rows: Array, masses: Array, detector: Detector
) -> TrackStates:
    """The state of each row, from its fit with the nearest mass, or for NaN its likeliest."""
    columns = {name: values[rows] for name, values in tracks.columns.items()}
    chosen = Collection(np.array([0, len(rows)]), columns)
    states = track_states(likeliest_fit(chosen), detector)
    for fit in (chosen, *(fit_named(chosen, name) for name in further_fits(columns))):
        if (nearer := np.abs(fit["mass"] - masses) < np.abs(states.mass - masses)).any():
            other = track_states(fit, detector)
            nearer &= np.isfinite(other.mass)
            states = TrackStates._make(
                np.where(nearer, new.T, old.T).T.copy()
                for new, old in zip(other, states, strict=True)
            )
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
    """How far the log-likelihood of each row's dE/dx is under the best; 0 if it has none."""
    values = np.zeros(rows.shape)
    for species, column in zip(SPECIES, LIKELIHOODS, strict=True):
        if column in tracks:
            own = (masses == MASSES[species]) & np.isfinite(tracks[column][rows])
            values[own] = -tracks[column][rows[own]]
    return values
