"""The two views of a detector, with its layers and material drawn in."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Annulus, Circle

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, PLANE
from hitweave.events.collection import Array
from hitweave.physics.material import CYLINDER

View = tuple[Axes, Callable[[Array], Array]]  # a panel, and the projection of x, y, z onto it

_MATERIAL, _AXIAL, _STEREO = "0.7", "#f1f1f1", "#e8eff7"


def views_of(detector: Detector, figure: Figure) -> list[View]:
    """Across the beam and along it or, for a stack of planes, from its two sides."""
    layers = detector.layers
    if len(layers) and (layers["kind"] == PLANE).all():
        views = _side_views(figure, int(np.abs(layers["normal"]).sum(axis=0).argmax()))
    else:
        views = _round_views(figure, detector)
    for layer in layers:
        outline = _outline(layer)
        for panel, project in views:
            panel.plot(*project(outline).T, color=_MATERIAL, lw=0.6, zorder=1)
    return views


def _round_views(figure: Figure, detector: Detector) -> list[View]:
    across, along = figure.subplots(1, 2, width_ratios=(1, 1.7))
    _draw_wire_layers(across, along, detector.wire_layers)
    _draw_material(across, along, detector.surfaces)
    across.set(xlabel="x (mm)", ylabel="y (mm)", aspect="equal")
    along.set(xlabel="z (mm)", ylabel="r (mm)", aspect="equal" if len(detector.wires) else "auto")
    along.axhline(0, lw=0).sticky_edges.y.append(0)  # r starts at 0, however far hits reach
    return [(across, itemgetter(np.s_[:, :2])), (along, _z_r)]


def _side_views(figure: Figure, beam: int) -> list[View]:
    views: list[View] = []
    for panel, other in zip(figure.subplots(1, 2), np.delete(range(3), beam), strict=True):
        panel.set(xlabel=f"{'xyz'[beam]} (mm)", ylabel=f"{'xyz'[other]} (mm)")
        views.append((panel, itemgetter(np.s_[:, [beam, other]])))
    return views


def _z_r(points: Array) -> Array:
    return np.stack([points[:, 2], np.hypot(points[:, 0], points[:, 1])], axis=1)


def _outline(layer: Array) -> Array:
    """A line of points that shows a layer's extent in either view."""
    s, t = (np.array([layer[f"{k}_low"], layer[f"{k}_high"]]) for k in "st")
    if layer["kind"] == PLANE:
        s, t = s[[0, 1, 1, 0, 0], None], t[[0, 0, 1, 1, 0], None]
        return layer["centre"] + s * layer["u"] + t * layer["v"]
    if layer["kind"] == BARREL:
        turn = np.append(np.linspace(0, 2 * np.pi, 100), 2 * np.pi)
        x, y = layer["radius"] * np.cos(turn), layer["radius"] * np.sin(turn)
        return np.stack([x, y, np.append(np.full(100, t[0]), t[1])], axis=1)
    return layer["centre"] + t[:, None] * (1, 0, 0)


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
