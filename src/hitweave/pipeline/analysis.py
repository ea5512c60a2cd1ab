"""What an analysis takes from fitted tracks: their perigees."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.fitting.perigee import reference_point, with_perigees


@dataclass(frozen=True)
class Analysis:
    """Call it with a batch of reconstructed events."""

    perigee: str | None = None  # the reference point as "x,y,z", if the user gave one

    @classmethod
    def of(cls, detector: Detector, perigee: Sequence[float] | str | None) -> Self:
        """From a user's options, which it checks."""
        if perigee is not None and detector.reduced:
            raise InputError(f"Tracks of the reduced detector '{detector.name}' have no perigee.")
        point = reference_point(perigee, detector)
        return cls(None if perigee is None else ",".join(map(str, point.tolist())))

    def options(self) -> dict[str, Any]:
        """Those that are not the default, for the metadata."""
        return {name: value for name, value in asdict(self).items() if value}

    def __call__(self, events: Events, detector: Detector) -> Events:
        if events.tracks is None or detector.reduced:
            return events
        point = reference_point(self.perigee, detector)
        return replace(events, tracks=with_perigees(events.tracks, detector, point))
