import json
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot

import hitweave
from hitweave import InputError
from hitweave.cli.printing import print_result
from hitweave.evaluation.run_quality import QualityTally
from hitweave.execution import chunks
from hitweave.execution.result import save


def event(chi2, ndf, status):
    hits = [{"layer": k, "track_id": t} for k, t in [(0, 0), (-1, -1), (3, -1), (2, 0), (1, 0)]]
    rows = zip(chi2, ndf, status, strict=True)
    tracks = [{"chi2": c, "ndf": n, "status": s} for c, n, s in rows]
    return pa.Table.from_pylist([{"hits": hits, "tracks": tracks}])


def test_only_fitted_tracks_with_degrees_of_freedom_count():
    tally = QualityTally()
    assert set(asdict(tally.figures()).values()) == {None, 0}
    status = ["fitted"] * 5 + ["diverged"]
    tally.add(event([0.0, 4.0, 8.0, np.inf, 7.0, 90.0], [2.0, 2.0, 2.0, 2.0, 0.0, 1.0], status))
    quality = tally.figures()
    assert (quality.hits_on_tracks, quality.hits_on_no_layer) == (0.6, 0.2)
    assert (quality.n_tracks, quality.n_fitted_tracks) == (6, 5)
    assert quality.median_chi2_ndf == pytest.approx(3, rel=0.002)


def test_merged_tallies_give_the_median_of_all():
    values, whole = np.random.default_rng(1).lognormal(size=301), QualityTally()
    for own in np.split(np.sort(values), [7, 200]):
        (part := QualityTally()).add(event(3 * own, [3.0] * len(own), ["fitted"] * len(own)))
        whole.merge(json.loads(json.dumps(part.to_json())))
    assert whole.figures().median_chi2_ndf == pytest.approx(np.median(values), rel=0.002)


def test_every_output_has_the_figures_of_the_whole_run(simulated, tmp_path, monkeypatch):
    in_memory = hitweave.reconstruct(simulated, groups="truth")
    events, quality = in_memory.to_arrow().to_pylist(), in_memory.to_dict()["quality"]
    on_track = [hit["track_id"] >= 0 for event in events for hit in event["hits"]]
    fitted = [t for event in events for t in event["tracks"] if t["status"] == "fitted"]
    assert quality["hits_on_tracks"] == sum(on_track) / len(on_track)
    median = np.median([track["chi2"] / track["ndf"] for track in fitted])
    assert quality["median_chi2_ndf"] == pytest.approx(median, rel=0.002)

    monkeypatch.setattr(chunks, "CHUNK_BYTES", 10_000)
    for name in ("a.parquet", "a.root", "a.csv"):
        options = {"groups": "truth", "batch_hits": 2000, "threads": 2}
        assert (
            hitweave.reconstruct(simulated, tmp_path / name, **options).quality == in_memory.quality
        )
    with uproot.open(tmp_path / "a.root") as file:
        texts = [file["hitweave"], in_memory.table.schema.metadata[b"hitweave"]]
    texts += [
        read(tmp_path / "a.parquet").metadata[b"hitweave"]
        for read in (pq.read_schema, pq.read_metadata)
    ]
    assert [json.loads(text)["quality"] for text in texts] == [quality] * 4
    assert hitweave.convert(simulated).quality is None


def test_a_review_adds_to_the_summary_or_refuses(reconstructed, tmp_path, capsys):
    def review(quality):
        return {"field": "uniform, 2 T", "notes": [f"Look at {quality.n_tracks} tracks."]}

    def refuse(quality):
        raise InputError("No.")

    arguments = ([reconstructed.to_arrow()], tmp_path / "a.parquet", reconstructed.metadata)
    with pytest.raises(InputError):
        save(*arguments, review=refuse)
    assert not list(tmp_path.iterdir())
    print_result(result := save(*arguments, review=review), as_json=False)
    first, figures = capsys.readouterr().out.splitlines()
    assert first.endswith(", field uniform, 2 T).")
    assert f"{result.quality.hits_on_tracks:.1%} of hits on tracks, 0.0% of hits on no" in figures
    notes = [f"Look at {reconstructed.n_tracks} tracks."]
    assert json.loads(pq.read_schema(result.path).metadata[b"hitweave"])["notes"] == notes
