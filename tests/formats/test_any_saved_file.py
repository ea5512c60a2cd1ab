"""Every kind of text input, saved in every way, and damaged at random."""

import gzip
import io
from functools import cache

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.formats import text
from hitweave.formats.arrow import to_arrow
from hitweave.formats.groups import open_groups
from hitweave.formats.read import read_events

KINDS = ("wires", "points", "trackml", "redvid", "cat", "groups")
TITLES = (
    "",
    "Run 7; März\n",
    "hits by event_id and hit_id\n\n",
    "# by, evt_id, event_id, hit_id\n",
)
CELLS = (
    *(
        "",
        "NaN",
        "inf",
        "-inf",
        "-1",
        "0",
        "0.5",
        "1e308",
        "-1e308",
        "1e-320",
        "x",
        '"',
        "\0",
        "{}",
    ),
    *(str(2**31), str(2**63 - 1), str(-(2**63)), str(2**64), "1,2", "--1", "\N{MINUS SIGN}"),
)
detector_named = cache(load_detector)
fuzzed = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def tables(hit_table, point_table):
    wires = hit_table[hit_table.subdetector == "cdc"].reset_index(drop=True)
    cat = {"evt_id": wires.event_id, "cdchit_clayer": wires.layer, "objidx": wires.particle_id}
    disc, track = np.tile(np.arange(5), 6), np.repeat(np.arange(6), 5)
    redvid = {"event_id": track // 3, "hit_id": np.arange(30), "track_id": track}
    redvid |= {"sub_detector_type": "short_strip", "sub_detector_id": 2 * disc, "hit_z": disc + 2}
    redvid |= {"hit_r": (disc + 2) * (track + 1) / 16, "hit_theta": (disc + 2) / (1 + track / 4)}
    return {
        "wires": hit_table,
        "points": point_table,
        "trackml": point_table[["hit_id", "x", "y", "z"]][:120],
        "redvid": pd.DataFrame(redvid),
        "cat": pd.DataFrame(cat | {f"cdchit_{k}": wires[k] for k in ("wire", "tdc", "adc")}),
        "groups": hit_table[["event_id", "hit_id"]].assign(track_id=hit_table.particle_id - 1),
    }


@pytest.fixture
def read_as(tmp_path, hit_table, saved, read):
    """The hits that a file's bytes give, in an order of their own."""
    grouped = read(saved(hit_table))

    def read_as(kind, content, ending=".csv"):
        path = tmp_path / (("event000000002-hits" if kind == "trackml" else kind) + ending)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if kind == "groups":
            with open_groups(path) as groups_of:
                return pd.DataFrame({"track_id": groups_of(grouped)})
        name = {"wires": "belle2", "cat": "belle2", "redvid": "redvid"}.get(kind, "trackml")
        if not (batches := list(read_events(path, detector_named(name)))):
            return pd.DataFrame()
        events = Events.concatenate(batches)
        hits = pd.DataFrame({"event_id": events.event_id[events.hits.group], **events.hits.columns})
        hits = hits.drop(columns="hit_id") if kind == "cat" else hits  # its ids are row numbers
        return hits.sort_values(list(hits), ignore_index=True)

    return read_as


def as_csv(table):
    return table.to_csv(index=False)


def assert_one_sentence(error):
    message = str(error)
    assert message.endswith(".") and len(message.splitlines()) == 1 and len(message) < 500


@pytest.mark.parametrize("kind", KINDS)
@settings(fuzzed, max_examples=8)
@given(
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    title=st.sampled_from(TITLES),
    line_end=st.sampled_from(["\n", "\r\n", "\n\n", "\r\n \r\n"]),
    header=st.sampled_from([str, str.upper, lambda name: " " + name.title().replace("_", " ")]),
    switches=st.tuples(*[st.booleans()] * 4),
    seed=st.integers(0, 99),
)
def test_any_mix_of_habits_reads_as_the_clean_file(
    tables, read_as, kind, marks, title, line_end, header, switches, seed
):
    index, quoted, mark, zipped = switches
    table = tables[kind].sample(frac=1, random_state=seed).sample(frac=1, random_state=seed, axis=1)
    rows = table.rename(columns=header).to_csv(
        sep=marks[0], decimal=marks[1], index=index, quoting=int(quoted)
    )
    content = ("\ufeff" * mark + (title + rows).replace("\n", line_end)).encode()
    got = read_as(kind, *((gzip.compress(content), ".csv.gz") if zipped else (content,)))
    assert len(got) == len(table)
    pd.testing.assert_frame_equal(got, read_as(kind, as_csv(tables[kind])), check_exact=True)


@pytest.mark.parametrize(
    ("kind", "column"),
    [*zip(KINDS, ["tdc", "y", "y", "hit_z", "cdchit_tdc", "track_id"], strict=True)],
)
def test_each_fault_is_named(tables, read_as, kind, column):
    table, lines = tables[kind], as_csv(tables[kind]).splitlines()
    faults = {
        f"'{column}' is missing": as_csv(table.drop(columns=column)),
        f"'{column}' has a null or NaN": as_csv(table.assign(**{column: table[column].shift()})),
        "line 4: the row has": "\n".join([*lines[:3], lines[3].rpartition(",")[0], *lines[4:]]),
    }
    if kind != "cat":
        faults["'hit_id' has .* more than once"] = "\n".join([*lines, lines[2]])
    for cause, content in faults.items():
        with pytest.raises(InputError, match=cause) as refusal:
            read_as(kind, content)
        assert_one_sentence(refusal.value)
    with pytest.raises(InputError, match="ended before"):
        read_as(kind, gzip.compress(as_csv(table).encode())[:-9], ".csv.gz")


@pytest.mark.parametrize(
    ("kind", "n_rows", "columns", "factor", "cause"),
    [
        ("wires", 40, ["tdc"], 10, "tdc is in counts"),
        ("wires", 40, ["charge_v"], 1000, "thousands of electrons"),
        ("wires", 40, "xyz", 0.001, "lengths are in mm"),
        ("points", 4, "xyz", 0.1, "x, y and z are probably in centimetres"),
        ("trackml", 8, "xyz", 0.001, "x, y and z are probably in metres"),
        ("points", 240, "xy", 0.1, "centimetres"),
        ("redvid", 30, ["hit_theta"], 180 / np.pi, "angles are in radians"),
        ("redvid", 30, ["hit_r", "hit_z"], 10, "may not be rescaled"),
    ],
)
def test_wrong_units_are_named(tables, read_as, kind, n_rows, columns, factor, cause):
    table = tables[kind][:n_rows]
    scaled = table.assign(**{k: (table[k] * factor).astype(table[k].dtype) for k in columns})
    with pytest.raises(InputError, match=cause):
        read_as(kind, as_csv(scaled))


def test_z_alone_in_centimetres_is_named(reference_data, read_as):
    hits = pd.read_csv(min((reference_data / "trackml/pileup20").glob("*-hits*")))[::20]
    with pytest.raises(InputError, match="z is probably in centimetres"):
        read_as("trackml", as_csv(hits.assign(z=hits.z / 10)))


def test_late_wires_are_judged_from_the_events_own_time(hit_table, saved, read):
    events = read(saved(hit_table.assign(tdc=hit_table.tdc - 4000, t0=3930.0)))
    assert_array_equal(read(to_arrow(events)).t0, [3930] * 4)


@pytest.mark.parametrize("kind", KINDS)
@fuzzed
@given(
    cells=st.lists(
        st.tuples(st.integers(0, 23), st.integers(0, 21), st.sampled_from(CELLS)),
        min_size=1,
        max_size=3,
    )
)
def test_any_cell_is_read_or_refused_and_no_row_is_lost(tables, read_as, kind, cells):
    rows = [line.split(",") for line in as_csv(tables[kind]).splitlines()]
    for row, column, value in cells:
        rows[row + 1][column % len(rows[0])] = value
    try:
        got = read_as(kind, "\n".join(map(",".join, rows)))
    except InputError as error:
        assert_one_sentence(error)
    else:
        assert len(got) == len(tables[kind]) and not np.isinf(got.to_numpy(float)).any()


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".parquet", "-events.parquet"])
@fuzzed
@given(changes=st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=3)), min_size=1, max_size=3))
def test_damaged_bytes_are_read_or_refused(hit_table, events, read_as, ending, changes):
    stream = io.BytesIO()
    if ending == "-events.parquet":
        pq.write_table(to_arrow(events), stream)
    elif ending == ".parquet":
        hit_table.to_parquet(stream)
    else:
        zipped = {"method": "gzip", "mtime": 0} if ending == ".csv.gz" else None
        hit_table.to_csv(stream, compression=zipped)
    content = bytearray(stream.getvalue())
    for share, new in changes:
        place = int(share * len(content))
        content[place : place + max(len(new), 1)] = new
    try:
        read_as("wires", bytes(content), ending)
    except InputError as error:
        assert_one_sentence(error)


@pytest.mark.parametrize("kind", ["points", "trackml", "groups"])
@pytest.mark.parametrize(
    ("filling", "cause"), [(b"7", "line longer than"), (b" \n", "expands more than")]
)
def test_a_huge_archive_is_refused_early(tables, read_as, monkeypatch, kind, filling, cause):
    monkeypatch.setattr(text, "_ANY_EXPANSION_BYTES", 3 << 20)
    member = gzip.compress(filling * (1 << 20))
    # It ends too soon, so reading all of it would give another message.
    content = gzip.compress(as_csv(tables[kind]).encode()) + member * 50 + member[:99]
    with pytest.raises(InputError, match=cause):
        read_as(kind, content, ".csv.gz")


def test_an_endless_event_is_refused_before_its_end(read_as):
    content = "event_id,hit_id,layer,wire,tdc,adc\n" + "1,1,1,1,4700,9\n" * 400_000 + "cut"
    with pytest.raises(InputError, match="event 1: it has more rows than the limit of 200,000"):
        read_as("wires", content)
