"""Pixel hits on fitted tracks, against the simulation's truth."""

from dataclasses import replace

import numpy as np
import pytest

from hitweave.evaluation.evaluate import evaluate_events
from hitweave.evaluation.matching import match_tracks
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.schema import PXD
from hitweave.fitting.perigee import at_perigee
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


@pytest.fixture(scope="module")
def prompt(belle2):
    return simulate_events(belle2, "prompt", events=range(60), seed=5200)


def without_pixels(events):
    return replace(events, hits=events.hits.take(np.flatnonzero(events.hits["subdetector"] != PXD)))


def with_noise(events, detector, per_sensor):
    """Pixel hits of no particle, spread evenly over each sensor."""
    hits, rng = events.hits, np.random.default_rng(0)
    sensors = np.repeat(detector.sensors[detector.sensors["subdetector"] == PXD], per_sensor)
    counts, sensors = np.full(len(events), len(sensors)), np.tile(sensors, len(events))
    u, v = rng.uniform(-0.5, 0.5, (2, len(sensors))) * [sensors["width"], sensors["length"]]
    place = sensors["centre"].T + u * sensors["u"].T + v * sensors["v"].T
    model = np.flatnonzero((hits["subdetector"] == PXD) & (hits["particle_id"] == 0))[0]
    noise = {name: np.full(len(sensors), values[model]) for name, values in hits.columns.items()}
    noise |= {name: sensors[name].astype(np.int32) for name in ("layer", "ladder", "sensor")}
    noise |= dict(zip("xyz", place, strict=True), hit_id=10**6 + np.arange(len(sensors)))
    order = np.argsort(np.r_[hits.group, np.repeat(np.arange(len(events)), counts)], kind="stable")
    columns = {name: np.r_[hits[name], noise[name]][order] for name in noise}
    return replace(events, hits=Collection(offsets_of(hits.counts + counts), columns))


def fitted_groups(detector, events):
    """The true tracks, as a finder that ignores pixels would give them."""
    groups = np.where(events.hits["subdetector"] == PXD, -1, events.hits["particle_id"] - 1)
    return Reconstruction(detector, None, mass="muon")(events, groups)


def pixel_counts(result):
    """Pixel hits on a track of their own particle, on another, and of matched particles."""
    hits, matching = result.hits, match_tracks(result)
    pixel, signal = hits["subdetector"] == PXD, matching.hit_particle >= 0
    own = np.where(signal, matching.particles.track[matching.hit_particle], -1)
    source = matching.tracks.particle[matching.hit_track]
    attached, right = pixel & (matching.hit_track >= 0), signal & (source == matching.hit_particle)
    return (attached & right).sum(), (attached & ~right).sum(), (pixel & (own >= 0)).sum()


def impacts(result, detector):
    """The 68% widths of d0 and z0 of the primaries, which come from the origin; and of pulls."""
    matching, perigee = match_tracks(result), at_perigee(result.tracks, detector)
    found = matching.particles.right_charge & result.particles["primary"]
    rows = matching.tracks.row[matching.particles.track[found]]
    misses = np.abs([perigee["d0"][rows], perigee["z0"][rows]])
    pulls = misses / np.sqrt(perigee["covariance"][rows][:, [0, 6]].T)
    return np.percentile(misses, 68.27, axis=1), np.percentile(pulls, 68.27, axis=1)


@pytest.mark.parametrize("model", ["weave", "baseline", None])
def test_pixels_sharpen_the_impact_parameters_of_any_finder(belle2, prompt, model):
    run = Reconstruction(belle2, model) if model else lambda events: fitted_groups(belle2, events)
    before, after = run(without_pixels(prompt)), run(prompt)
    right, wrong, there = pixel_counts(after)
    assert right > 0.85 * there and wrong < 0.01 * right
    (blurred, _), (sharp, pulls) = impacts(before, belle2), impacts(after, belle2)
    assert (sharp < 0.6 * blurred).all()
    assert pulls == pytest.approx([1, 1], abs=0.2)

    # Each track lists just the hits that name it, once, and its pixel hits come first.
    hits, listed, tracks = after.hits, after.track_hits, after.tracks
    named = np.stack([hits.group, hits["track_id"], hits["hit_id"]], 1)[hits["track_id"] >= 0]
    own = np.stack(
        [tracks.group[listed.group], tracks["track_id"][listed.group], listed["hit_id"]], 1
    )
    assert sorted(named.tolist()) == sorted(own.tolist())
    pixel_keys = (hits.group * 10**6 + hits["hit_id"])[hits["subdetector"] == PXD]
    pixel = np.isin(own[:, 0] * 10**6 + own[:, 2], pixel_keys)
    assert not (pixel[1:] & ~pixel[:-1] & (np.diff(listed.group) == 0)).any()
    assert listed["weight"][pixel].mean() > 0.97


def test_two_tracks_never_share_a_pixel(belle2, prompt):
    """The odd and the even layers of a particle make two tracks that lead to the same pixels."""
    hits = prompt.hits
    wanted = (hits["subdetector"] != PXD) & (hits["particle_id"] > 0)
    groups = np.where(wanted, 2 * hits["particle_id"] + hits["layer"] % 2, -1)
    result = Reconstruction(belle2, None)(prompt, groups)
    on_track = result.hits["track_id"] >= 0
    assert on_track.sum() - wanted.sum() > 400
    assert len(result.track_hits) == on_track.sum()


def test_a_crowded_pixel_detector_spoils_no_displaced_track(belle2):
    events = simulate_events(belle2, "displaced", events=range(100), seed=5201)
    before = fitted_groups(belle2, without_pixels(events))
    after = fitted_groups(belle2, with_noise(events, belle2, 50))
    right, wrong, there = pixel_counts(after)
    assert right > 0.6 * there and wrong <= 0.005 * len(after.tracks)
    unchanged = after.track_hits.counts == before.track_hits.counts
    assert unchanged.mean() > 0.9
    for name in ("x", "px", "covariance"):
        np.testing.assert_equal(after.tracks[name][unchanged], before.tracks[name][unchanged])
    for pull in evaluate_events([after], belle2).to_dict()["overall"]["pulls"].values():
        assert 0.85 < pull["width"] < 1.15


def test_pixels_without_tracks_stay_free(belle2, prompt):
    hits = prompt.hits.take(np.flatnonzero(prompt.hits["subdetector"] == PXD))
    result = Reconstruction(belle2, "baseline")(replace(prompt, hits=hits))
    assert len(result.tracks) == 0 and (result.hits["track_id"] == -1).all()
