"""A detector's views, and its layers, material and calorimeters as they appear in each."""

from collections.abc import Iterator

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter, Section
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, DISC, PLANE, is_stack
from hitweave.events.collection import Array
from hitweave.physics.material import CYLINDER
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.reporting.event.scene import SPACE, Marks, R, View, strokes

ACROSS, ALONG = "x-y", "r-z"
_MARGIN = 0.04
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])


def outline(
    detector: Detector, points: Array, calorimeter: Calorimeter | None
) -> tuple[list[View], list[Marks]]:
    """Views that hold the detector and these points, and the marks that draw the detector."""
    marks = [*_chamber(detector.wire_layers), *_sensors(detector), *_layers(detector.layers)]
    if calorimeter:
        marks += [*_section(calorimeter.hcal, "axial"), *_section(calorimeter.ecal, "stereo")]
    views = _views(detector, np.concatenate([np.zeros((0, 3)), points, *(m.points for m in marks)]))
    if not is_stack(detector.layers):
        marks += _material(detector.surfaces, views[-1])
        if len(points) and not points[:, 2].any():  # hits in two dimensions
            views = [view for view in views if view.name == ACROSS]
    marks += _triad(views[0])
    return views, sorted(marks, key=lambda m: m.shape != "areas")


def _views(detector: Detector, points: Array) -> list[View]:
    low = np.fmin.reduce(points, axis=0, initial=np.inf)
    high = np.fmax.reduce(points, axis=0, initial=-np.inf)
    low, high = (np.where(np.isfinite(ends), ends, 0.0) for ends in (low, high))
    radius = np.fmax.reduce(np.hypot(*points.T[:2]), initial=0.0)
    stack = is_stack(detector.layers)
    if not stack:
        low[:2], high[:2] = -radius, radius
    low, high = np.append(low, 0.0), np.append(high, radius)
    margin = np.where(high > low, _MARGIN * (high - low), 1.0)
    ranges = np.column_stack([low - margin * (1, 1, 1, 0), high + margin])

    def view(name: str, *axes: int, equal: bool = False) -> View:
        labels = tuple("xyzr"[k] + (" (mm)" if kind_of(detector).has_units else "") for k in axes)
        return View(name, axes, labels, ranges[list(axes)].tolist(), equal)

    if stack:
        beam = int(np.abs(detector.layers["normal"]).sum(axis=0).argmax())
        a, b = (beam + 1) % 3, (beam + 2) % 3
        sides = [view(f"{'xyz'[k]}-{'xyz'[beam]}", beam, k) for k in sorted((a, b))]
        return [view(SPACE, beam, a, b), *sides, view(f"{'xyz'[a]}-{'xyz'[b]}", a, b, equal=True)]
    return [view(SPACE, 2, 0, 1, equal=True), view(ACROSS, 0, 1, equal=True), view(ALONG, 2, R)]


def _ring(radius: float, z: float = 0.0, sides: int = 0) -> Array:
    """A circle, or a polygon whose sides lie at this radius."""
    turn = np.linspace(0, 2 * np.pi, (sides or 120) + 1)
    if sides:
        turn, radius = turn + np.pi / sides, radius / np.cos(np.pi / sides)
    return np.column_stack([radius * np.cos(turn), radius * np.sin(turn), np.full(len(turn), z)])


def _profile(r: Array | tuple[float, ...], z: Array | tuple[float, ...]) -> Array:
    """Points that the r-z view shows at these places."""
    return np.column_stack([r, np.zeros(len(r)), z])


def _cage(radius: float, ends: tuple[float, float], sides: int = 0) -> list[Array]:
    """Two rings, and a dozen lines between them."""
    rings = [_ring(radius, z, sides) for z in ends]
    return [*rings, *np.stack(rings, axis=1)[: -1 : 1 if sides else 10]]


def _lines(lines: list[Array], *views: str, opacity: float = 1.0) -> Iterator[Marks]:
    if lines:
        yield Marks("Detector", "lines", "frame", strokes(lines), 1.0, opacity, views=views)


def _areas(areas: list[Array], colour: str, view: str) -> Iterator[Marks]:
    if areas:
        yield Marks("Detector", "areas", colour, strokes(areas), views=(view,))


def _annulus(inner: float, outer: float, sides: int = 0) -> Array:
    return np.concatenate([_ring(outer, 0, sides), _ring(inner, 0, sides)[::-1]])


def _chamber(wire_layers: Array) -> Iterator[Marks]:
    """Shade each superlayer, with a tint for stereo wires."""
    for superlayer in np.unique(wire_layers["superlayer"]):
        layers = wire_layers[wire_layers["superlayer"] == superlayer]
        shade = "stereo" if layers["twist"].any() else "axial"
        edges = (layers["radius"][:, None] + layers["cell_height"][:, None] * (-0.5, 0.5)).ravel()
        backward, forward = (np.repeat(layers[name], 2) for name in ("z_backward", "z_forward"))
        yield from _areas([_annulus(edges.min(), edges.max())], shade, ACROSS)
        side = _profile(np.append(edges, edges[::-1]), np.append(backward, forward[::-1]))
        yield from _areas([side], shade, ALONG)
    if len(wire_layers):
        inner, outer = (
            _cage(layer["radius"], (layer["z_backward"], layer["z_forward"]))
            for layer in wire_layers[[0, -1]]
        )
        yield from _lines([*inner[:2], *outer], SPACE)


def _sensors(detector: Detector) -> Iterator[Marks]:
    sensors = detector.sensors
    widths = np.column_stack([sensors["width"], sensors["forward_width"]])[:, [0, 0, 1, 1, 0]]
    s, t = _CORNERS[:, 0] * widths / 2, _CORNERS[:, 1] * sensors["length"][:, None] / 2
    centre = sensors["centre"][:, None]
    across, along = s[..., None] * sensors["u"][:, None], t[..., None] * sensors["v"][:, None]
    yield from _lines(list(centre + across + along), SPACE, opacity=0.5)
    yield from _lines(list((centre + across)[sensors["normal"][:, 2] == 0, :2]), ACROSS)
    yield from _lines(list((centre + along)[:, 1:3]), ALONG, opacity=0.5)


def _layers(layers: Array) -> Iterator[Marks]:
    barrels, discs, planes = (layers[layers["kind"] == kind] for kind in (BARREL, DISC, PLANE))
    tubes = [(row["radius"], (row["t_low"], row["t_high"])) for row in barrels]
    rims = [
        _ring(r, row["centre"][2]) + row["centre"] * (1, 1, 0)
        for row in discs
        for r in (row["t_low"], row["t_high"])
    ]
    yield from _lines([_ring(radius) for radius, _ in tubes] or rims, ACROSS)
    sides = [_profile((radius, radius), ends) for radius, ends in tubes]
    sides += [_profile((row["t_low"], row["t_high"]), row["centre"][[2, 2]]) for row in discs]
    yield from _lines(sides, ALONG)
    rings = [_ring(radius, z) for radius, ends in tubes for z in ends]
    widest = _cage(*max(tubes))[2:] if tubes else []
    yield from _lines([*rings, *widest, *rims[1::2]], SPACE, opacity=0.7)

    frames = []
    for row in planes:
        s, t = (
            np.where(_CORNERS[:, k] < 0, row[f"{name}_low"], row[f"{name}_high"])[:, None]
            for k, name in enumerate("st")
        )
        frames.append(row["centre"] + s * row["u"] + t * row["v"])
    yield from _lines(frames)


def _material(surfaces: Array, view: View) -> Iterator[Marks]:
    rings, sides = [], []
    for kind, position, slope, low, high in surfaces[
        ["kind", "position", "slope", "low", "high"]
    ].tolist():
        if kind == CYLINDER:
            z = np.clip((low, high), view.ranges[0][0], view.ranges[0][1])
            sides.append(_profile(position + (slope * (z - low) if slope else 0 * z), z))
            rings += [] if slope else [_ring(position)]
        else:
            sides.append(_profile((low, min(high, view.ranges[1][1])), (position, position)))
    yield from _lines(rings, ACROSS, opacity=0.45)
    yield from _lines(sides, ALONG, opacity=0.6)


def _section(section: Section, shade: str) -> Iterator[Marks]:
    (inner, outer), half, n = section.radius, section.half_length, section.sides
    n = n if n > 2 else 0
    (front, back), disc = section.endcap_z, section.endcap_radius
    boxes = [((inner, outer), (-half, half)), (disc, (front, back)), (disc, (-front, -back))]
    sides = [_profile(np.array(r)[[0, 1, 1, 0, 0]], np.array(z)[[0, 0, 1, 1, 0]]) for r, z in boxes]
    yield from _areas([_annulus(inner, outer, n)], shade, ACROSS)
    yield from _areas(sides, shade, ALONG)
    yield from _lines([_ring(radius, 0, n) for radius in (inner, outer)], ACROSS, opacity=0.7)
    yield from _lines(sides, ALONG, opacity=0.7)
    yield from _lines(_cage(outer, (-back, back), n), SPACE, opacity=0.8)


def _triad(view: View) -> Iterator[Marks]:
    """Three short axes in a corner of the view in space."""
    if view.name != SPACE:
        return
    low, high = np.array(view.ranges)[np.argsort(view.axes)].T
    size = high - low
    corner = low + 0.08 * size
    arms = np.diag(0.12 * (np.full(3, size.min()) if view.equal else size))
    lines = strokes([np.array([corner, corner + arm]) for arm in arms])
    yield Marks("Detector", "lines", "faint", lines, views=(SPACE,))
    yield Marks("Detector", "tags", "faint", corner + 1.15 * arms, views=(SPACE,), texts=[*"xyz"])
