from pathlib import Path

import pytest

import hitweave
from hitweave import InputError


@pytest.mark.parametrize("events", [None, 5, range(3, 9)])
def test_commands_read_parts_as_one_input(here, text, events):
    parts = hitweave.convert("events.parquet", "parts/")
    options = {"groups": "truth", "events": events}
    one = hitweave.reconstruct("events.parquet", "one.parquet", **options)
    folder = hitweave.reconstruct(parts, "tracks/", **options)
    assert text(folder) == text(one)
    assert hitweave.evaluate("tracks/").to_dict() == hitweave.evaluate(one).to_dict()
    assert hitweave.show("tracks", events=range(4, 5)).to_text() == str(
        hitweave.show(one, events=range(4, 5))
    )


def test_parts_name_their_detector_and_take_a_table_of_groups(here):
    hitweave.simulate("parts/", detector="redvid", generator="2", events=300)
    found = hitweave.reconstruct("parts", "groups.csv", groups="truth")
    again = hitweave.reconstruct("parts", groups="groups.csv")
    assert (again.metadata["detector"], again.n_tracks) == ("redvid", found.n_tracks)


def test_a_missing_part_is_noticed_and_an_input_is_kept(here):
    hitweave.convert("events.parquet", "parts/")
    with pytest.raises(InputError, match="is an input"):
        hitweave.convert("parts", "parts/")
    Path("parts/part-00000003.parquet").unlink()
    with pytest.raises(InputError, match="has 11 parts where 12 were written"):
        hitweave.convert("parts")
    assert hitweave.convert("parts/part-*.parquet").n_events == 11


def test_mlpf_files_are_replaced_only_if_they_are_ours(here):
    import awkward as ak

    events = hitweave.simulate("cld.parquet", detector="cld", generator="singles", events=1)
    for _ in range(2):
        hitweave.convert(events, "ours.parquet", format="mlpf")
    stored = ak.from_parquet("ours.parquet")
    ak.to_parquet(ak.Record({name: stored[name] for name in stored.fields}, attrs={}), "x.parquet")
    for out in ("x.parquet", "events.parquet"):
        with pytest.raises(InputError, match="exists and is not"):
            hitweave.convert(events, out, format="mlpf")
