"""What the first release wrote still opens whole: event files, models and a calibration."""

import hashlib
import json
import shutil
import tomllib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import uproot

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.models.folder import load_model

PARQUET = ["belle2-tracks", "cld-particles", "redvid-tracks", "trackml-tracks"]
EVENT_FILES = [*(f"{name}.parquet" for name in PARQUET), "belle2-tracks.root"]
OTHERS = ["belle2-model", "telescope-model", "telescope-aligned.toml", "telescope.toml"]
# The release's own count and total, of a figure from each file.
GRADES = {
    "belle2-tracks.parquet": (("overall", "efficiency"), 16, 18),
    "belle2-tracks.root": (("overall", "efficiency"), 16, 18),
    "cld-particles.parquet": (("candidates", "right_class"), 39, 40),
    "redvid-tracks.parquet": (("overall", "perfect"), 127, 131),
    "trackml-tracks.parquet": (("overall", "double_majority"), 181, 212),
}


@pytest.fixture(scope="module")
def released(reference_data):
    return reference_data.parent / "released" / "v1"


def leaves(name, array):
    """Each innermost column under its dotted name, and the lengths of the lists round it."""
    if pa.types.is_struct(array.type):
        for field, values in zip(array.type, array.flatten(), strict=True):
            yield from leaves(f"{name}.{field.name}", values)
    elif pa.types.is_list(array.type):
        yield f"{name} lengths", pc.list_value_length(array)
        yield from leaves(name, array.flatten())
    else:
        yield name, array


def columns_of(table):
    return dict(leaf for k in table.column_names for leaf in leaves(k, table[k].combine_chunks()))


def as_in_root(values):
    """A tree has NaN for a null, or -1 among integers."""
    null = np.nan if pa.types.is_floating(values.type) else -1
    return [null if value is None else value for value in values.to_pylist()]


def assert_holds(table, stored, listed):
    """A later version may add columns, but loses and changes none."""
    found = columns_of(table)
    for name, values in columns_of(stored).items():
        assert found[name].type == values.type, name
        np.testing.assert_equal(listed(found[name]), listed(values), err_msg=name)


def test_every_released_file_is_tested(released):
    assert sorted(path.name for path in released.iterdir()) == sorted(EVENT_FILES + OTHERS)


@pytest.mark.parametrize("suffix", [".parquet", ".root"])
@pytest.mark.parametrize("name", PARQUET)
def test_converting_keeps_every_value(released, tmp_path, name, suffix):
    stored = pq.read_table(path := released / f"{name}.parquet")
    result = hitweave.convert(path, tmp_path / f"out{suffix}")
    assert_holds(result.to_arrow(), stored, as_in_root if suffix == ".root" else pa.Array.to_pylist)
    metadata = json.loads(stored.schema.metadata[b"hitweave"])
    assert all(result.metadata[key] == metadata[key] for key in ("detector", "calibration"))


def test_the_root_file_gives_every_branch(released):
    with uproot.open(released / "belle2-tracks.root") as file:
        branches = file["events"].arrays(library="np")
        words = json.loads(file["hitweave_words"])
    found = {}
    for name, values in columns_of(hitweave.convert(file.file_path).to_arrow()).items():
        found[name.replace(".", "_")] = as_in_root(values)
    for name, values in branches.items():
        stored = np.concatenate([np.atleast_1d(event) for event in values])
        if name.endswith("_end"):
            lengths = stored - np.concatenate(branches[name.removesuffix("_end") + "_begin"])
            assert found[name.removesuffix("_end") + " lengths"] == lengths.tolist(), name
        elif name in ("nhits", "ntracks", "nparticles"):
            assert found[f"{name[1:]} lengths"] == stored.tolist(), name
        elif name in words:
            assert found[name] == [words[name][code] for code in stored], name
        elif not name.endswith("_begin") and not name.startswith("ntracks_"):
            np.testing.assert_array_equal(found[name], stored, err_msg=name)


@pytest.mark.parametrize("name", EVENT_FILES)
def test_evaluating_gives_the_releases_figures(released, name):
    (group, figure), count, total = GRADES[name]
    graded = hitweave.evaluate(released / name).to_dict()[group][figure]
    assert (graded["count"], graded["total"]) == (count, total)


def test_the_wire_model_finds_tracks(released):
    """The release had an efficiency of 0.965 and 0.006 fakes; these are three errors away."""
    events = hitweave.simulate(detector="belle2", generator="prompt", events=60, seed=1)
    result = hitweave.reconstruct(events, model=released / "belle2-model")
    overall = hitweave.evaluate(result).to_dict()["overall"]
    assert overall["efficiency"]["value"] > 0.935
    assert overall["fakes"]["value"] < 0.02


def test_the_telescope_model_finds_tracks_as_its_card_says(released):
    """The card has an efficiency of 0.9925 and 0.0045 fakes; these are three errors away."""
    detector = released / "telescope.toml"
    events = hitweave.simulate(detector=detector, events=10, seed=1)
    result = hitweave.reconstruct(events, model=released / "telescope-model")
    overall = hitweave.evaluate(result, detector=detector).to_dict()["overall"]
    assert overall["double_majority"]["value"] > 0.984
    assert overall["fakes"]["value"] < 0.011


def test_the_calibration_keeps_its_constants_and_undoes_their_moves(released):
    detector, calibration = released / "telescope.toml", released / "telescope-aligned.toml"
    stored = tomllib.loads(calibration.read_text())
    loaded = load_detector(detector, calibration).calibration.model_dump(mode="json")
    assert loaded["name"] == stored["name"]
    for read, written in zip(loaded["alignment"], stored["alignment"], strict=True):
        assert read.items() >= written.items()

    events = hitweave.simulate(detector=detector, events=1, seed=1).to_arrow()
    true = pa.Table.from_struct_array(events["hits"].combine_chunks().flatten())
    moves = [stored["alignment"][layer] for layer in true["layer"].to_pylist()]
    place = true["x"].to_numpy() + 1j * true["y"].to_numpy()
    shift, turn = np.array([(complex(*move["shift"]), move["turn"]) for move in moves]).T
    read = (place - shift) * np.exp(-1j * turn)

    def chi2(at, **options):
        hits = {name: true[name] for name in ("hit_id", "z", "particle_id")}
        hits = pa.table(hits | {"event_id": np.zeros(len(at), int), "x": at.real, "y": at.imag})
        result = hitweave.reconstruct(hits, detector=detector, groups="truth", **options)
        return np.nansum(columns_of(result.to_arrow())["tracks.chi2"].to_numpy(False))

    assert chi2(read, calibration=calibration) == pytest.approx(chi2(place), rel=1e-6)
    assert chi2(read) != pytest.approx(chi2(place), rel=1e-3)


@pytest.mark.parametrize("kind", ["encdec", "unet"])
def test_a_paper_model_of_the_release_keeps_its_features(kind, tmp_path):
    """Such a model differed from the shipped one only in its sizes, and in its design's preset."""
    folder = shutil.copytree(load_model(kind).folder, tmp_path / kind)
    design = json.loads((folder / "design.json").read_text()) | {"preset": "paper"}
    content = json.dumps(design).encode()
    (folder / "design.json").write_bytes(content)
    card = json.loads((folder / "card.json").read_text())
    card["files"]["design.json"] = hashlib.sha256(content).hexdigest()
    (folder / "card.json").write_text(json.dumps(card))
    events = hitweave.simulate(detector="redvid", events=2, seed=1)
    old, shipped = (hitweave.reconstruct(events, model=m).to_arrow() for m in (folder, kind))
    assert old["hits"] == shipped["hits"]
