"""What a display shows, in terms that the page and the picture both draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.formats.collections import list_name
from hitweave.reporting.event.findings import Finding

FOUND, TRUE = "found", "true"  # the two sides
SPACE, R = "3D", 3  # the view in space; the axis after x, y and z
EYE = (0.75, -1.25, 0.5)  # from where space is seen at first, along the axes of its view
HITS, CURVES = "Hits on tracks", "Curves"  # the parts of tracks and particles, of any kind
TAG_ROWS = (0.7, -0.7, 1.7, -1.7, 2.7, -2.7, 3.7, -3.7)  # lines above its point that a tag tries
CONSTITUENTS = list_name("jets", "constituents")

# On a dark ground and on a light one, after Okabe and Ito. What is right is cool and what is wrong
# is warm, and each fault has a shape of its own, so nothing rests on telling red from green.
_COLOURS = {
    "ground": ("#0a0f1a", "#ffffff"),
    "panel": ("#111827", "#f4f6f9"),
    "ink": ("#e6ebf3", "#1a2230"),
    "faint": ("#8e9bb0", "#5d6979"),
    "frame": ("#35445e", "#b4bdca"),
    "axial": ("#111a2b", "#f1f3f6"),
    "stereo": ("#16233a", "#e4ecf6"),
    "loose": ("#6b778c", "#9aa2ae"),
    "plain": ("#b9c3d4", "#596273"),
    "sky": ("#56b4e9", "#2f9bdb"),
    "teal": ("#4fd6c2", "#009e8a"),
    "blue": ("#5b8cff", "#0059a8"),
    "green": ("#1fb98b", "#008a5f"),
    "yellow": ("#f0e442", "#ab8500"),
    "orange": ("#e69f00", "#d98500"),
    "red": ("#ff6a2b", "#d54a00"),
    "pink": ("#ee8fc8", "#b8549a"),
}


def palette(light: bool) -> dict[str, str]:
    return {name: pair[light] for name, pair in _COLOURS.items()}


@dataclass(frozen=True)
class View:
    """`axes` picks from x, y, z and r. In space, the first is the beam's and the last points up."""

    name: str
    axes: tuple[int, ...]
    labels: tuple[str, ...]
    ranges: list[list[float]]
    equal: bool = False  # whether all axes have one scale

    @property
    def box(self) -> Array:
        """The sides' lengths as drawn, the longest being 1. A thin stack of planes is widened."""
        sizes = np.ptp(self.ranges, axis=1)
        return sizes / sizes.max() if self.equal else np.array([1.0, 0.45, 0.45])[: len(sizes)]


@dataclass(frozen=True)
class Marks:
    """Many things of one kind and look, which a renderer draws in one call.

    `shape` is dots, rings, crosses or diamonds, with `size` in pixels; circles, with a radius in
    `size`; lines, dashes or areas, which a row of NaN parts; or tags, which show `texts`.
    """

    kind: str  # its name in the legend, if it has one
    shape: str
    colour: str
    points: Array
    size: float | Array = 1.0
    opacity: float = 1.0
    sides: tuple[str, ...] = (FOUND, TRUE)
    views: tuple[str, ...] = ()  # all, if none is named
    item: Array | None = None  # what each point belongs to: an index into the scene's items, or -1
    other: Array | None = None  # and, for a hit, on the other side
    ids: Array | None = None  # of hits or cells
    noun: str = "Hit"
    texts: Sequence[str] = ()
    part: str = ""  # HITS or CURVES, by which the page can also hide it
    energy: Array | None = None  # of cells, in GeV


@dataclass
class Items:
    """All that can be pointed at: tracks, particles, candidates, clusters and jets."""

    names: list[str] = field(default_factory=list)  # as in "track 7"
    notes: list[str] = field(default_factory=list)
    pt: list[float] = field(default_factory=list)  # NaN if no cut on pT applies
    partner: list[int] = field(default_factory=list)
    members: dict[int, list[int]] = field(default_factory=dict)  # such as a jet's particles

    @property
    def index(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.names)}

    def add(self, noun: str, ids: Array, notes: list[str], pt: Array | None = None) -> Array:
        """The new items' indexes, and then -1, so that a row of -1 picks no item."""
        first = len(self.names)
        self.names += [f"{noun} {number}" for number in ids.tolist()]
        self.notes += notes
        self.pt += [np.nan] * len(ids) if pt is None else pt.tolist()
        self.partner += [-1] * len(ids)
        return np.append(first + np.arange(len(ids)), -1).astype(np.int32)

    def hold(self, items: Array, noun: str, ids: Array) -> None:
        """Give each item the member with that id, unless either is not in the scene."""
        index = self.index
        for item, number in zip(items.tolist(), ids.tolist(), strict=True):
            if item >= 0 and (member := index.get(f"{noun} {number}")) is not None:
                self.members.setdefault(item, []).append(member)

    def pair(self, items: Array, partners: Array) -> None:
        for item, partner in zip(items[:-1].tolist(), partners.tolist(), strict=True):
            self.partner[item] = partner


@dataclass(frozen=True)
class Scene:
    source: str
    event_id: int
    detector: str
    counts: Mapping[str, int]
    sides: Mapping[str, str]  # the title of each that the event has
    views: list[View]
    marks: list[Marks]
    items: Items
    least_pt: float  # in a crowd, softer curves are hidden at first
    graded: bool
    findings: list[Finding]

    @property
    def summary(self) -> str:
        return ", ".join(
            f"{n:,} {_singular(name) if n == 1 else name}" for name, n in self.counts.items()
        )

    @property
    def legend(self) -> dict[str, tuple[str, list[str]]]:
        """Each kind's first colour, and its shapes with the most telling first."""
        kinds: dict[str, tuple[str, list[str]]] = {}
        for marks in self.marks:
            colour = "frame" if marks.kind == "Detector" else marks.colour
            kinds.setdefault(marks.kind, (colour, []))[1].append(marks.shape)
        return {k: (c, sorted(set(shapes), reverse=True)) for k, (c, shapes) in kinds.items()}


def _singular(name: str) -> str:
    return "vertex" if name == "vertices" else name.removesuffix("s")


def parted(curves: Collection, chosen: Array) -> tuple[Array, Array]:
    """The points and entries of the curves whose entries are chosen, with NaN after each curve."""
    curves = curves.take(chosen[curves["entry"]])
    ends = curves.offsets[1:][curves.counts > 0]
    entry = np.insert(curves["entry"], ends, curves["entry"][ends - 1])
    return np.insert(curves["point"], ends, np.nan, axis=0), entry


def strokes(lines: Sequence[Array]) -> Array:
    """Several lines as one, with NaN after each."""
    gap = np.full((1, 3), np.nan)
    return np.concatenate([gap[:0], *(part for line in lines for part in (line, gap))])
