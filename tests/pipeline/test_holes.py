"""A track's holes, against hits that the test takes away."""

import numpy as np
import pytest

from hitweave.detectors.detector import load_detector
from hitweave.events.events import Events
from hitweave.events.schema import CDC, FITTED
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


def fitted(events, kept, detector):
    hits = events.hits.take(np.flatnonzero(kept & (events.hits["particle_id"] > 0)))
    events = Events("", events.event_id, events.t0, hits)
    return Reconstruction(detector, None)(events, hits["particle_id"])


def layers_of_tracks(events):
    """For each fitted track, the `layer` of its fitted hits, and whether each is a wire."""
    hits, listed, tracks = events.hits, events.track_hits, events.tracks
    for k in np.flatnonzero(tracks["status"] == FITTED):
        own, event = listed.slice(k, k + 1), hits.slice(tracks.group[k], tracks.group[k] + 1)
        order = np.argsort(event["hit_id"])
        ids = own["hit_id"][np.isfinite(own["residual"])]
        rows = order[np.searchsorted(event["hit_id"][order], ids)]
        yield k, event["layer"][rows], event["subdetector"][rows] == CDC


@pytest.mark.parametrize("lost", [(), (2,), (1, 3), (0,)])
def test_barrels_with_no_hit_between_the_first_and_the_last(lost):
    detector = load_detector("trackml")
    events = simulate_events(detector, events=range(1), seed=3, pileup=2)
    barrels = np.flatnonzero(detector.layers["radius"] > 0)
    barrels = barrels[np.argsort(detector.layers["radius"][barrels])]
    result = fitted(events, ~np.isin(events.hits["layer"], barrels[list(lost)]), detector)
    counted, wanted = [], []
    for k, layers, _ in layers_of_tracks(result):
        if np.isin(layers, barrels).all() and abs(result.tracks["pz"][k]) < 1:
            places = np.flatnonzero(np.isin(barrels, layers))
            counted.append(result.tracks["holes"][k])
            wanted.append(np.ptp(places) + 1 - len(places))
    assert len(wanted) > 30 and np.mean(np.equal(counted, wanted)) > 0.95
    assert np.median(counted) == len({*lost} - {0})


def test_layers_of_wires_with_no_hit(belle2):
    events = simulate_events(belle2, "prompt", events=range(10), seed=3)
    on_wire = events.hits["subdetector"] == CDC
    result = fitted(events, on_wire & ~np.isin(events.hits["layer"], (20, 21, 30)), belle2)
    outgoing = [(k, own) for k, own, _ in layers_of_tracks(result) if (np.diff(own) >= 0).all()]
    assert len(outgoing) > 10 and np.median([result.tracks["holes"][k] for k, _ in outgoing]) >= 3
    for k, layers in outgoing:
        assert result.tracks["holes"][k] == np.ptp(layers) + 1 - len({*layers})


def test_a_failed_fit_has_no_count(belle2):
    events = simulate_events(belle2, "prompt", events=range(2), seed=3)
    tracks = fitted(events, events.hits["layer"] == 30, belle2).tracks
    failed = tracks["status"] != FITTED
    assert failed.any() and (tracks["holes"] == np.where(failed, -1, 0)).all()
