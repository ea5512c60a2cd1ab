"""Hits in memory give what their file gives, and labels come back in the input's own order."""

import pickle
import subprocess
import sys

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import hitweave
from hitweave import InputError
from hitweave.formats.read import read_events

KEYS = ["event_id", "hit_id"]


@pytest.fixture(scope="module")
def made():
    return hitweave.simulate(generator="v0", events=4, seed=3, background=0.2)


@pytest.fixture(scope="module")
def expected(made):
    return hitweave.reconstruct(made)


@pytest.fixture(scope="module")
def hits(made):
    """Shuffled across events, under an index that repeats."""
    frame = made.to_pandas("hits").drop(columns=["source", "track_id"])
    frame = frame.loc[:, :"true_time"].sample(frac=1, random_state=0)
    return frame.set_axis([f"row {n // 2}" for n in range(len(frame))])


@pytest.fixture(scope="module")
def particles(made):
    return made.to_pandas("particles").loc[:, "event_id":"parent_pdg"]


def labels_by_join(result, rows):
    return rows[KEYS].merge(result.to_pandas("hits"), how="left")["track_id"].to_numpy()


def arrays(frame):
    return {name: column.to_numpy() for name, column in frame.items()}


def records(frame):
    numbers = frame.assign(subdetector=frame["subdetector"].to_numpy(str)).to_records(index=False)
    return numbers.astype([(k, "U3" if k == "subdetector" else ">f8") for k in frame])


KINDS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"subdetector": "category", "wire": "Int64"}),
    "keys in the index": lambda frame: frame.set_index(KEYS),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.table(arrays(frame)),
    "arrow stream": lambda frame: pa.RecordBatchReader.from_stream(pl.from_pandas(frame)),
    "dict": arrays,
    "tensors": lambda frame: arrays(frame) | {"tdc": torch.tensor(frame["tdc"].to_numpy())},
    "records": records,
    "awkward": lambda frame: ak.from_arrow(pa.table(arrays(frame))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_shuffled_rows_of_any_library_get_their_own_labels(kind, hits, expected):
    result = hitweave.reconstruct(KINDS[kind](hits))
    assert result.to_arrow("tracks")["px"] == expected.to_arrow("tracks")["px"]
    assert np.array_equal(result.labels(), labels_by_join(expected, hits))
    assert np.max(np.asarray(result.labels())) > 0


def test_labels_become_a_column_even_after_the_rows_have_moved(hits, expected):
    frame = hits.copy()
    result = pickle.loads(pickle.dumps(hitweave.reconstruct(frame)))
    assert result.labels().index.equals(frame.index)
    result = hitweave.reconstruct(frame)
    frame.iloc[:] = frame[::-1].copy().set_axis(frame.index)
    frame["found"] = result.labels()
    assert np.array_equal(frame["found"], labels_by_join(expected, frame))
    assert np.array_equal(result.labels(frame[::3]), frame["found"][::3])
    assert isinstance(result.labels(pl.from_pandas(frame)), pl.Series)
    with pytest.raises(InputError, match="has no hit -5"):
        result.labels(frame.assign(hit_id=-5))


def test_labels_of_files_of_several_inputs_and_of_chosen_events(hits, expected, tmp_path):
    hits = hits.loc[:, :"particle_id"]
    hits.to_csv(tmp_path / "hits.csv")
    others = hits.assign(event_id=3 - hits["event_id"])
    result = hitweave.reconstruct([tmp_path / "hits.csv", others], tmp_path / "out.parquet")
    whole = labels_by_join(expected, hits)
    assert [np.array_equal(labels, whole) for labels in result.labels()] == [True, True]
    own = result.to_pandas("hits")
    assert np.array_equal(result.labels(own), own["track_id"])
    with pytest.raises(InputError, match="need its column 'source'"):
        result.labels(hits)
    some = hitweave.reconstruct(hits, events=range(1, 3)).labels()
    assert np.array_equal(some, np.where(hits["event_id"].isin([1, 2]), whole, -1))


def test_lists_for_each_event_keep_their_shape_and_their_empty_events(made, expected):
    lists = made.to_awkward().hits
    lists = ak.concatenate([lists[:2], lists[:1, :0], lists[2:]])
    lists = lists[[name for name in lists.fields if name not in ("hit_id", "track_id")]]
    wanted = expected.labels().tolist()
    for given in (lists, ak.Array({name: lists[name] for name in lists.fields})):
        result = hitweave.reconstruct(given)
        assert result.to_pandas("events")["n_hits"].tolist() == ak.num(lists).tolist()
        assert ak.num(result.labels()).tolist() == ak.num(lists).tolist()
        assert ak.flatten(result.labels()).tolist() == wanted


def test_hits_with_particles_are_graded_as_their_file_is(hits, particles, expected):
    wanted = hitweave.evaluate(expected).to_dict()["overall"]
    for given in (
        (hits, particles),
        {"hits": arrays(hits), "particles": pl.from_pandas(particles)},
    ):
        assert hitweave.evaluate(hitweave.reconstruct(given)).to_dict()["overall"] == wanted
    labels = expected.labels(hits)
    for groups in (labels, labels.to_numpy(), hits[KEYS].assign(track_id=labels), expected):
        graded = hitweave.evaluate((hits, particles), groups=groups).to_dict()["overall"]
        assert graded["purity"] == wanted["purity"] and graded["purity"]["total"] > 5
    fitted = hitweave.reconstruct(hits, groups=labels)
    assert (
        fitted.n_tracks == expected.n_tracks and fitted.metadata["options"]["groups"] == "<table>"
    )
    assert hitweave.show((hits, particles), groups=labels, events=1).to_dict()


def test_batches_and_awkward_results_go_back_in(made, expected, belle2):
    wanted = expected.to_arrow()
    batches = read_events(made.table, belle2, batch_hits=300)
    assert repr(hitweave.reconstruct(batches).to_arrow().to_pylist()) == repr(wanted.to_pylist())
    (whole,) = read_events(wanted, belle2)
    assert (
        hitweave.convert(whole.slice(1, 3))
        .to_arrow("tracks")["particle_id"]
        .equals(hitweave.convert(expected, events=range(1, 3)).to_arrow("tracks")["particle_id"])
    )
    assert (
        hitweave.evaluate(expected.to_awkward()).to_dict() == hitweave.evaluate(expected).to_dict()
    )
    points = hitweave.simulate(detector="redvid", events=2)
    assert hitweave.convert(points.to_awkward()[1:]).metadata["detector"] == "redvid"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="tdc"), "column 'tdc' is missing"),
        (lambda frame: frame.assign(note=[1, *["a"] * (len(frame) - 1)]), "'note' cannot be read"),
        (lambda frame: pd.concat([frame, frame["tdc"]], axis=1), "'tdc' appears twice"),
        (lambda frame: arrays(frame) | {"tdc": [1, 2]}, "'tdc' has 2 rows"),
        (lambda frame: frame.to_numpy(), "not of the type ndarray"),
        (lambda frame: frame["tdc"], "not of the type Series"),
        (lambda frame: {"hits": frame, "truth": frame}, "and not 'truth'"),
        (lambda frame: ak.Array({"x": [[1.0]], "y": [[]]}), "differ in length"),
    ],
)
def test_a_bad_frame_is_refused_with_its_cause(hits, change, message):
    with pytest.raises(InputError, match=message):
        hitweave.reconstruct(change(hits))


def test_labels_in_doubt_are_refused(hits, expected):
    labels = expected.labels(hits)
    with pytest.raises(InputError, match="another index"):
        hitweave.reconstruct(hits, groups=labels[::-1])
    with pytest.raises(InputError, match="have 3 labels"):
        hitweave.reconstruct(hits, groups=[1, 2, 3])


def test_skipping_bad_events_says_where_it_does_not_apply(simulated, caplog):
    hitweave.convert(simulated, skip_bad_events=True, events=1)
    assert "--skip-bad-events does not apply to" in caplog.text and simulated.name in caplog.text


def test_no_library_of_frames_is_imported_for_a_start():
    code = "import sys, hitweave.api.reconstruct, hitweave.api.dataset; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "polars", "awkward", "torch"} & {*loaded}
