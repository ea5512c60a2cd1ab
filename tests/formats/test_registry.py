"""A new table format needs only its reader and an entry in the list."""

import pyarrow.parquet as pq

import hitweave
from hitweave.formats import registry
from hitweave.formats.flat import read_numbered

SPELLING = {"x": "gx", "y": "gy", "z": "gz"}


def read_own(table, detector, events, batch_hits):
    return read_numbered(table, "trigger", SPELLING, detector, events, batch_hits)


def test_an_entry_makes_a_format_known(tmp_path, monkeypatch):
    entry = registry.TableFormat(lambda table: "gx" in table, read_own, "trackml", None, "trigger")
    first, *others = registry.TABLE_FORMATS
    monkeypatch.setattr(registry, "TABLE_FORMATS", (first, entry, *others))
    path, out = tmp_path / "own.csv", tmp_path / "events.parquet"
    path.write_text("trigger,gx,gy,gz\n4,32,0,1\n4,72,0,2\n9,0,116,3\n")
    hitweave.convert(path, out)
    events = pq.read_table(out).to_pylist()
    assert {e["event_id"]: [hit["z"] for hit in e["hits"]] for e in events} == {4: [1, 2], 9: [3]}
    assert b'"detector": "trackml"' in pq.read_schema(out).metadata[b"hitweave"]
