"""Add primary vertices and decays to reconstructed events."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.hypotheses import likeliest_fit
from hitweave.fitting.extrapolate import track_states
from hitweave.formats.collections import COLLECTIONS, list_name
from hitweave.vertexing.decays import find_decays
from hitweave.vertexing.fit import VertexFits
from hitweave.vertexing.primary import Primaries, find_primaries


def with_vertices(events: Events, detector: Detector) -> Events:
    if (tracks := events.tracks) is None:
        raise InputError(
            f"--vertices needs tracks that hitweave has fitted, and {events.source} came with its"
            " own: use --inputs hits or chain, or --model weave."
        )
    states = track_states(likeliest_fit(tracks), detector)
    primaries = find_primaries(events, states, detector)
    decays = find_decays(tracks, states, primaries, detector)
    return events.with_flow(**_vertices(primaries, tracks), **_decays(decays, tracks))


def _vertices(primaries: Primaries, tracks: Collection) -> dict[str, Collection]:
    listed = Collection(
        tracks.offsets,
        {"row": primaries.vertex, "track_id": tracks["track_id"], "track_weight": primaries.weight},
    )
    order = np.lexsort((tracks["track_id"], primaries.vertex, tracks.group))
    return _stored("vertices", primaries.vertices, listed.take(order[primaries.vertex[order] >= 0]))


def _decays(decays: Collection, tracks: Collection) -> dict[str, Collection]:
    parts = {name: decays[name] for name in VertexFits._fields}
    columns, listed = VertexFits(**parts | {"momenta": decays["momenta"].reshape(-1, 3)}).columns()
    listed |= {
        "row": decays.place.repeat(2),
        "track_id": tracks["track_id"][decays["tracks"].ravel()],
    }
    return _stored("decays", decays.with_columns(**columns), Collection(2 * decays.offsets, listed))


def _stored(name: str, rows: Collection, listed: Collection) -> dict[str, Collection]:
    """A collection and its lists, as `Events.flow` holds them."""
    layout = COLLECTIONS[name]
    lists = {
        list_name(name, k): Collection(listed.offsets, {"row": listed["row"], "value": listed[k]})
        for k in layout.lists
    }
    return {name: rows.only(list(layout.columns)), **lists}
