"""A picture of one event in two views."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.reporting.placement import place, place_points
from hitweave.reporting.saving import save_figure
from hitweave.reporting.views import views_of

_GREY = "0.62"
_CROWD = 5000  # hits; in larger events, marks shrink so as not to hide each other
# Strong shades first, and no greys: those mean a hit on no track.
_COLOURS = np.array(
    [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i not in (14, 15)]
)


def save_event(events: Events, index: int, detector: Detector, path: str | Path) -> None:
    """Save `draw_event`, in the format that the path's suffix names."""
    save_figure(draw_event(events, index, detector), path)


def draw_event(events: Events, index: int, detector: Detector) -> Figure:
    """Two views of the event at `index` in the batch."""
    if not 0 <= index < len(events):
        raise InputError(f"There is no event at index {index}: the batch holds {len(events)}.")
    event = events.slice(index, index + 1)
    hits = event.hits
    track_id = hits["track_id"] if "track_id" in hits else np.full(len(hits), -1)
    fitted_ids = np.zeros(0, np.int64) if event.tracks is None else event.tracks["track_id"]
    ids = np.union1d(track_id[track_id >= 0], fitted_ids)
    points, curves = place_points(event) if len(detector.layers) else place(event, detector)
    held, scale = track_id >= 0, min(1.0, _CROWD / max(len(hits), 1)) ** 0.5
    hit_colours, curve_colours = (
        _COLOURS[np.searchsorted(ids, tracks) % len(_COLOURS)]
        for tracks in (track_id[held], np.array(list(curves), np.int64))
    )

    figure = Figure(figsize=(15, 6), layout="constrained")
    for panel, project in views_of(detector, figure):
        x, y = project(points).T
        panel.scatter(x[~held], y[~held], s=5 * scale, color=_GREY, lw=0, zorder=2)
        panel.scatter(x[held], y[held], s=11 * scale, c=hit_colours, lw=0, zorder=3)
        lines = [project(curve) for curve in curves.values()]
        drawn = LineCollection(lines, colors=curve_colours, lw=0.8 * scale, zorder=4)
        panel.add_collection(drawn, autolim=False)  # a wild fit widens no axis
    note = (
        "Lines join the hits of a track."
        if len(detector.layers)
        else "Only wire hits on fitted tracks have a z to show here."
    )
    panel.set_title(f"Grey hits are on no track. {note}", fontsize="medium", color="0.35")
    title = f"{event.source}, event {event.event_id[0]}: {len(hits)} hits, {len(ids)} tracks"
    figure.suptitle(title, parse_math=False)
    return figure
