"""Follow references to tracks. A file holds the same tracks at several stages of their fit."""

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import first_of_each, marked, pick, ranges
from hitweave.formats.edm4hep.podio import Entries, PodioFile


def track_collections(file: PodioFile) -> list[str]:
    return file.with_members("trackStates_begin")


def track_places(entries: Entries, collection: str, relation: str, tracks: str) -> Collection:
    """A relation's pointers, with the `index` of each track in `tracks`, or -1."""
    pointers = entries.pointers(collection, relation)
    places, group = np.full(len(pointers), -1), pointers.group
    for name, mine in entries.by_target(pointers):
        if name != tracks and not all(_lists_hits(entries.file, c) for c in (name, tracks)):
            raise InputError(
                f"{entries.file.path}: {collection} refers to {name}, and the file lacks the hits"
                f" that would match those to the tracks of {tracks}."
            )
        index = pointers["index"][mine]
        rows = entries.rows_in(entries.unchecked(name, n="ndf"), group[mine], index, collection)
        places[mine] = index if name == tracks else _same_tracks(entries, name, tracks)[rows]
    return pointers.with_columns(index=places)


def _lists_hits(file: PodioFile, tracks: str) -> bool:
    return tracks in track_collections(file) and file.has_relation(tracks, "trackerHits")


def _same_tracks(entries: Entries, other: str, tracks: str) -> Array:
    """For each track of `other`, the place of the one in `tracks` that is mostly of its hits."""
    (theirs, their_hits), (ours, our_hits) = (_hits(entries, name) for name in (other, tracks))
    keys = np.unique(np.concatenate([their_hits, our_hits]), axis=0, return_inverse=True)[1]
    their_keys, our_keys = np.split(keys.ravel(), [len(theirs)])
    order = np.argsort(our_keys)
    first = np.searchsorted(our_keys[order], their_keys)
    shared = ranges(first, np.searchsorted(our_keys[order], their_keys, "right") - first)
    pairs = np.column_stack([theirs[shared.group], ours[order[shared["row"]]]])
    pairs, n_shared = np.unique(pairs, axis=0, return_counts=True)
    most = 2 * n_shared > np.bincount(ours)[pairs[:, 1]]
    n_other, own = len(entries.unchecked(other, n="ndf")), entries.unchecked(tracks, n="ndf")
    best = first_of_each(pairs[most, 0], n_other, -n_shared[most])
    return pick(own.place[pairs[most, 1]], best, -1)


def _hits(entries: Entries, tracks: str) -> tuple[Array, Array]:
    """For each hit on a track: the track's row, and the hit's event, collection and index."""
    pointers = entries.pointers(tracks, "trackerHits")
    used = entries.spans(tracks, "trackerHits", pointers)
    hits = np.column_stack([pointers.group, pointers["id"], pointers["index"]])[used["row"]]
    real, rows = hits[:, 2] >= 0, entries.unchecked(tracks, n="ndf")
    listed = marked(used["owner"][real], len(rows))
    entries.refuse(rows.group, ~listed, f"a track of {tracks} has no hits to be known by")
    return used["owner"][real], hits[real]
