"""Grade tracks against the truth.

    python -m benchmarks.layouts.score NAME-hits.parquet TRACKS.parquet

A track belongs to the particle that left more than half of its hits, and is a fake if there is
none. It finds that particle if it also has more than half of the particle's hits. A particle's
tracks beyond the first are clones. Fakes and clones are shares of all tracks.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .hits import first_of_each
from .transport import Array


class Truth(NamedTuple):
    """For each row of a table of hits, with one numbering of the particles of all events."""

    particle_id: Array  # 0 for noise
    counts: Array  # whether the hit's particle counts in the efficiency
    is_wire: Array
    pt: Array  # that of the hit's particle


class Score(NamedTuple):
    """A figure with nothing to measure it on is NaN. The last four are for found particles."""

    particles: int
    tracks: int
    efficiency: float
    fakes: float
    clones: float
    hit_efficiency: float
    wire_efficiency: float
    pt_median: float  # of the signed relative error
    pt_68: float  # of its size


def mean(values: Array) -> float:
    return float(values.mean()) if len(values) else np.nan


def quantile(values: Array, share: float) -> float:
    return float(np.quantile(values, share)) if len(values) else np.nan


def score(
    particle_id: Array,
    tracks: Sequence[Array],
    counts: Array | bool = True,
    is_wire: Array | bool = False,
    pt: Array | float = np.nan,
    track_pt: Array | float = np.nan,
) -> Score:
    """Grade `tracks`, each the rows of its hits. Only `track_pt` is not given hit by hit."""
    ids, first, particle = np.unique(particle_id, return_index=True, return_inverse=True)
    is_wire, size = np.broadcast_to(is_wire, len(particle)), np.bincount(particle)
    wanted = np.broadcast_to(counts, len(particle))[first] & (ids > 0)
    track = np.repeat(np.arange(len(tracks)), [len(rows) for rows in tracks])
    row = np.concatenate([np.empty(0, int), *tracks]).astype(int)
    track, row = np.unique([track, row], axis=1)  # a hit that a track lists twice counts once
    (its_track, its_particle), pair, shared = np.unique(
        [track, particle[row]], axis=1, return_inverse=True, return_counts=True
    )
    real = np.flatnonzero((2 * shared > np.bincount(track)[its_track]) & (ids[its_particle] > 0))
    best = real[first_of_each([its_particle[real]], -shared[real])]
    good = best[(2 * shared[best] > size[its_particle[best]]) & wanted[its_particle[best]]]
    found = its_particle[good]

    wires_shared = np.bincount(pair.ravel(), is_wire[row])[good]
    wires = np.bincount(particle, is_wire)[found]
    true_pt = np.broadcast_to(pt, len(particle))[first[found]]
    error = np.broadcast_to(track_pt, len(tracks))[its_track[good]] / true_pt - 1
    error = error[~np.isnan(error)]
    return Score(
        particles=int(wanted.sum()),
        tracks=len(tracks),
        efficiency=mean(np.isin(np.flatnonzero(wanted), found)),
        fakes=(len(tracks) - len(real)) / max(len(tracks), 1),
        clones=(len(real) - len(best)) / max(len(tracks), 1),
        hit_efficiency=mean(shared[good] / size[found]),
        wire_efficiency=mean(wires_shared[wires > 0] / wires[wires > 0]),
        pt_median=quantile(error, 0.5),
        pt_68=quantile(abs(error), 0.68),
    )


def rows_of(table: pa.Table, column: str, event_id: Array, ids: Array) -> Array:
    """The row of the table that has each event and id, or -1."""

    def key(events: Array, numbers: Array) -> pa.Array:
        return pa.array((np.asarray(events, "i8") << 32) + np.asarray(numbers, "i8"))

    rows = pc.index_in(key(event_id, ids), key(table["event_id"], table[column]))
    return rows.fill_null(-1).to_numpy()


def read_truth(hits_file: Path | str) -> Truth:
    hits = pq.read_table(hits_file)
    particles = pq.read_table("-particles".join(str(hits_file).rsplit("-hits", 1)))
    number = 1 + rows_of(particles, "particle_id", hits["event_id"], hits["particle_id"])
    kind = hits["kind"].to_numpy() if "kind" in hits.column_names else np.full(len(hits), "point")
    counts = np.append(False, particles["counts"])
    pt = np.append(np.nan, np.hypot(particles["px"], particles["py"]))
    return Truth(number, counts[number], kind == "wire", pt[number])


def score_file(hits_file: Path | str, event_file: Path | str) -> Score:
    """Grade every track of an event file, fitted or not, by its own list of hits."""
    events = pq.read_table(event_file, columns=["event_id", "tracks"]).combine_chunks()
    tracks = pc.list_flatten(events["tracks"])
    event_id = events["event_id"].to_numpy()[pc.list_parent_indices(events["tracks"])]
    lists, px, py = (pc.struct_field(tracks, name) for name in ("hit_id", "px", "py"))
    lengths = pc.list_value_length(lists).to_numpy()
    hits = pq.read_table(hits_file, columns=["event_id", "hit_id"])
    rows = rows_of(hits, "hit_id", np.repeat(event_id, lengths), pc.list_flatten(lists))
    if (rows < 0).any():
        raise ValueError(f"{event_file} has hits that {hits_file} lacks")
    truth, groups = read_truth(hits_file), np.split(rows, np.cumsum(lengths))[:-1]
    return score(truth.particle_id, groups, *truth[1:], np.hypot(px, py))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("hits")
    parser.add_argument("tracks")
    options = parser.parse_args()
    for name, value in score_file(options.hits, options.tracks)._asdict().items():
        print(f"{name:16}{value:.5g}")
