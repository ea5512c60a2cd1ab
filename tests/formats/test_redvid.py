import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from reduced_detectors import changed

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.formats.read import read_events
from hitweave.simulation.simulate import simulate_events

REQUIRED = "event_id;sub_detector_id;sub_detector_type;hit_id;hit_r;hit_theta;hit_z"
PRESETS = ("redvid", "redvid-linear", "redvid-uniform")


def read(path, name="redvid"):
    return Events.concatenate(list(read_events(path, load_detector(name))))


def test_rows_become_points_on_layers(tmp_path):
    rows = ['5;1;"short-strip";8;1.5;0;-2.1;0;a', "5;6;long_strip;3;2;1.5707963;9.9;-1;b"]
    (tmp_path / "a.csv").write_text("\n".join([f"{REQUIRED};track_id;note", *rows]))

    (events,) = read_events(tmp_path / "a.csv", load_detector("redvid"))

    hits = events.hits
    assert np.c_[hits["x"], hits["y"], hits["z"]].ravel() == pytest.approx(
        [1.5, 0, -2.1, 0, 2, 9.9], abs=1e-6
    )
    assert (hits["layer"].tolist(), hits["particle_id"].tolist()) == ([1, 16], [1, 0])
    assert events.particles is None and events.unknown["hits"].to_pydict() == {"note": ["a", "b"]}


@pytest.mark.parametrize("suffix", [".csv.gz", ".parquet"])
@pytest.mark.parametrize("name", [*PRESETS, "redvid-2d", "noisy"])
def test_what_is_written_is_read_back(tmp_path, name, suffix):
    if name == "noisy":
        name = tmp_path / "noisy.toml"
        name.write_text(
            'name = "noisy"\n[reduced]\ntrack_type = "linear"\nnoise = 0.3\n'
            "hit_smearing = [0.3, 0.01, 0.3]\nbarrel = { layers = 4, first = 2 }"
        )
    made = simulate_events(load_detector(name), events=range(40))
    result = hitweave.simulate(tmp_path / f"a{suffix}", detector=name, events=40)

    events = read(result.path, name)

    assert "event_id" in result.to_arrow().schema.names
    for collection in ("hits", "particles"):
        for key, column in getattr(made, collection).columns.items():
            np.testing.assert_allclose(getattr(events, collection)[key], column, atol=1e-5)


def test_truth_row_order_and_ids_change_no_track(tmp_path):
    table = hitweave.simulate(tmp_path / "a.csv", detector="redvid", events=3).to_arrow()
    bare = table.select(REQUIRED.split(";")).take(np.random.default_rng(0).permutation(len(table)))
    bare = bare.set_column(3, "hit_id", pa.array(np.arange(len(bare))))
    pyarrow.csv.write_csv(bare, tmp_path / "b.csv")

    def tracks(name):
        return hitweave.reconstruct(tmp_path / name).to_arrow()["tracks"].combine_chunks().flatten()

    full, blind = tracks("a.csv"), tracks("b.csv")
    assert len(full) > 100 and full.field("twist") == blind.field("twist")
    assert not {"px", "charge", "mass"} & {field.name for field in full.type}


@pytest.mark.parametrize("generator", ["3", "50-100"])
@pytest.mark.parametrize("name", PRESETS)
def test_another_type_of_track_is_told_from_the_hits_alone(tmp_path, name, generator):
    made = hitweave.simulate(tmp_path / "a.csv", detector=name, generator=generator, events=4)
    bare = made.to_arrow().select(REQUIRED.split(";"))

    assert len(read(bare, name)) == 4
    for other in {*PRESETS} - {name}:
        with pytest.raises(InputError, match=f"such as {name}\\.$"):
            read(bare, other)


def test_a_flat_table_gets_its_layers_from_its_positions():
    detector = changed("redvid-linear")
    hits = simulate_events(detector, events=range(20)).hits
    table = pa.table({"event_id": hits.group, **hits.only(["hit_id", *"xyz"]).columns})

    assert (read(table, "redvid-linear").hits["layer"] == hits["layer"]).mean() > 0.998


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0;10;short_strip;0;1;1;2", "'sub_detector_id' has 10"),
        ("0;0;pixel;0;1;1;2", "'sub_detector_type' has pixel"),
        ("0;0;short_strip;0;1;1;0.6", "'hit_z' has 0.6, which puts the hit far from its layer"),
        ("0;0;barrel;0;3;1;0.6", "'hit_r' has 3"),
        ("0;0;short_strip;0;;1;2", "'hit_r' has a null"),
    ],
)
def test_a_wrong_row_is_refused(tmp_path, row, cause):
    (tmp_path / "a.csv").write_text(f"{REQUIRED}\n{row}")

    with pytest.raises(InputError, match=cause):
        hitweave.reconstruct(tmp_path / "a.csv")


def test_what_a_reduced_detector_cannot_do_is_refused(tmp_path):
    path = hitweave.simulate(tmp_path / "a.csv", detector="redvid", events=1).path

    with pytest.raises(InputError, match="need a reduced detector"):
        hitweave.reconstruct(path, detector="trackml")
    with pytest.raises(InputError, match="no field"):
        hitweave.reconstruct(path, field=2.0)
    with pytest.raises(InputError, match="no calibration"):
        hitweave.calibrate(path)
    with pytest.raises(InputError, match="no training"):
        hitweave.train("weave", tmp_path / "model", minutes=1, detector="redvid")


def test_a_header_alone_has_no_events(tmp_path):
    (tmp_path / "a.csv").write_text(REQUIRED)

    assert hitweave.reconstruct(tmp_path / "a.csv").n_events == 0


def test_rows_of_redvid_itself(reference_data):
    events = read(reference_data / "redvid/linear_10to50_event0_first8rows.csv", "redvid-linear")

    assert events.hits["particle_id"].tolist() == [1, 6, 7, 8, 9, 10, 11, 12]
    first = {name: column[0] for name, column in events.particles.columns.items()}
    assert (first["azimuthal_const"], first["azimuthal_coeff"]) == (2.583087, 0)
    with pytest.raises(InputError, match="far from its layer"):
        read(reference_data / "redvid/helical_50to100_10rows_hits_minmax_scaled.csv")
