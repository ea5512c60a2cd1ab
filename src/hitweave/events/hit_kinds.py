"""What kind of measurement each hit of a measurement table is."""

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import STRIP, WIRE


def is_line(hits: Collection) -> Array:
    """Whether each hit is a strip or a wire, whose x, y and z are only its middle."""
    if "kind" not in hits:
        return np.zeros(len(hits), bool)
    return (hits["kind"] == STRIP) | (hits["kind"] == WIRE)


def is_wire(hits: Collection) -> Array:
    if "kind" not in hits:
        return np.zeros(len(hits), bool)
    return np.asarray(hits["kind"] == WIRE)


def require_points(events: Events, task: str, advice: str = "") -> None:
    """For a stage that would take the middle of a strip or a wire for a point."""
    if (lines := is_line(events.hits)).any():
        raise InputError(
            f"{events.source}, event {events.event_id[events.hits.group[lines.argmax()]]}: {task}"
            f" cannot use hits of the kind strip or wire{advice and ', so '}{advice}."
        )


def bare_points(hits: Collection) -> Collection:
    """The points with no errors of their own, which need a layer to be used."""
    if "kind" not in hits and "sigma_u" not in hits:
        return hits
    lacks_error = np.isnan(hits["sigma_u"]) if "sigma_u" in hits else True
    return hits.take(np.flatnonzero(~is_line(hits) & lacks_error))
