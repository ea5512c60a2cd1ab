import json
import shutil
import threading
from dataclasses import asdict
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave import InputError
from hitweave.detectors.detector import load_detector
from hitweave.events.schema import TRUE_STATE
from hitweave.execution.threads import ordered_map
from hitweave.models.folder import load_model


def flat(table, name="hits"):
    """A collection of an event file as a flat table."""
    lists = table[name].combine_chunks()
    event_id = table["event_id"].take(pc.list_parent_indices(lists))
    return pa.Table.from_struct_array(lists.flatten()).add_column(0, "event_id", event_id)


def contents(result):
    """Every hit and track, as text: NaN equals NaN, and floats keep every digit."""
    table = result.to_arrow()
    hits = flat(table)
    # From a text table, the true states come back as text.
    hits = hits.cast(
        pa.schema(f.with_type(pa.float64()) if f.name in TRUE_STATE else f for f in hits.schema)
    )
    return repr([hits.to_pylist(), table.select(["event_id", "tracks"]).to_pylist()])


def test_simulation_depends_on_seed_and_event_number_alone(simulated):
    part = hitweave.simulate(events=range(4, 40), seed=5, threads=2).to_arrow()
    assert part[:8].equals(pq.read_table(simulated)[4:])
    assert (
        not hitweave.simulate(events=1, seed=6)
        .to_arrow()["hits"]
        .equals(pq.read_table(simulated)["hits"][:1])
    )


def test_the_result_describes_its_file(reconstructed):
    table = reconstructed.to_arrow()
    assert reconstructed.n_events == len(table) == 12
    assert reconstructed.n_hits == len(flat(table))
    assert reconstructed.n_tracks == len(flat(table, "tracks"))
    assert reconstructed.metadata["model_hash"].encode() in table.schema.metadata[b"hitweave"]
    assert hitweave.evaluate(reconstructed).overall.efficiency.value > 0.6


@pytest.mark.parametrize(("threads", "batch_hits"), [(1, 1), (3, 1), (2, 2500)])
def test_threads_and_batches_change_nothing(simulated, reconstructed, threads, batch_hits):
    again = hitweave.reconstruct(simulated, threads=threads, batch_hits=batch_hits)
    assert contents(again) == contents(reconstructed)


@pytest.mark.parametrize("name", ["hits.parquet", "hits.csv"])
def test_row_order_and_format_change_nothing(simulated, reconstructed, tmp_path, name):
    hits = flat(pq.read_table(simulated)).drop_columns("track_id")
    hits = hits.to_pandas().sample(frac=1, random_state=0)
    (hits.to_csv if name.endswith("csv") else hits.to_parquet)(tmp_path / name)
    assert contents(hitweave.reconstruct(tmp_path / name)) == contents(reconstructed)


def test_truth_and_hit_ids_change_nothing(simulated, reconstructed):
    hits = flat(pq.read_table(simulated)).drop_columns("particle_id")
    hits = hits.set_column(1, "hit_id", pc.subtract(10**6, hits["hit_id"]))
    found, expected = hitweave.reconstruct(hits).to_arrow(), reconstructed.to_arrow()
    assert flat(found)["track_id"] == flat(expected)["track_id"]
    np.testing.assert_array_equal(flat(found, "tracks")["px"], flat(expected, "tracks")["px"])


def test_an_output_is_an_input_too(reconstructed):
    assert contents(hitweave.reconstruct(reconstructed)) == contents(reconstructed)


def test_groups_from_a_table_equal_true_groups(simulated, tmp_path):
    truth = hitweave.reconstruct(simulated, tmp_path / "groups.csv", groups="truth")
    particle_id = flat(hitweave.reconstruct(simulated).to_arrow())["particle_id"].to_numpy()
    track_id = truth.to_arrow()["track_id"].to_numpy()
    np.testing.assert_array_equal(np.where(track_id < 10**9, track_id, 0), particle_id)
    from_table = hitweave.reconstruct(simulated, groups=truth.path)
    assert contents(from_table) == contents(hitweave.reconstruct(simulated, groups="truth"))
    with pytest.raises(InputError, match="is an input"):
        hitweave.reconstruct(simulated, truth.path, groups=truth.path)


def test_empty_and_tiny_events(simulated, tmp_path):
    table = pq.read_table(simulated)[:3]
    hits = flat(table).to_pandas()
    hits = pd.concat(
        [hits[hits.event_id == 1][:1], hits[(hits.event_id == 2) & (hits.particle_id == 0)]]
    )
    hits.to_parquet(tmp_path / "few-hits.parquet")
    pq.write_table(flat(table, "particles"), tmp_path / "few-particles.parquet")
    for batch_hits in (1, 10_000):
        found = hitweave.reconstruct(
            tmp_path / "few-hits.parquet", batch_hits=batch_hits
        ).to_arrow()
        assert pc.list_value_length(found["hits"]).to_pylist() == [0, 1, len(hits) - 1]
        assert pc.list_value_length(found["tracks"]).to_pylist()[:2] == [0, 0]
    assert len(hitweave.reconstruct(simulated, tmp_path / "none.parquet", events=0).to_arrow()) == 0


def test_several_inputs(simulated, tmp_path):
    paths = [tmp_path / folder / "hits.parquet" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        pq.write_table(flat(pq.read_table(simulated)[:2]), path)
    table = hitweave.reconstruct(paths, events=3).to_arrow()
    assert table["source"].to_pylist() == ["a/hits.parquet", "a/hits.parquet", "b/hits.parquet"]
    assert table["event_id"].to_pylist() == [0, 1, 0]
    with pytest.raises(InputError, match=r"event 0: .* repeat those of an earlier input"):
        hitweave.reconstruct([simulated, pq.read_table(simulated)])


def test_a_calibration_is_named_in_the_output_and_inherited(simulated, tmp_path):
    path = tmp_path / "run7.toml"
    derived = hitweave.calibrate(simulated, path)
    assert load_detector("belle2", path).calibration.dead_wires == derived.dead_wires
    first = hitweave.reconstruct(simulated, calibration=path, events=1)
    assert first.metadata["calibration"] == "run7"
    assert hitweave.reconstruct(first).metadata["calibration"] == "run7"
    assert hitweave.reconstruct(first, calibration="nominal").metadata["calibration"] == "nominal"
    with pytest.raises(InputError, match="different detectors or calibrations"):
        hitweave.reconstruct([simulated, first])


def test_a_model_folder_names_the_detector(simulated, tmp_path):
    folder = shutil.copytree(load_model("weave").folder, tmp_path / "model")
    card = json.loads((folder / "card.json").read_text())
    (folder / "card.json").write_text(json.dumps(card | {"detector": "upgrade"}))
    hits = flat(pq.read_table(simulated)[:1])
    with pytest.raises(InputError, match="trained for the detector 'upgrade'"):
        hitweave.reconstruct(hits, model=folder)
    assert hitweave.reconstruct(hits, model=folder, detector="belle2").n_events == 1
    assert hitweave.reconstruct(simulated, model=folder, events=1).metadata["detector"] == "belle2"


def test_an_evaluation_converts_to_arrow(reconstructed):
    evaluation = hitweave.evaluate(reconstructed)
    overall, *bins = evaluation.to_arrow().to_pylist()
    assert overall == {"axis": "overall", "low": None, "high": None, **asdict(evaluation.overall)}
    by_pt = [row["efficiency"]["total"] for row in bins if row["axis"] == "pt"]
    assert sum(by_pt) == evaluation.overall.efficiency.total


def test_the_cat_format_brings_its_calibration(reference_data):
    result = hitweave.reconstruct(reference_data / "belle2/basf2_cdchits.csv", detector="belle2")
    assert (result.n_events, result.metadata["calibration"]) == (4, "basf2")


def test_evaluation_needs_tracks(simulated):
    with pytest.raises(InputError, match="reconstruct it first"):
        hitweave.evaluate(simulated)


def test_threads_overlap_keep_order_and_stay_near():
    both, drawn = threading.Barrier(2, timeout=60), count()

    def work(item):
        if item < 2:
            both.wait()
        return item

    results = ordered_map(work, drawn, 2)
    assert [next(results) for _ in range(50)] == list(range(50))
    assert next(drawn) < 60
    results.close()


def test_prompt_tracks_keep_the_truth_that_their_pulls_need(tmp_path):
    events = hitweave.simulate(tmp_path / "events.parquet", generator="prompt", events=10, seed=3)
    tracks = hitweave.reconstruct(events, tmp_path / "tracks.parquet")
    assert hitweave.evaluate(tracks).to_dict()["overall"]["compared"]["value"] > 0.9
