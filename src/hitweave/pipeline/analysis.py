"""What an analysis takes from fitted tracks: their perigees, vertices and jets."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hypotheses import fit_named, further_fits, prefixed
from hitweave.fitting.perigee import PERIGEE_COLUMNS, reference_point, with_perigees
from hitweave.flow.jet_definition import JetDefinition
from hitweave.pipeline.unmeasured import without_unmeasured
from hitweave.vertexing.track_times import with_times


@dataclass(frozen=True)
class Analysis:
    """Call it with a batch of reconstructed events."""

    perigee: str | None = None  # the reference point as "x,y,z", if the user gave one
    jets: str | None = None  # their definition, unless they are particle flow's usual ones
    vertices: bool = False

    @classmethod
    def of(
        cls,
        detector: Detector,
        perigee: Sequence[float] | str | None,
        *,
        jets: str | None = None,
        vertices: bool = False,
    ) -> Self:
        """From a user's options, which it checks."""
        if perigee is not None and detector.reduced:
            raise InputError(f"Tracks of the reduced detector '{detector.name}' have no perigee.")
        if vertices and detector.reduced:
            raise InputError(
                f"The reduced detector '{detector.name}' has no track states, so no --vertices."
            )
        point = reference_point(perigee, detector)
        if jets is not None:
            JetDefinition.parse(jets)
        return cls(
            None if perigee is None else ",".join(map(str, point.tolist())),
            jets=jets,
            vertices=vertices,
        )

    def options(self) -> dict[str, Any]:
        """Those that are not the default, for the metadata."""
        return {name: value for name, value in asdict(self).items() if value}

    def __call__(self, events: Events, detector: Detector) -> Events:
        events = self._of_tracks(events, detector)
        if self.vertices:
            from hitweave.pipeline.vertices import with_vertices  # as for jets

            events = with_vertices(events, detector)
        return without_unmeasured(with_chosen_jets(events, detector, self.jets))

    def _of_tracks(self, events: Events, detector: Detector) -> Events:
        if events.tracks is None or detector.reduced:
            return events
        point = reference_point(self.perigee, detector)
        tracks = with_perigees(events.tracks, detector, point)
        for name in further_fits(tracks.columns):
            tracks = _with_perigees_of(name, tracks, detector, point)
        return with_times(replace(events, tracks=tracks), detector)


def _with_perigees_of(
    name: str, tracks: Collection, detector: Detector, point: Array
) -> Collection:
    """A further fit's own, for the tracks where it has another mass."""
    rows = np.flatnonzero(tracks[f"{name}_mass"] != tracks["mass"])
    columns = {key: tracks[key].copy() for key in PERIGEE_COLUMNS}
    if len(rows):
        moved = with_perigees(fit_named(tracks, name).take(rows), detector, point)
        for key, values in columns.items():
            values[rows] = moved[key]
    return tracks.with_columns(**prefixed(name, columns))


def with_chosen_jets(events: Events, detector: Detector, definition: str | None) -> Events:
    if definition is None:
        return events
    from hitweave.pipeline.jets import with_jets  # tracking starts sooner without it

    if not detector.measures_momentum and "candidates" not in events.flow:
        raise InputError(f"Jets need momenta, which the detector '{detector.name}' does not give.")
    return with_jets(with_missing_perigees(events, detector), JetDefinition.parse(definition))


def with_missing_perigees(events: Events, detector: Detector) -> Events:
    """The tracks of release 0.1.0, and of other programs, come without."""
    if events.tracks is None or "d0" in events.tracks:
        return events
    return Analysis()(events, detector)
