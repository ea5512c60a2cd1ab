"""A batch of events: what every stage takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hitweave.events.collection import Array, Collection


@dataclass(frozen=True)
class Events:
    """Consecutive events of one source. `schema.py` lists the columns."""

    source: str
    event_id: Array
    t0: Array  # ns: when each collision happened on the readout's clock
    hits: Collection
    particles: Collection | None = None
    tracks: Collection | None = None
    track_hits: Collection | None = None  # grouped by track, in order of flight

    def __len__(self) -> int:
        return len(self.event_id)

    def slice(self, start: int, stop: int) -> Self:
        stop = min(stop, len(self))
        tracks, track_hits = self.tracks, self.track_hits
        if tracks is not None and track_hits is not None:
            track_hits = track_hits.slice(tracks.offsets[start], tracks.offsets[stop])
        return replace(
            self,
            event_id=self.event_id[start:stop],
            t0=self.t0[start:stop],
            hits=self.hits.slice(start, stop),
            particles=None if self.particles is None else self.particles.slice(start, stop),
            tracks=None if tracks is None else tracks.slice(start, stop),
            track_hits=track_hits,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        collections = {
            name: Collection.concatenate([getattr(part, name) for part in parts])
            for name in ("hits", "particles", "tracks", "track_hits")
            if getattr(parts[0], name) is not None
        }
        event_id = np.concatenate([part.event_id for part in parts])
        return cls(parts[0].source, event_id, np.concatenate([p.t0 for p in parts]), **collections)
