"""`evaluate` grades any detector's tracks by the rule that its user names."""

import json
from collections import Counter

import pandas as pd
import pytest
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.formats.read import read_events


def write(folder, particle_id, track_id, **columns):
    """One event of space points, with a table of its particles."""
    hits = pd.DataFrame({"event_id": 0, "particle_id": particle_id, "track_id": track_id})
    hits = hits.assign(hit_id=hits.index, x=hits.index + 30.0, y=1.0, z=2.0, **columns)
    hits.to_csv(folder / "a-hits.csv", index=False)
    particles = hits[["event_id", "particle_id"]].drop_duplicates()
    particles = particles.assign(charge=1, vx=0, vy=0, vz=0, px=1, py=0, pz=0)
    particles.to_csv(folder / "a-particles.csv", index=False)
    return folder / "a-hits.csv"


def counts(rate):
    return rate.count, rate.total


def test_the_rules_differ_on_the_same_points(tmp_path):
    """Track 0 is pure, with 2 of 6 hits. Track 1 has all 3 hits of its particle, and 2 others."""
    path = write(tmp_path, [1] * 6 + [2] * 3 + [3] * 3, [0, 0, 1, 1, -1, -1, 1, 1, 1, 2, 2, -1])
    majority = hitweave.evaluate(path, matching="double-majority")
    assert majority == hitweave.evaluate(path)
    assert counts(majority.overall.double_majority) == (2, 3)  # particles 2 and 3
    ran = CliRunner().invoke(app, ["evaluate", str(path), "--matching", "belle2", "--json"])
    overall = json.loads(ran.stdout)["overall"]
    assert (overall["efficiency"]["count"], overall["fakes"]["count"]) == (2, 1)  # 1 and 3
    assert overall["hit_efficiency"]["value"] == pytest.approx((2 / 6 + 2 / 3) / 2)
    assert overall["whole"]["value"] is None


def test_hits_of_a_measurement_table_weigh_by_their_kind(tmp_path):
    axes = {"ux": 0, "uy": 1, "uz": 0, "vx": 0, "vy": 0, "vz": 1, "sigma_u": 0.1}
    path = write(tmp_path, [1, 1, 1], [0, -1, 0], kind=["point", "strip", "wire"], **axes)
    overall = hitweave.evaluate(path, matching="belle2").overall
    assert overall.hit_efficiency.value == pytest.approx((4 + 1) / (4 + 2 + 1))


def test_wires_by_the_double_majority(simulated, belle2, tmp_path):
    path = hitweave.reconstruct(simulated, tmp_path / "tracks.parquet").path
    pairs, tracks, particles = Counter(), Counter(), Counter()
    for events in read_events(path, belle2):
        hits = events.hits
        rows = zip(events.event_id[hits.group], hits["track_id"], hits["particle_id"], strict=True)
        for event, track, particle in rows:
            pairs[event, track, particle] += 1
            tracks[event, track] += 1
            particles[event, particle] += 1
    wanted = {key for key, size in particles.items() if key[1] and size >= 3}
    found = {
        (event, particle)
        for (event, track, particle), shared in pairs.items()
        if track >= 0 and 2 * shared > max(tracks[event, track], particles[event, particle])
    }
    figures = hitweave.evaluate(path, tmp_path / "report.html", matching="double-majority")
    assert counts(figures.overall.double_majority) == (len(found & wanted), len(wanted))
    assert figures.fit.pulls["phi"].width == pytest.approx(1, abs=0.4)
    assert hitweave.evaluate(path, matching="belle2") == hitweave.evaluate(path)


@pytest.mark.parametrize(
    ("detector", "options", "bends"), [("trackml", {"pileup": 2}, True), ("redvid", {}, False)]
)
def test_fitted_points_by_belle2s_rule(tmp_path, detector, options, bends):
    """With the true groups, both rules match the same tracks, so they see the same fits."""
    path = tmp_path / "events.parquet"
    hitweave.simulate(path, detector=detector, events=1, seed=1, **options)
    tracks = hitweave.reconstruct(path, tmp_path / "tracks.parquet", groups="truth")
    overall = hitweave.evaluate(tracks, tmp_path / "report.html", matching="belle2").overall
    fit = hitweave.evaluate(tracks).fit
    assert overall.purity.value == 1
    assert overall.unfitted == fit.unfitted
    assert overall.charge_efficiency == fit.charge_efficiency
    assert overall.pulls["phi"] == fit.pulls["phi"]
    assert bool(overall.whole.total) == bool(overall.compared.total) == bends


def test_a_rule_that_cannot_be_applied_is_refused(tmp_path):
    path = write(tmp_path, [1, 1, 1], [0, 0, 0])
    with pytest.raises(hitweave.InputError, match="belle2 or double-majority, and not 'lhc'"):
        hitweave.evaluate(path, matching="lhc")
    (tmp_path / "a-particles.csv").unlink()
    with pytest.raises(hitweave.InputError, match="needs a table of particles"):
        hitweave.evaluate(path, matching="belle2")
    flow = hitweave.simulate(tmp_path / "flow.parquet", detector="cld", events=1, seed=1)
    with pytest.raises(hitweave.InputError, match="--matching is for tracks"):
        hitweave.evaluate(flow, matching="belle2")
