"""A report as plain text and numbers, which the terminal, the page and the picture all show.

Every string in it is text. Whatever shows it must never read one as markup.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from hitweave.events.collection import Array


@dataclass(frozen=True)
class Table:
    """The first column names the rows, and the others hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    dim: Collection[int] = ()  # rows that are only context
    words_last: bool = False  # whether the last column holds words
    detail: bool = False  # a page folds it away


@dataclass(frozen=True)
class Look:
    """Series that look alike share an entry in the legend."""

    label: str
    colour: int  # its place in the palette, which also gives the marker
    hollow: bool = False


@dataclass(frozen=True)
class Series:
    look: Look | None  # None: a grey guide
    x: Array
    y: Array
    errors: Array | None = None  # the bars' lengths; two rows if they differ below and above
    reach: Array | None = None  # from each point to its bin's two edges
    kind: Literal["points", "line", "curve", "histogram", "cross"] = "points"
    name: str = ""  # written beside the last point
    bins: Array | None = None  # each point's two true edges, which unlike `reach` may be infinite


@dataclass(frozen=True)
class Image:
    """Values in equal cells, of which NaN stays blank."""

    values: Array  # along x, then y
    extent: tuple[float, float, float, float]  # the two ends along x, and those along y
    label: str
    limits: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    series: Sequence[Series]
    title: str = ""
    log: str = ""  # the axes that are logarithmic: "x", "y" or both
    y_limits: tuple[float | None, float | None] = (None, None)
    ticks: Sequence[str] = ()  # names for 0, 1, 2 and so on along x
    x_mark: float | None = None  # where a grey line stands
    y_mark: float | None = None
    image: Image | None = None


@dataclass(frozen=True)
class Chart:
    panels: Sequence[Panel]
    caption: str = ""
    main: bool = False  # whether it is in the picture that `--plot` saves
    columns: int = 3


@dataclass(frozen=True)
class Heading:
    text: str


Block: TypeAlias = Heading | Table | Chart | str


@dataclass(frozen=True)
class Report:
    title: str
    blocks: Sequence[Block]
    headlines: dict[str, str] = field(default_factory=dict)  # what a page opens with
    subtitle: str = ""  # names the input and the finder
