import numpy as np
import pandas as pd
import pytest

from hitweave.errors import InputError

# As in TrackML: the vertex from bit 52, and the particle from bit 36.
IDS = np.repeat((1 << 52) + (np.arange(1, 61) << 36), 4)
LONG = IDS + (100 << 52)


@pytest.mark.parametrize(
    ("ids", "name"),
    [
        ([f"{i:.5E}" for i in IDS], "h.csv"),
        ([f"{i:.14e}" for i in IDS], "h.csv"),
        ([f"{i:g}" for i in 1234567 + np.arange(240)], "h.csv"),
        ([float(f"{i:.5E}") for i in IDS], "h.parquet"),
        ([int(float(f"{i:.5E}")) for i in IDS], "h.csv"),
        (IDS // 10 * 10, "h.csv"),
        (LONG // 1000 * 1000, "h.parquet"),
    ],
    ids=range(7),
)
def test_rounded_ids_are_refused(point_table, saved, read_points, ids, name):
    with pytest.raises(InputError, match=r"column 'particle_id' has .*, which was rounded"):
        read_points(saved(point_table.assign(particle_id=ids), name))


def test_so_are_those_of_events_and_of_a_folders_truth(point_table, saved, read_points):
    with pytest.raises(InputError, match=r"data row 1: column 'event_id' has 2\.02701E\+11, which"):
        read_points(saved(point_table.assign(event_id="2.02701E+11"), "h.csv"))
    hits = point_table[:120].drop(columns="event_id")
    saved(hits[["hit_id"]].assign(particle_id="4.50360E+15"), "event1-truth.csv")
    with pytest.raises(InputError, match=r"event1-truth\.csv.*which was rounded"):
        read_points(saved(hits, "event1-hits.csv"))


@pytest.mark.parametrize(
    ("ids", "spell"),
    [
        (IDS, str),
        (LONG, str),
        (IDS, "{:.18e}".format),  # NumPy's savetxt
        (IDS, "{:.1f}".format),
        (np.full(240, 12_000_000), lambda _: "1.2e+07"),  # R
        (np.full(240, 12_345_670), lambda _: "1.234567E7"),  # Java
        (np.arange(240) * 10**15, str),
        (1_700_000_000_123_000_000 + np.arange(240) * 10**6, str),  # ns, to the millisecond
        (np.full(240, 123_456 * 10**9), str),
    ],
    ids=range(9),
)
def test_exact_ids_pass(point_table, saved, read_points, ids, spell):
    table = point_table.assign(particle_id=pd.Series(map(spell, ids.tolist())))
    assert read_points(saved(table, "h.csv")).hits["particle_id"].tolist() == ids.tolist()
