"""A picture of one event, across the beam and along it."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Annulus, Circle

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.physics.material import CYLINDER
from hitweave.reporting.placement import place
from hitweave.reporting.saving import save_figure

_GREY, _MATERIAL, _AXIAL, _STEREO = "0.62", "0.7", "#f1f1f1", "#e8eff7"
# Strong shades first, and no greys: those mean a hit on no track.
_COLOURS = np.array(
    [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2)) if i not in (14, 15)]
)


def save_event(events: Events, index: int, detector: Detector, path: str | Path) -> None:
    """Save `draw_event`, in the format that the path's suffix names."""
    save_figure(draw_event(events, index, detector), path)


def draw_event(events: Events, index: int, detector: Detector) -> Figure:
    """The x-y and r-z views of the event at `index` in the batch."""
    if not 0 <= index < len(events):
        raise InputError(f"There is no event at index {index}: the batch holds {len(events)}.")
    event = events.slice(index, index + 1)
    hits = event.hits
    track_id = hits["track_id"] if "track_id" in hits else np.full(len(hits), -1)
    fitted_ids = np.zeros(0, np.int64) if event.tracks is None else event.tracks["track_id"]
    ids = np.union1d(track_id[track_id >= 0], fitted_ids)
    points, curves = place(event, detector)

    def colour_of(track: Array | int) -> Array:
        return _COLOURS[np.searchsorted(ids, track) % len(_COLOURS)]

    figure = Figure(figsize=(15, 6), layout="constrained")
    across, along = figure.subplots(1, 2, width_ratios=(1, 1.7))
    _draw_wire_layers(across, along, detector.wire_layers)
    _draw_material(across, along, detector.surfaces)
    for panel, project in ((across, _x_y), (along, _z_r)):
        loose, held = points[track_id < 0], points[track_id >= 0]
        panel.scatter(*project(loose).T, s=5, color=_GREY, lw=0, zorder=2)
        panel.scatter(*project(held).T, s=11, c=colour_of(track_id[track_id >= 0]), lw=0, zorder=3)
        for track, curve in curves.items():  # as plain artists, so a wild fit widens no axis
            colour = tuple(colour_of(track))
            panel.add_artist(Line2D(*project(curve).T, color=colour, lw=0.8, zorder=4))
        panel.set_aspect("equal")
    across.set(xlabel="x (mm)", ylabel="y (mm)")
    along.set(xlabel="z (mm)", ylabel="r (mm)", ylim=(0, None))
    note = "Grey hits are on no track. Only wire hits on fitted tracks have a z to show here."
    along.set_title(note, fontsize="medium", color="0.35")
    title = f"{event.source}, event {event.event_id[0]}: {len(hits)} hits, {len(ids)} tracks"
    figure.suptitle(title, parse_math=False)
    return figure


def _x_y(points: Array) -> Array:
    return points[:, :2]


def _z_r(points: Array) -> Array:
    return np.stack([points[:, 2], np.hypot(points[:, 0], points[:, 1])], axis=1)


def _draw_wire_layers(across: Axes, along: Axes, wire_layers: Array) -> None:
    """Shade each superlayer, with a tint for stereo wires."""
    for superlayer in np.unique(wire_layers["superlayer"]):
        layers = wire_layers[wire_layers["superlayer"] == superlayer]
        shade = _STEREO if layers["twist"].any() else _AXIAL
        edges = (layers["radius"][:, None] + layers["cell_height"][:, None] * (-0.5, 0.5)).ravel()
        across.add_patch(Annulus((0, 0), edges.max(), np.ptp(edges), color=shade, lw=0))
        backward, forward = (np.repeat(layers[name], 2) for name in ("z_backward", "z_forward"))
        along.fill_betweenx(edges, backward, forward, color=shade, lw=0)


def _draw_material(across: Axes, along: Axes, surfaces: Array) -> None:
    for kind, position, slope, low, high in surfaces[
        ["kind", "position", "slope", "low", "high"]
    ].tolist():
        if kind == CYLINDER:
            z, r = (low, high), (position, position + slope * (high - low))
            across.add_patch(Circle((0, 0), position, fill=False, color=_MATERIAL, lw=0.5))
        else:
            z, r = (position, position), (low, high)
        along.plot(z, r, color=_MATERIAL, lw=0.6, zorder=1)
