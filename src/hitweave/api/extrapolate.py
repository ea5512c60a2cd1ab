"""Extrapolate the tracks of a reconstruction."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.fitting.extrapolate import extrapolate_tracks, from_nearer_end
from hitweave.formats.selection import Selection
from hitweave.propagation.targets import Target


def extrapolate(
    tracks: Input | Sequence[Input],
    to: Target,
    *,
    start: str = "nearer",
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
    events: Selection = None,
) -> pa.Table:
    """Each track's state and covariance at a `Point`, a `Line`, a `Plane` or a `Cylinder`.

    `tracks` is a result of `reconstruct` or its file, which names the detector. The table has a row
    for each track. Each leaves from its "first" or its "last" hit, or from the "nearer" of them.
    """
    if start not in ("first", "last", "nearer"):
        raise InputError(f"`start` is 'first', 'last' or 'nearer', and not {start!r}.")
    opened = open_inputs(tracks, detector, calibration)
    parts = [_tracks_of(batch) for batch in opened.batches(events)]
    if not parts:
        raise InputError("There is no event to extrapolate.")
    fitted = Collection.concatenate(parts)
    if start == "nearer":
        there = from_nearer_end(fitted, opened.detector, to)
    else:
        there = extrapolate_tracks(fitted, opened.detector, to, start == "last")
        there = there.with_columns(from_last=np.full(len(there), start == "last"))
    covariance = pa.FixedSizeListArray.from_arrays(there["covariance"].ravel(), 25)
    keys = fitted.only(("source", "event_id")).columns
    return pa.table({**keys, **there.columns, "covariance": covariance})


def _tracks_of(batch: Events) -> Collection:
    tracks = batch.tracks
    if tracks is None:
        raise InputError(f"{batch.source} has no fitted tracks, so reconstruct it first.")
    if "last_px" not in tracks:
        raise InputError(f"{batch.source} is of a reduced detector, which has no track states.")
    if "last_covariance" not in tracks:  # as release 0.1.0 wrote them
        tracks = tracks.with_columns(last_covariance=np.full((len(tracks), 25), np.nan))
    source = np.full(len(tracks), batch.source)
    return tracks.with_columns(source=source, event_id=batch.event_id[tracks.group])
