"""Tracking for particle flow under heavy pile-up."""

import numpy as np

from hitweave.detectors.detector import load_detector
from hitweave.finding.weave.general.finder import GeneralWeave
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


def test_a_crowded_event_gets_its_stiff_tracks_without_the_general_search(monkeypatch):
    monkeypatch.delattr(GeneralWeave, "find")
    cld = load_detector("cld")
    events = Reconstruction(cld)(simulate_events(cld, "jets", events=range(1), seed=3, pileup=100))
    hits, particles = events.hits, events.particles
    stiff = particles["primary"] & (np.hypot(particles["px"], particles["py"]) > 0.5)
    tracks = [hits["track_id"][hits["particle_id"] == k] for k in particles["particle_id"][stiff]]
    found = [np.bincount(own + 1)[1:].max(initial=0) >= 4 for own in tracks if len(own) >= 6]
    assert len(hits) > 4000 and len(found) > 30 and np.mean(found) > 0.9
