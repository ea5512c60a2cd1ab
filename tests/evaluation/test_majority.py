"""Double-majority matching and the TrackML score, against loops over sets."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.errors import InputError
from hitweave.evaluation.majority import match_majorities
from hitweave.evaluation.score import grade, submission_score
from hitweave.evaluation.weights import COMPUTED, EQUAL, GIVEN, score_weights, trackml_weights
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events

BIG = 2**62  # ids that a float would round


def batch(*events, particles=None, **columns):
    """Each event is a list of (particle_id, track_id)."""
    rows = np.array([row for event in events for row in event], np.int64).reshape(-1, 2)
    columns = {k: np.array(v, float) for k, v in columns.items()}
    hits = Collection(
        offsets_of(np.array([len(event) for event in events])),
        {"particle_id": rows[:, 0], "track_id": rows[:, 1], **columns},
    )
    return Events("made up", np.arange(len(events)), np.zeros(len(events)), hits, particles)


def by_sets(event):
    """The counts of one event, straight from the definitions."""
    known = [(i, p, t) for i, (p, t) in enumerate(event) if p != -1]
    particles = {p: {i for i, q, _ in known if q == p} for _, p, _ in known if p != 0}
    tracks = [{i for i, _, u in known if u == t} for t in {t for _, t in event} - {-1}]
    won = sum(
        len(t & p)
        for t in tracks
        for p in particles.values()
        if 2 * len(t & p) > max(len(t), len(p))
    )
    if len(known) < len(event):
        tracks = [t for t in tracks if len(t) >= 3]
    counts = Counter(tracks=len(tracks), fakes=len(tracks))
    for p in particles.values():
        own = [t for t in tracks if 2 * len(t & p) > len(t)]
        matched = any(2 * len(t & p) > len(p) for t in own)
        counts.update(fakes=-matched, duplicates=max(len(own) - 1, 0))
        if len(p) >= 3:
            lhc = any(len(t) >= 3 and 4 * len(t & p) > 3 * len(t) for t in tracks)
            counts.update(particles=1, found=matched, perfect=p in tracks, lhc=lhc)
    return counts, won / max(sum(map(len, particles.values())), 1)


def random_event(seed, partial):
    rng = np.random.default_rng(seed)
    particle = rng.integers(0, 8, rng.integers(0, 50))
    stray = rng.random(len(particle)) < rng.uniform(0, 0.6)
    track = np.where(stray, rng.integers(-1, 12, len(particle)), particle)
    particle = np.where(particle > 0, BIG + particle, 0)
    particle[rng.random(len(particle)) < 0.3 * partial] = -1
    return list(zip(particle.tolist(), track.tolist(), strict=True))


@given(st.lists(st.builds(random_event, st.integers(0, 10**6), st.booleans()), min_size=1))
def test_every_count_agrees_with_loops_over_sets(events):
    counts, scores = zip(*map(by_sets, events), strict=True)
    expected = {k: sum(c[k] for c in counts) for k in ("tracks", "fakes", "particles", "found")}
    found = grade(batch(*events))
    assert (found.fakes.total, found.fakes.count) == (expected["tracks"], expected["fakes"])
    assert found.efficiency.total == expected["particles"]
    assert found.efficiency.count == expected["found"]
    assert (found.score, found.weights) == (pytest.approx(np.mean(scores)), EQUAL)

    matching = match_majorities(batch(*events))
    assert matching.tracks.duplicate.sum() == sum(c["duplicates"] for c in counts)
    for name in ("perfect", "lhc"):
        passed = getattr(matching.particles, name)[matching.particles.counted]
        assert passed.sum() == sum(c[name] for c in counts)


@pytest.mark.parametrize(
    ("particle_id", "track_id", "weight", "score"),
    [
        pytest.param([1, 1, 2, 2], [5, 5, 5, 5], [1, 1, 1, 1], 0, id="half of the track"),
        pytest.param([1, 1, 1, 1], [5, 5, 6, 6], [1, 1, 1, 1], 0, id="half of the particle"),
        pytest.param([1, 1, 1, 2], [5, 5, 5, 5], [1, 2, 3, 4], 0.6, id="only the shared hits"),
        pytest.param([1, 2, 2, 3], [5, 6, 6, 6], [1, 2, 3, 4], 0.6, id="one and two hits"),
        pytest.param([0, 0, 0, 1], [5, 5, 5, 5], [1, 1, 1, 1], 0.75, id="noise with weight"),
        pytest.param([1, 1, 2, 2], [-1, -1, 6, 6], [1, 1, 3, 3], 0.75, id="track -1"),
        pytest.param([1, 1, 1, 2], [-1, -1, -1, -1], [1, 1, 1, 1], 0.75, id="track -1 alone"),
        pytest.param([1, 1, 2, 2], [-2, -2, 6, 6], [1, 1, 3, 3], 1, id="track -2"),
        pytest.param([1, 1, 1, 1], [5, 5, 5], [1, 2, 3, 4], 0.6, id="an absent hit"),
        pytest.param([1, 1, 1, 1], [5, 5], [1, 2, 3, 4], 0, id="absent hits are the particle's"),
        pytest.param([1, 1, 1, 1], [5, 5, 5, 5], [0, 0, 0, 0], 0, id="no weight"),
    ],
)
def test_the_edge_cases_of_the_challenge(particle_id, track_id, weight, score):
    hit_id = np.array([40, 10, 30, 20])
    submitted = hit_id[: len(track_id)]
    found = submission_score(hit_id, particle_id, weight, submitted[::-1], track_id[::-1])
    assert found == pytest.approx(score)


@pytest.mark.parametrize("submitted", [[1, 1], [1, 3]])
def test_a_submission_with_a_repeated_or_unknown_hit_is_refused(submitted):
    with pytest.raises(InputError, match="each at most once"):
        submission_score(np.array([1, 2]), [1, 1], [1, 1], submitted, [0, 0])


def test_hits_on_no_track_never_score():
    assert grade(batch([(1, -1)] * 4)).score == 0


def test_weights_follow_the_profile_and_the_ramp():
    nine = trackml_weights(np.zeros(9, int), np.arange(9.0)[::-1], np.full(9, 1.75))
    assert nine == pytest.approx(0.6 * np.array([6, 5, 3, 3, 3, 5, 6, 8, 10]) / 49)
    for n_hits, pt, total in [(3, 9, 0), (4, 9, 1), (25, 9, 1), (5, 0.04, 0), (5, 0.3, 0.2)]:
        weight = trackml_weights(np.zeros(n_hits, int), np.arange(n_hits), np.full(n_hits, pt))
        assert weight.sum() == pytest.approx(total)
        assert not weight[20:].any()


def test_weights_come_from_the_file_else_from_the_truth_else_are_equal():
    event = [(1, 0)] * 4 + [(2, -1)] * 4 + [(3, -1)] * 4 + [(0, -1)]
    truth = {"particle_id": [3, 2, 1], "primary": [False, True, True], "px": [9, 9, 0.3]}
    truth |= {"py": [0, 0, 0], "vz": [0, 0, 0]}
    particles = Collection(np.array([0, 3]), {k: np.array(v) for k, v in truth.items()})
    for columns, origin, score in [
        ({"weight": [3] * 4 + [1] * 9, "true_z": range(13)}, GIVEN, 12 / 21),
        ({"true_z": range(13)}, COMPUTED, 0.2 / 1.2),
        ({}, EQUAL, 1 / 3),
    ]:
        found = grade(batch(event, particles=particles, **columns))
        assert (found.weights, found.score) == (origin, pytest.approx(score))


@pytest.mark.parametrize("bad", [np.nan, -1.0])
def test_a_weight_that_is_no_weight_is_refused(bad):
    events = batch([(1, 0), (1, 0)], weight=[1, bad])
    with pytest.raises(InputError, match="event 0: a hit's weight"):
        score_weights(events, match_majorities(events))
