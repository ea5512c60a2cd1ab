"""Go back to the tracker once the particles are known: refit electrons, and pair decay products."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.fitting.extrapolate import track_states
from hitweave.flow.conversions import with_converted_photons
from hitweave.flow.decay_products import with_parents
from hitweave.flow.helices import helices_of
from hitweave.formats.rows import find_rows
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.vertexing.decays import find_decays
from hitweave.vertexing.primary import find_primaries

# A candidate with more than so many times its electron fit's momentum holds a photon that left
# before the track could show it. With so many times less, the fit has run away.
_MOST_APART = 2.0


class Refits:
    """Call it with events whose candidates come from hitweave's own tracks."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.as_electrons = detector, Reconstruction(detector, None, "electron")

    def __call__(self, events: Events) -> Events:
        tracks, detector = events.tracks, self.detector
        assert tracks is not None
        states = track_states(tracks, detector)
        decays = find_decays(tracks, states, find_primaries(events, states, detector), detector)
        candidates = with_parents(self._with_electron_fits(events), decays, tracks)
        return events.with_flow(**with_converted_photons({**events.flow, "candidates": candidates}))

    def _with_electron_fits(self, events: Events) -> Collection:
        candidates, hits = events.flow["candidates"], events.hits
        electrons = np.flatnonzero(np.abs(candidates["pdg"]) == 11)
        keys = candidates.group[electrons], candidates["track_id"][electrons]
        hits = hits.take(np.flatnonzero(find_rows(hits.group, hits["track_id"], *keys) >= 0))
        if not len(hits):
            return candidates
        alone = replace(events, hits=hits, tracks=None, track_hits=None, flow={})
        tracks = self.as_electrons(alone, hits["track_id"]).tracks
        assert tracks is not None
        fits, pt = helices_of(tracks, self.detector), candidates["pt"].copy()
        p = pick(fits["p"], find_rows(*keys, fits.group, fits["track_id"]), np.inf)
        ratio = pt[electrons] * np.cosh(candidates["eta"][electrons]) / p
        pt[electrons] /= np.where((ratio > 1 / _MOST_APART) & (ratio < _MOST_APART), ratio, 1.0)
        return candidates.with_columns(pt=pt)
