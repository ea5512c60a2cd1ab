"""The one fit on points, strips and wires that describe themselves. `pytest -s` prints figures."""

from pathlib import Path

import numpy as np
import pytest
from measurement_tables import Track, X, Y, Z, barrel, plane, table_of

from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.events.events import Events
from hitweave.events.schema import FITTED, TOO_FEW_HITS
from hitweave.fitting.perigee import PERIGEE, at_perigee
from hitweave.formats.groups import true_groups
from hitweave.formats.read import read_events
from hitweave.formats.rows import find_rows
from hitweave.pipeline.reconstruct import Reconstruction

TESLA, N_TRACKS = 2.0, 60
PIXELS = [barrel("point", radius) for radius in (30, 60, 100)]
STRIPS = [barrel("strip", r + 2 * k, 0.1 * k) for r in (200, 300, 400, 500, 600) for k in (0, 1)]
WIRES = [barrel("wire", 250 + 14 * k, 0.08 * (-1) ** k, 1000.0) for k in range(30)]
# Superlayers of axial and stereo wires, and tubes across the field in three views.
SUPERLAYERS = [
    barrel("wire", 200 + 14 * k, 0.06 * (0, 1, 0, -1)[k // 5 % 4], 1000.0) for k in range(35)
]
END_CAP = [
    plane("wire", Z, 600 + 200 * (k // 6) + 11 * k, X, k // 2 * np.pi / 3) for k in range(24)
]
TUBES = [plane("wire", X, 300 + 150 * (k // 4) + 11 * k, Y, k // 2 * np.pi / 2) for k in range(16)]

# Layers; ranges of azimuth, tan(lambda) and pT; the field; and the length of the track.
CASES = {
    "strips alone": (STRIPS, (-3, 3), (-1, 1), (0.5, 5), TESLA, 750),
    "stereo wires alone": (WIRES, (-3, 3), (-1, 1), (0.5, 5), TESLA, 800),
    "superlayers": (SUPERLAYERS, (-3, 3), (-1, 1), (0.5, 5), TESLA, 800),
    "a mixture": (PIXELS + STRIPS[:2] + WIRES, (-3, 3), (-1, 1), (0.5, 5), TESLA, 800),
    "wires across the field": (END_CAP, (-3, 3), (2, 3), (0.5, 2), TESLA, 800),
    "planes of tubes": (TUBES, (-0.2, 0.2), (-0.3, 0.3), (2, 5), TESLA, 1200),
    "curlers": (PIXELS + WIRES[:20], (-3, 3), (0.5, 0.8), (0.17, 0.2), TESLA, 4000),
}


def in_vacuum(tesla):
    return build_detector(Description(name="vacuum", field=(0.0, 0.0, tesla)))


def fitted(source, detector, events=None):
    fit = Reconstruction(detector, None)
    batches = read_events(source, detector, events=events)
    return Events.concatenate([fit(batch, true_groups(batch)) for batch in batches])


def made(layers, phi, tan_lambda, pt, tesla, length):
    rng = np.random.default_rng(1)
    tracks = [
        Track(
            np.zeros(3),
            rng.uniform(*phi),
            rng.uniform(*tan_lambda),
            rng.choice([-1, 1]) / rng.uniform(*pt),
            tesla,
            length,
        )
        for _ in range(N_TRACKS)
    ]
    return tracks, table_of(rng, tracks, layers)


def pulls_at_perigee(tracks, detector, true):
    perigee = at_perigee(tracks, detector)
    misses = np.array([perigee[name] for name in PERIGEE]) - true
    misses[2] = np.angle(np.exp(1j * misses[2]))
    return misses / np.sqrt(perigee["covariance"][:, ::6].T)


def width(pulls):
    """Half the central 68%, where a failed fit counts as far out."""
    return np.quantile(np.where(np.isnan(pulls), 1e9, np.abs(pulls)), 0.683, axis=-1)


@pytest.mark.parametrize("case", CASES)
def test_unordered_hits_give_the_true_helix_within_its_errors(case):
    tracks, table = made(*CASES[case])
    detector = in_vacuum(TESLA)
    events = fitted(table, detector)
    true = np.array([(0, 0, t.phi, t.tan_lambda, t.q_over_pt) for t in tracks]).T
    pulls, listed = pulls_at_perigee(events.tracks, detector, true), events.track_hits
    good = (np.abs(pulls) < 5).all(axis=0)
    print(case, good.mean(), width(pulls).round(2), listed["weight"].mean())
    assert good.mean() >= 0.95
    assert width(pulls) == pytest.approx(1, abs=0.35)
    assert listed["weight"].mean() > 0.97

    ids = (table[name].to_numpy() for name in ("event_id", "hit_id"))
    rows = find_rows(listed.group, listed["hit_id"], *ids)
    kind, arc = (table[name].to_numpy()[rows] for name in ("kind", "arc"))
    used = good[listed.group] & (listed["weight"] > 0.5)
    assert (np.diff(arc[used])[np.diff(listed.group[used]) == 0] > -1).all()
    assert ((listed["side"] != 0) == (kind == "wire"))[used].all()
    measured = np.bincount(listed.group, listed["weight"] * np.where(kind == "point", 2, 1))
    assert events.tracks["ndf"][good] == pytest.approx(measured[good] - 5)


def test_tubes_with_no_field_give_lines():
    layers = [
        plane("wire", Z, 100 * (k // 4) + 11 * k + 50, X, k // 2 * np.pi / 2) for k in range(16)
    ]
    tracks, table = made(layers, (-3, 3), (4, 30), (1, 2), 0.0, 200)
    found = fitted(table, in_vacuum(0.0)).tracks
    true = np.array([track.at(1.0) / np.linalg.norm(track.at(1.0)) for track in tracks])
    angle = np.linalg.norm(np.column_stack([found[f"direction_{k}"] for k in "xyz"]) - true, axis=1)
    assert np.mean(angle < 1.5e-3) >= 0.95  # four times the sigma of a line through eight tubes
    assert np.isnan(found["px"]).all()


def test_a_stranger_in_a_group_gets_no_weight():
    _, table = made(*CASES["a mixture"])
    distance = table["drift_distance"].to_numpy().copy()
    wrong = np.flatnonzero(np.isfinite(distance))[::17]
    distance[wrong] += 2.0
    table = table.drop_columns("drift_distance").append_column("drift_distance", [distance])
    listed = fitted(table, in_vacuum(TESLA)).track_hits
    ids = (table[name].to_numpy() for name in ("event_id", "hit_id"))
    is_wrong = np.isin(find_rows(listed.group, listed["hit_id"], *ids), wrong)
    assert listed["weight"][is_wrong].max() < 0.1
    assert listed["weight"][~is_wrong].mean() > 0.97


def against_truth(events, detector):
    """Each track's particle, its relative error of pT, and its pulls at the perigee."""
    tracks, particles = events.tracks, events.particles
    rows = find_rows(tracks.group, tracks["track_id"], particles.group, particles["particle_id"])
    own = {name: column[rows] for name, column in particles.columns.items()}
    pt, phi = np.hypot(own["px"], own["py"]), np.arctan2(own["py"], own["px"])
    bend, dip = -0.299792458e-3 * detector.field[2] * own["charge"] / pt, own["pz"] / pt
    arc = -own["vx"] * np.cos(phi) - own["vy"] * np.sin(phi)  # a few mm, even after a b decay
    d0 = own["vy"] * np.cos(phi) - own["vx"] * np.sin(phi) + bend * arc**2 / 2
    true = [d0, own["vz"] + arc * dip, phi + bend * arc, dip, own["charge"] / pt]
    error = own["charge"] / at_perigee(tracks, detector)["q_over_pt"] / pt - 1
    return own | {"pt": pt}, error, pulls_at_perigee(tracks, detector, true)


def test_idea_is_fitted_from_its_description(reference_data):
    detector = load_detector(Path(__file__).with_name("idea.toml"))
    events = fitted(reference_data / "idea/z-hits.parquet", detector, range(30))
    particles, error, pulls = against_truth(events, detector)
    stiff = particles["primary"] & (particles["pt"] > 1)
    print(stiff.sum(), width(error[stiff]), width(pulls[:, stiff]))
    assert width(error[stiff]) < 0.0015
    assert (width(pulls[:, stiff]) > 0.85).all() and (width(pulls[:, stiff]) < 1.25).all()
    curls = particles["primary"] & (events.track_hits.counts > 300)
    assert curls.sum() > 20 and width(error[curls]) < 0.01


def test_cms_is_fitted_from_its_field_alone(reference_data):
    detector = load_detector("undescribed", field=3.8)
    events = fitted(reference_data / "cms/collisions-hits.parquet", detector)
    particles, error, _ = against_truth(events, detector)
    long = events.track_hits.counts >= 8
    print(long.sum(), width(error[long]), width(error[long & (particles["pt"] > 1)]))
    assert (events.tracks["status"][long] == FITTED).mean() > 0.99
    assert (events.tracks["charge"] == particles["charge"])[long].mean() > 0.99
    assert width(error[long]) < 0.025


def test_tracks_need_not_come_from_the_source():
    """Displaced tracks, and cosmic rays that cross the whole detector and pass near its centre."""
    rng, tracks = np.random.default_rng(3), []
    for k in range(N_TRACKS):
        phi, q_over_pt = rng.uniform(-3, 3), rng.choice([-1, 1]) / rng.uniform(3, 8)
        start = np.array([np.cos(phi), np.sin(phi), 0.2]) * (-700 if k % 2 else 150)
        heading = phi + rng.uniform(-1, 1) * (0.1 if k % 2 else 1)
        tracks.append(Track(start, heading, rng.uniform(-0.3, 0.3), q_over_pt, TESLA, 1400))
    events = fitted(table_of(rng, tracks, PIXELS + WIRES), in_vacuum(TESLA))
    found, true = events.tracks, np.abs([track.q_over_pt for track in tracks])
    miss = 1 / np.hypot(found["px"], found["py"]) - true  # a cosmic ray's direction is unknown
    pulls, listed = miss / np.sqrt(found["covariance"][:, 24]), events.track_hits
    used = np.bincount(listed.group, listed["weight"]) / listed.counts
    print(np.sort(used)[:10], np.sort(np.abs(pulls))[-5:])
    assert np.mean((np.abs(pulls) < 5) & (used > 0.9)) >= 0.95


def test_groups_too_small_or_too_large_keep_their_hits_unfitted():
    _, table = made(*CASES["a mixture"])
    sizes = [1, 2, 3, 10_001]
    rows = np.resize(np.flatnonzero(table["kind"].to_numpy() == "wire"), sum(sizes))
    ids = {"event_id": np.zeros(len(rows), int), "hit_id": np.arange(len(rows))}
    ids |= {"particle_id": np.repeat([1, 2, 3, 4], sizes), "z": np.arange(len(rows)) / 10}
    table = table.take(rows).drop_columns(list(ids))
    for name, values in ids.items():
        table = table.append_column(name, [values])
    events = fitted(table, in_vacuum(TESLA))
    assert events.track_hits.counts.tolist() == sizes
    assert (events.tracks["status"] == TOO_FEW_HITS).all()
