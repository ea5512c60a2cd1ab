"""Each cause arises from the hits that should give it, and the counts are those of `evaluate`."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.detectors.detector import load_detector
from hitweave.evaluation.grades import Grades
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.flow import CANDIDATES, TARGETS
from hitweave.events.schema import CDC, DIVERGED, FITTED, POINT, PXD, SVD, TRACKS
from hitweave.reporting.event.flow_reasons import flow_findings
from hitweave.reporting.event.reasons import track_findings
from hitweave.reporting.event.verdicts import judge

TRACKML = load_detector("trackml")


def table(schema=None, **columns):
    n = len(next(iter(columns.values())))
    blank = {name: np.zeros(n, kind) for name, kind in (schema or {}).items()}
    return Collection(np.array([0, n]), blank | {k: np.array(v) for k, v in columns.items()})


def event_of(shares, kind, failed=(), **truth):
    """Each share is a track, a particle, their number of hits and, optionally, the hits' kind."""
    rows = [(t, p, (*rest, kind)[0]) for t, p, n, *rest in shares for _ in range(n)]
    track, particle, kinds = np.array(rows, np.int64).reshape(-1, 3).T
    ids, tracks = np.unique(particle[particle > 0]), np.unique(track[track >= 0])
    truth = {
        "vx": 0.0,
        "vy": 0.0,
        "vz": 0.0,
        "px": 1.0,
        "py": 0.0,
        "pz": 0.0,
        "charge": 1.0,
    } | truth
    columns = {name: np.full(len(ids), value) for name, value in truth.items()}
    particles = table(particle_id=ids, primary=ids != 4, **columns)
    hits = table(track_id=track, particle_id=particle, subdetector=kinds)
    hits = hits if kind == POINT else hits.with_columns(wire=0 * track)
    status = np.where(np.isin(tracks, failed), DIVERGED, FITTED)
    fits = table(TRACKS, track_id=tracks, status=status) if failed else Collection.empty(1, TRACKS)
    return Events("toy", np.array([3]), np.zeros(1), hits, particles, fits)


def findings(event, detector):
    found = track_findings(event, judge(event, detector), detector)
    return {(f.kind, f.id): f for f in found}


@pytest.mark.parametrize(
    ("on_wires", "shares", "causes", "words"),
    [
        (False, [(0, 1, 9)], {}, ""),
        (False, [(-1, 1, 3)], {("lost", 1): "too few hits"}, "only 6 measurements"),
        (False, [(-1, 1, 9)], {("lost", 1): "missed"}, "All 9 hits are on no track."),
        (
            False,
            [(5, 1, 4), (6, 1, 3), (-1, 1, 2)],
            {("lost", 1): "split", ("fake", 5): "fragment", ("clone", 6): "duplicate"},
            "Of its 9 hits, 4 are on track 5, 3 on track 6 and 2 on no track.",
        ),
        (
            False,
            [(5, 1, 4), (5, 2, 9), (-1, 1, 1)],
            {("lost", 1): "hits taken"},
            "4 are on track 5 (mainly particle 2)",
        ),
        (
            False,
            [(5, 1, 4), (-1, 1, 4)],
            {("lost", 1): "partly found", ("fake", 5): "fragment"},
            "holds only 50% of particle 1, where a match needs over half",
        ),
        (
            False,
            [(5, 1, 4), (5, 2, 2), (5, 0, 2)],
            {("lost", 1): "mixed", ("fake", 5): "mixed"},
            "is only 50% particle 1",
        ),
        (False, [(5, 0, 4), (5, 1, 1)], {("fake", 5): "noise"}, "4 are from noise"),
        (True, [(-1, 1, 7), (-1, 4, 30)], {("lost", 1): "too few hits"}, "only 7 measurements"),
        (True, [(-1, 1, 8)], {("lost", 1): "missed"}, "No track follows it."),
        (
            True,
            [(5, 1, 7), (5, 0, 1, SVD)],
            {("lost", 1): "mixed", ("fake", 5): "mixed"},
            "is only 63% particle 1, where a match needs 2/3",
        ),
        (True, [(5, 1, 30), (6, 1, 9)], {("clone", 6): "duplicate"}, "track 5 holds 30 hits"),
        (
            True,
            [(5, 1, 4), (-1, 1, 96)],
            {("lost", 1): "partly found", ("fake", 5): "fragment"},
            "holds only 4% of particle 1, where a match needs 5%",
        ),
        (
            True,
            [(5, 1, 20), (5, 2, 60), (6, 1, 9)],
            {("lost", 1): "hits taken", ("clone", 6): "duplicate"},
            "Track 5 took 20 of its hits.",
        ),
        (True, [(5, 0, 2, PXD)], {("fake", 5): "no hits"}, "None of its hits counts"),
    ],
)
def test_causes(belle2, on_wires, shares, causes, words):
    found = findings(event_of(shares, CDC if on_wires else POINT), belle2 if on_wires else TRACKML)
    assert {key: finding.cause for key, finding in found.items()} == causes
    assert words in " ".join(finding.reason for finding in found.values())


def test_failed_fits_and_hard_particles_are_named(belle2):
    shares = [(5, 1, 9), (5, 0, 8)]
    found = findings(event_of(shares, CDC, failed=[5], vx=300.0, px=0.1), belle2)
    assert found["unfitted", 5].reason == "The fit of its 17 hits ended with the status diverged."
    assert found["lost", 1].related == (("track", 5),)
    assert found["lost", 1].reason.endswith(
        "(whose fit failed). It starts 300 mm from the axis and is soft enough to curl inside the"
        " tracker."
    )
    leaving = findings(event_of(shares, CDC, px=0.1, pz=0.5), belle2)["lost", 1]
    assert "curl" not in leaving.reason  # it is through the end plate before it turns back


SHARES = st.lists(st.tuples(st.integers(-1, 4), st.integers(0, 4), st.integers(1, 30)), max_size=12)


@given(SHARES, st.integers(0, 3))
def test_marks_on_points_add_up_to_evaluates_figures(shares, unlabelled):
    event = event_of([*shares, (1, -1, unlabelled)], POINT)
    event = Events("toy", event.event_id, event.t0, event.hits, None, Collection.empty(1, TRACKS))
    figures = Grades.of(event, None).evaluation(None).overall
    n = Counter(kind for kind, _ in findings(event, TRACKML))
    assert n["lost"] == figures.double_majority.total - figures.double_majority.count
    assert (n["fake"] + n["clone"], n["clone"]) == (figures.fakes.count, figures.duplicates.count)
    assert judge(event, TRACKML).faults.tolist() == [n.total()]


@given(SHARES, st.lists(st.sampled_from([CDC, CDC, SVD, PXD]), min_size=12, max_size=12))
def test_marks_on_wires_add_up_to_evaluates_figures(belle2, shares, kinds):
    shares = [(0, 0, 1, CDC), *((*share, k) for share, k in zip(shares, kinds, strict=False))]
    event = event_of(shares, CDC)
    figures = Grades.of(event, belle2).evaluation(belle2).overall
    n = Counter(kind for kind, _ in findings(event, belle2))
    assert n["lost"] == figures.efficiency.total - figures.efficiency.count
    assert (n["fake"], n["clone"]) == (figures.fakes.count, figures.clones.count)
    assert judge(event, belle2).faults.tolist() == [n.total()]


def test_causes_in_particle_flow():
    def photons(schema, phi, pt, **ids):
        return table(schema, phi=phi, pt=pt, energy=pt, pdg=[22] * len(pt), **ids)

    phi, numbers = [0.0, 0.02, 1.0, 2.0, 3.13], [11, 12, 13, 14, 15]
    targets = photons(TARGETS, phi, [9.0, 2.0, 4.0, 3.0, 5.0], particle_number=numbers)
    candidates = photons(CANDIDATES, [0.0, 1.0, -3.13, 3.1, -1.0], [10.0, 1.0, 5.0, 1.0, 3.0])
    flow = {"targets": targets, "candidates": candidates}
    event = Events("toy", np.array([3]), np.zeros(1), table(hit_id=[1]), flow=flow)
    found = {(f.subject, f.id): f for f in flow_findings(event, judge(event, load_detector("cld")))}
    assert {key: finding.cause for key, finding in found.items()} == {
        ("target", 12): "merged",
        ("target", 13): "wrong momentum",
        ("target", 14): "missed",
        ("candidate", 1): "wrong momentum",
        ("candidate", 3): "split",
        ("candidate", 4): "no target",
    }
    assert found["target", 12].related == (("candidate", 0), ("target", 11))
