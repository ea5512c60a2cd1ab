import re

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hitweave.errors import InputError
from hitweave.formats import text
from hitweave.formats.defaults import Setup, implied_setup
from hitweave.formats.groups import open_groups
from hitweave.formats.opening import open_table


def loud_header(lines):
    header, rest = lines.split("\n", 1)
    return header.upper().replace("_", " ") + "\n" + rest


SAVED_AS = {
    "decimal commas": lambda table: table.to_csv(sep=";", decimal=",", index=False),
    "tabs": lambda table: table.to_csv(sep="\t", index=False),
    "pandas index": lambda table: table.to_csv(),
    "quoted": lambda table: table.to_csv(index=False, quoting=1),
    "NaN spelt out": lambda table: table.to_csv(index=False, na_rep="NaN"),
    "byte-order mark, CRLF": lambda table: "\ufeff" + table.to_csv(lineterminator="\r\n"),
    "title": lambda table: "Run 7, by event_id\n,,,\n\n" + table.to_csv(index=False),
    "blank rows": lambda table: table.to_csv(index=False).replace(
        "\n", "\n\n \n" + "," * 21 + "\n"
    ),
    "padded cells": lambda table: table.to_csv(index=False).replace(",", " , "),
    "capitals and spaces": lambda table: loud_header(table.to_csv(index=False)),
    "units": lambda table: table.rename(columns={"x": "X [mm]", "y": "y(mm)"}).to_csv(index=False),
    "other column order": lambda table: table[table.columns[::-1]].to_csv(index=False),
    "typographic minus": lambda table: table.to_csv(index=False).replace("-", "\N{MINUS SIGN}"),
    "no last line end": lambda table: table.to_csv(index=False).rstrip("\n"),
}


@pytest.mark.parametrize("block_bytes", [401, 1 << 20])
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_reads_the_same(
    hit_table, saved, read, tmp_path, monkeypatch, way, block_bytes
):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_bytes)
    path = tmp_path / "hits [1].txt"
    path.write_bytes(SAVED_AS[way](hit_table).encode())
    events, expected = read(path), read(saved(hit_table))
    assert_array_equal(events.hits.offsets, expected.hits.offsets)
    for name, values in expected.hits.columns.items():
        assert_array_equal(events.hits[name], values)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", [1, 2, 40])
def test_a_short_row_is_named_by_its_line(hit_table, read, tmp_path, monkeypatch, line, end):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 401)
    lines = hit_table.to_csv(index=False).splitlines()
    lines[line] = lines[line].rpartition(",")[0]
    (tmp_path / "hits.csv").write_bytes(end.join(["Title", *lines[:1], "", *lines[1:]]).encode())
    with pytest.raises(
        InputError, match=f"line {line + 3}: the row has 21 cells, and the header 22"
    ):
        read(tmp_path / "hits.csv")


@pytest.mark.parametrize("word", ["4,700", "4700 ns", "0x10", "{x}"])
def test_a_word_is_not_a_number(hit_table, saved, read, word):
    hit_table["tdc"] = hit_table.tdc.astype(object)
    hit_table.loc[21, "tdc"] = word
    with pytest.raises(InputError, match=re.escape(f"event 8: column 'tdc' has '{word}'")):
        read(saved(hit_table, "hits.csv"))


def test_another_unit_in_the_header_is_refused(hit_table, saved, read):
    with pytest.raises(InputError, match="column 'z' is in cm, and must be in mm"):
        read(saved(hit_table.rename(columns={"z": "z (cm)"}), "hits.csv"))


def test_a_row_without_an_event_is_named_by_its_number(hit_table, saved, read, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 401)
    hit_table.loc[30, "event_id"] = None
    with pytest.raises(InputError, match="data row 31: column 'event_id'"):
        read(saved(hit_table, "hits.csv"))


def test_groups_name_their_missing_column(hit_table, saved):
    path = saved(hit_table[["event_id", "hit_id"]], "groups.csv")
    with pytest.raises(InputError, match="'track_id' is missing"), open_groups(path):
        pass


@pytest.mark.parametrize("content", [b"", b"\x00\xff" * 500, b"a,b,c\n1,2,3\n"])
def test_other_files_are_refused(read, tmp_path, content):
    (tmp_path / "other.csv").write_bytes(content)
    with pytest.raises(InputError, match="column 'event_id' is missing"):
        read(tmp_path / "other.csv")


CAT = """\
cdchit_wire,cdchit_layer,cdchit_clayer,cdchit_tdc,cdchit_adc,cdchit_mc_px,cdchit_mc_py,cdchit_mc_pz,\
cdchit_mc_productionvertex_x,cdchit_mc_productionvertex_y,cdchit_mc_productionvertex_z,\
cdchit_mc_charge,objidx,is_signal,evt_id
10,1,9,4700,50,0.5,0.25,1.0,1.5,-2.0,3.0,-1.0,4.0,True,2
11,2,10,4710,51,0.0,0.0,0.0,0.0,0.0,0.0,0.0,0.0,False,1
12,3,11,4720,52,0.1,0.0,0.0,9.0,0.0,0.0,1.0,0.0,False,2
13,4,12,4730,53,0.5,0.25,1.0,1.5,-2.0,3.0,-1.0,4.0,True,2
"""


def test_cat_rows_are_numbered_within_their_event(read, tmp_path):
    path = tmp_path / "cat.csv"
    path.write_text(CAT)
    events = read(path)
    assert events.event_id.tolist() == [1, 2]
    assert events.hits["hit_id"].tolist() == [0, 0, 1, 2]
    assert events.hits["layer"].tolist() == [10, 9, 11, 12]
    assert events.hits["particle_id"].tolist() == [0, 4, 0, 4]
    assert events.particles.counts.tolist() == [0, 1]
    assert [events.particles[name][0] for name in ("vx", "vy", "px", "charge")] == [
        15,
        -20,
        0.5,
        -1,
    ]
    assert implied_setup(open_table(path)) == Setup("belle2", "basf2")

    path.write_text(CAT.replace("\n13,", "\n200,"))
    with pytest.raises(InputError, match="event 2: column 'cdchit_wire' has 200"):
        read(path)


def test_basf2_wires_lie_where_the_file_says(reference_data, read, belle2):
    path = reference_data / "belle2/basf2_cdchits.csv"
    hits, table = read(path).hits, pd.read_csv(path)
    wires = belle2.wires[belle2.wire_layers["first_wire"][hits["layer"]] + hits["wire"]]
    x = wires["x"] + wires["slope_x"] * 10 * table.cdchit_middle_z
    assert (x - 10 * table.cdchit_middle_x).abs().max() < 1


@pytest.mark.parametrize(("shift", "warned"), [(100, True), (6, False)])
def test_groups_of_other_events_are_pointed_out(hit_table, saved, read, caplog, shift, warned):
    groups = hit_table[["hit_id"]].assign(event_id=hit_table.event_id + shift, track_id=1)
    with open_groups(saved(groups, "groups.csv")) as groups_of:
        assert (groups_of(read(saved(hit_table))) < 0).all() == warned
    assert ("has none of these events" in caplog.text) == warned
