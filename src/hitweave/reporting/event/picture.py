"""Draw scenes with matplotlib."""

import textwrap
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox

from hitweave.events.collection import Array
from hitweave.formats.authorship import PICTURE_METADATA
from hitweave.reporting.event.scene import EYE, SPACE, TAG_ROWS, Marks, R, Scene, View, palette

_WIDTH, _ROW, _DPI = 15.0, 4.3, 120  # inches, inches, dots an inch
_POINTS = 0.62  # in a pixel of the page
_MARKERS = {"dots": "o", "rings": "o", "crosses": "X", "diamonds": "D"}
_LISTED, _LINE = 4, 215  # findings under a picture, and letters in each one's line
_TAG_SIZE = 8  # points
_AS_IMAGE = 20_000  # marks; more would make a PDF slow to open


def save_picture(scenes: Sequence[Scene], path: Path | BytesIO, suffix: str, light: bool) -> None:
    """A PDF has a page for each event. Other pictures have them one below the other."""
    metadata = dict(PICTURE_METADATA)
    if suffix == ".pdf":
        with PdfPages(path, metadata=metadata) as pages:
            for scene in scenes:
                pages.savefig(draw_scenes([scene], light), dpi=2 * _DPI)
    else:
        draw_scenes(scenes, light).savefig(path, format=suffix[1:], dpi=_DPI, metadata=metadata)


def draw_scenes(scenes: Sequence[Scene], light: bool = False) -> Figure:
    colours = palette(light)
    notes = [_notes(scene) for scene in scenes]
    heights = [
        1.15 + _ROW * (len(scene.sides) if len(scene.views) > 1 else 1.6) + 0.19 * len(lines)
        for scene, lines in zip(scenes, notes, strict=True)
    ]
    figure = Figure((_WIDTH, sum(heights)), facecolor=colours["ground"])
    parts = figure.subfigures(len(scenes), height_ratios=heights, squeeze=False)[:, 0]
    for part, scene, lines, height in zip(parts, scenes, notes, heights, strict=True):
        _draw_scene(part, scene, lines, 1 / height, colours)
    return figure


def _notes(scene: Scene) -> list[tuple[str, str]]:
    """Lines of text, with their colours."""
    colour = {"lost": "yellow", "fake": "red", "clone": "pink", "unfitted": "faint"}
    lines = [
        (line, colour[finding.kind])
        for finding in scene.findings[:_LISTED]
        for line in textwrap.wrap(
            f"{finding.title}. {finding.reason}", _LINE, subsequent_indent="    "
        )
    ]
    more = len(scene.findings) - _LISTED
    return lines + [(f"And {more:,} more.", "faint")] * (more > 0)


def _draw_scene(
    part: SubFigure,
    scene: Scene,
    notes: list[tuple[str, str]],
    inch: float,
    colours: dict[str, str],
) -> None:
    def write(x: float, y: float, text: str, colour: str, size: float, **style: Any) -> None:
        part.text(x, y, text, color=colours[colour], size=size, parse_math=False, **style)

    write(
        0.012,
        1 - 0.34 * inch,
        f"{scene.source[-50:]}, event {scene.event_id}",
        "ink",
        14,
        weight="bold",
    )
    cut = f"; curves above pT {scene.least_pt:g} GeV" if scene.least_pt else ""
    write(0.012, 1 - 0.56 * inch, f"{scene.detector[:30]}: {scene.summary}{cut}", "faint", 10)
    for k, (line, colour) in enumerate(reversed(notes)):
        write(0.012, (0.12 + 0.19 * k) * inch, line, colour, 9)

    views, foot = scene.views[:3], (0.1 + 0.19 * len(notes)) * inch
    cells = [(side, view) for side in scene.sides for view in views]
    widths = [
        1.0 if len(view.axes) == 2 and view.equal else 1.4 if view.name == SPACE else 1.2
        for view in views
    ]
    shape = (len(scene.sides), len(views)) if len(views) > 1 else (1, len(cells))
    grid = part.add_gridspec(
        *shape,
        width_ratios=widths if len(views) > 1 else None,
        left=0.012 if len(views) > 1 else 0.05,
        right=0.988,
        wspace=0.15,
        hspace=0.14,
        top=1 - 0.7 * inch,
        bottom=foot + 0.8 * inch,
    )
    shown = ~(np.append(scene.items.pt, np.nan) < scene.least_pt)
    for k, (side, view) in enumerate(cells):
        panel = part.add_subplot(grid[k], label=f"{side} {view.name}")
        _frame(panel, view, colours)
        if view is views[0]:
            corner = panel.get_position(original=True)
            write(corner.x0 + 0.008, corner.y1 - 0.25 * inch, scene.sides[side], "ink", 12)
        own = [m for m in scene.marks if side in m.sides and view.name in (m.views or [view.name])]
        for marks in own:
            if marks.shape != "tags":
                _draw(panel, marks, projected(marks.points, view), shown, colours)
        _draw_tags(panel, [marks for marks in own if marks.shape == "tags"], view, colours)
    _legend(part, scene, foot, colours)


def projected(points: Array, view: View) -> Array:
    """Points as a view shows them. Space is seen from the page's first viewpoint, from afar."""
    picked = np.insert(points, R, np.hypot(*points.T[:2]), axis=1)[:, view.axes]
    if view.name != SPACE:
        return picked
    low, high = np.array(view.ranges).T
    right = np.cross((0, 0, 1), EYE)
    screen = np.array([right, np.cross(EYE, right)])
    screen /= np.linalg.norm(screen, axis=1)[:, None]
    return ((picked - low) / (high - low) - 0.5) * view.box @ screen.T


def _frame(panel: Axes, view: View, colours: dict[str, str]) -> None:
    panel.set_facecolor(colours["ground"])
    if view.name == SPACE:
        corners = np.stack(np.meshgrid(*view.ranges), axis=-1).reshape(-1, 3)
        wide, high = projected(corners[:, np.argsort(view.axes)], view).max(axis=0)
        panel.set(xlim=(-wide, wide), ylim=(-high, high), aspect="equal")
        panel.set_axis_off()
        return
    panel.set(xlim=view.ranges[0], ylim=view.ranges[1], aspect="equal" if view.equal else "auto")
    panel.set_xlabel(view.labels[0], color=colours["faint"], size=9, labelpad=1)
    panel.set_ylabel(view.labels[1], color=colours["faint"], size=9, labelpad=1)
    panel.tick_params(color=colours["frame"], labelcolor=colours["faint"], labelsize=8)
    panel.spines[:].set_color(colours["frame"])


def _draw(panel: Axes, marks: Marks, xy: Array, shown: Array, colours: dict[str, str]) -> None:
    colour = colours[marks.colour]
    style: dict[str, Any] = {
        "alpha": marks.opacity,
        "label": marks.kind,
        "rasterized": len(xy) > _AS_IMAGE,
        "zorder": 2,
    }
    if marks.shape in _MARKERS:
        size, hollow = (marks.size * _POINTS) ** 2, marks.shape == "rings"
        style |= {
            "facecolors": "none" if hollow else colour,
            "edgecolors": colour,
            "lw": 0.5 * hollow,
        }
        panel.scatter(xy[:, 0], xy[:, 1], size, marker=_MARKERS[marks.shape], **style)
    elif marks.shape == "circles":
        across = 2 * np.asarray(marks.size)
        style |= {"units": "xy", "offsets": xy, "offset_transform": panel.transData}
        style |= {"facecolors": "none", "edgecolors": colour}
        panel.add_collection(EllipseCollection(across, across, 0, lw=0.4, **style))
    elif marks.shape == "areas":
        parts = np.split(xy, np.flatnonzero(np.isnan(xy[:, 0])) + 1)[:-1]
        panel.add_collection(
            PolyCollection([part[:-1] for part in parts], color=colour, lw=0, **style)
        )
    else:
        xy = xy if marks.item is None else xy[shown[marks.item]]
        dashes = (0, (4, 3)) if marks.shape == "dashes" else "-"
        panel.plot(*xy.T, color=colour, lw=marks.size * _POINTS, ls=dashes, **style)


def _draw_tags(panel: Axes, tags: list[Marks], view: View, colours: dict[str, str]) -> None:
    """Each takes the nearest free row within the panel, or is left out. Lengths are in pixels."""
    panel.apply_aspect()
    frame, taken = panel.bbox, list[Bbox]()
    per_point = panel.figure.dpi / 72
    height = 1.3 * _TAG_SIZE * per_point
    halo = [withStroke(linewidth=2, foreground=colours["ground"])]
    for marks in tags:
        for at, text in zip(projected(marks.points, view), marks.texts, strict=True):
            (x, y), width = panel.transData.transform(at), 0.66 * _TAG_SIZE * per_point * len(text)
            left = np.clip(x - width / 2, frame.x0, frame.x1 - width)
            for row in TAG_ROWS if frame.contains(x, y) else ():
                box = Bbox.from_bounds(left, y + (row - 0.49) * height, width, 0.98 * height)
                if frame.y0 <= box.y0 and box.y1 <= frame.y1 and not box.count_overlaps(taken):
                    taken.append(box)
                    colour, offset = colours[marks.colour], (left + width / 2 - x, row * height)
                    leader = {"arrowstyle": "-", "color": colour, "lw": 0.4, "shrinkA": 0}
                    style: dict[str, Any] = {"ha": "center", "va": "center", "path_effects": halo}
                    style |= {"arrowprops": leader} if abs(row) > 1 else {}
                    place = offset[0] / per_point, offset[1] / per_point
                    style |= {"textcoords": "offset points", "color": colour, "size": _TAG_SIZE}
                    panel.annotate(text, at, place, **style)
                    break


def _legend(part: SubFigure, scene: Scene, height: float, colours: dict[str, str]) -> None:
    handles = []
    for kind, (colour, shapes) in scene.legend.items():
        line = "--" if "dashes" in shapes else "-" if "lines" in shapes else ""
        dot = next((shape for shape in shapes if shape in _MARKERS), "")
        look: dict[str, Any] = {
            "marker": _MARKERS.get(dot, ""),
            "mfc": "none" if dot == "rings" else None,
        }
        handles.append(Line2D([], [], color=colours[colour], ls=line, ms=5, label=kind, **look))
    part.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, height),
        ncols=max(len(handles), 1),
        frameon=False,
        labelcolor=colours["ink"],
        fontsize=9 if len(handles) < 12 else 8,
        columnspacing=1.3,
    )
