"""A batch of events: what every stage takes and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    flow: Mapping[str, Collection] = field(default_factory=dict, kw_only=True)  # see `flow.py`
    # The same time by the tracks' wires, after reconstruction; NaN where none measures it.
    fitted_t0: Array | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.event_id)

    def with_flow(self, **collections: Collection) -> Self:
        return replace(self, flow={**self.flow, **collections})

    def slice(self, start: int, stop: int) -> Self:
        stop = min(stop, len(self))
        tracks, track_hits = self.tracks, self.track_hits
        if tracks is not None and track_hits is not None:
            track_hits = track_hits.slice(tracks.offsets[start], tracks.offsets[stop])
        return replace(
            self,
            event_id=self.event_id[start:stop],
            t0=self.t0[start:stop],
            fitted_t0=None if self.fitted_t0 is None else self.fitted_t0[start:stop],
            hits=self.hits.slice(start, stop),
            particles=None if self.particles is None else self.particles.slice(start, stop),
            tracks=None if tracks is None else tracks.slice(start, stop),
            track_hits=track_hits,
            flow={name: rows.slice(start, stop) for name, rows in self.flow.items()},
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        collections = {
            name: Collection.concatenate([getattr(part, name) for part in parts])
            for name in ("hits", "particles", "tracks", "track_hits")
            if getattr(parts[0], name) is not None
        }
        event_id = np.concatenate([part.event_id for part in parts])
        t0 = np.concatenate([part.t0 for part in parts])
        flow = {k: Collection.concatenate([p.flow[k] for p in parts]) for k in parts[0].flow}
        fitted = [part.fitted_t0 for part in parts if part.fitted_t0 is not None]
        fitted_t0 = np.concatenate(fitted) if len(fitted) == len(parts) else None
        return cls(parts[0].source, event_id, t0, **collections, flow=flow, fitted_t0=fitted_t0)
