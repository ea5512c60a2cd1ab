from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitweave.errors import InputError
from hitweave.evaluation.distinct import distinct
from hitweave.evaluation.matching import VERDICTS, match_tracks
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.schema import CDC, PXD, SVD

PARTICLE_IDS = (2**62 + 1, 7, 2**62, -3)


def collection(groups, names):
    rows = np.array([row for group in groups for row in group], np.int64).reshape(-1, len(names))
    return Collection(offsets_of([len(g) for g in groups]), dict(zip(names, rows.T, strict=True)))


def labelled(*events, charges=None):
    """Each event is a list of (how many, sub-detector, particle, track). Particles are positive."""
    hits = [[run[1:] for run in event for _ in range(run[0])] for event in events]
    return Events(
        "labels",
        np.arange(len(events)) + 10,
        np.zeros(len(events)),
        collection(hits, ("subdetector", "particle_id", "track_id")),
        collection([[(p, 1) for p in PARTICLE_IDS]] * len(events), ("particle_id", "charge")),
        None if charges is None else collection(charges, ("track_id", "charge")),
    )


def brute_force(event):
    """The rules as they are written, in exact fractions: {track: (verdict, source, ...)}."""
    shared, total = defaultdict(Counter), Counter()
    for count, subdetector, particle, track in event:
        weight = count * {CDC: 1, SVD: 4, PXD: 0}[subdetector]
        total[particle] += weight
        if track >= 0:
            shared[track][particle] += weight

    def purity(track, source):
        return Fraction(shared[track][source], shared[track].total() or 1)

    result = {}
    for track, sources in shared.items():
        source = min(+sources, key=lambda s: (-sources[s], s), default=0)
        best = max(shared, key=lambda t: (shared[t][source], purity(t, source), -t))
        if purity(track, source) < Fraction(2, 3):
            verdict = "ghost"
        elif source == 0:
            verdict = "background"
        elif Fraction(shared[best][source], total[source]) < Fraction(1, 20):
            verdict = "ghost"
        else:
            verdict = "matched" if best == track else "clone"
        efficiency = sources[source] / total[source] if source else np.nan
        result[track] = (verdict, source, float(purity(track, source)), efficiency)
    return result, total


RUN = st.tuples(
    st.sampled_from([1, 1, 2, 3, 4, 19, 60]),
    st.sampled_from([CDC, CDC, SVD, PXD]),
    st.sampled_from([0, *PARTICLE_IDS[:3]]),
    st.sampled_from([-1, 0, 1, 5, 2**62, 2**62 + 1]),
)


@settings(max_examples=300)
@given(st.lists(st.lists(RUN, max_size=12), min_size=1, max_size=4))
def test_agrees_with_brute_force(events):
    matching = match_tracks(labelled(*events))
    tracks, particles = matching.tracks, matching.particles
    for index, event in enumerate(events):
        expected, total = brute_force(event)
        found = {
            tracks.track_id[t]: (
                VERDICTS[tracks.verdict[t]],
                tracks.particle_id[t],
                tracks.hit_purity[t],
                tracks.hit_efficiency[t],
            )
            for t in np.flatnonzero(tracks.event == index)
        }
        np.testing.assert_equal(found, expected)
        matched = {row[1]: track for track, row in expected.items() if row[0] == "matched"}
        for row, particle in enumerate(PARTICLE_IDS, index * len(PARTICLE_IDS)):
            track = particles.track[row]
            assert particles.hit_weight[row] == total[particle]
            assert (tracks.track_id[track] if track >= 0 else None) == matched.get(particle)


@pytest.mark.parametrize(
    ("event", "verdicts"),
    [
        ([(1, SVD, 7, 0), (2, CDC, 0, 0)], ["matched"]),  # purity of exactly 2/3
        ([(1, SVD, 7, 0), (3, CDC, 0, 0)], ["ghost"]),
        ([(3, CDC, 7, 0), (57, CDC, 7, -1)], ["matched"]),  # efficiency of exactly 0.05
        ([(3, CDC, 7, 0), (58, CDC, 7, -1)], ["ghost"]),
        ([(1, CDC, 7, 0), (60, CDC, 7, 1)], ["clone", "matched"]),
        ([(5, CDC, 7, 0), (6, CDC, 7, 1), (6, CDC, 0, 1)], ["clone", "ghost"]),
        ([(5, CDC, 7, 0), (1, CDC, 0, 0), (5, CDC, 7, 1)], ["clone", "matched"]),
        ([(4, CDC, 0, 0), (2, CDC, 7, 0)], ["background"]),
        ([(2, PXD, 7, 0)], ["ghost"]),
        ([(9, PXD, 0, 0), (1, CDC, 7, 0)], ["matched"]),
    ],
)
def test_verdicts_at_the_edges(event, verdicts):
    assert [VERDICTS[v] for v in match_tracks(labelled(event)).tracks.verdict] == verdicts


@pytest.mark.parametrize(
    ("held", "charge", "whole"), [(10, 1, True), (9, 1, False), (20, -1, False), (20, 0, False)]
)
def test_whole_needs_half_the_weight_and_the_charge(held, charge, whole):
    events = labelled([(held, CDC, 7, 4), (20 - held, CDC, 7, -1)], charges=[[(9, 1), (4, charge)]])
    matching = match_tracks(events)
    assert list(matching.particles.whole) == [False, whole, False, False]
    assert list(matching.tracks.row) == [1, 0]
    assert [VERDICTS[v] for v in matching.tracks.verdict] == ["matched", "ghost"]


def test_input_that_cannot_be_matched_is_refused():
    events = labelled([(5, CDC, 7, 0)])
    with pytest.raises(InputError, match=r"no truth.*table of particles"):
        match_tracks(replace(events, particles=None))
    with pytest.raises(InputError, match=r"no truth.*particle_id"):
        match_tracks(replace(events, hits=events.hits.only(["subdetector", "track_id"])))
    with pytest.raises(InputError, match="reconstruct it first"):
        match_tracks(replace(events, hits=events.hits.only(["subdetector", "particle_id"])))
    with pytest.raises(InputError, match=r"event 11: particle_id 8 .* 0 times"):
        match_tracks(labelled([], [(5, CDC, 8, 0)]))


@pytest.mark.parametrize("span", [1, 50, 2**62], ids=["one", "dense", "sparse"])
@pytest.mark.parametrize("n_rows", [0, 1, 200])
def test_distinct_ids_are_numpys(span, n_rows):
    ids = np.random.default_rng(span).integers(-span, span, n_rows)
    for ours, plain in zip(distinct(ids), np.unique(ids, return_inverse=True), strict=True):
        assert ours.tolist() == plain.tolist()
