"""Hits, drift circles, tracks and true particles as marks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.reporting.event.findings import counted, species
from hitweave.reporting.event.outline import ACROSS
from hitweave.reporting.event.placement import Placement
from hitweave.reporting.event.scene import CURVES, FOUND, HITS, TRUE, Items, Marks, parted
from hitweave.reporting.event.verdicts import (
    CLONE,
    FAKE,
    GOOD,
    LOST,
    MARKS,
    UNCOUNTED,
    UNGRADED,
    Verdicts,
    column,
    pt_of,
)

# For each verdict: its colours, which are taken in turn, and the shapes of its hits and its curve.
LOOKS = {
    UNGRADED: (("sky", "orange", "green", "pink", "yellow", "blue", "red"), "dots", "lines"),
    UNCOUNTED: (("plain",), "dots", "lines"),
    GOOD: (("sky", "teal", "blue"), "dots", "lines"),
    CLONE: (("pink",), "diamonds", "lines"),
    FAKE: (("red",), "crosses", "lines"),
    LOST: (("yellow",), "rings", "dashes"),
}
_CROWD = 2500  # hits; in larger events, marks shrink so as not to hide each other
_MOST_TAGS = 8


def track_marks(
    event: Events, verdicts: Verdicts, placed: Placement, items: Items, plain: bool = False
) -> list[Marks]:
    """Both sides' marks; `items` gains the tracks and particles. If `plain`, all are grey."""
    found, true, hits = verdicts.found, verdicts.true, event.hits
    tracks = _add(items, "track", event.tracks, found, verdicts.hit_found)
    particles = _add(items, "particle", event.particles, true, verdicts.hit_true)
    items.pair(tracks, particles[found["partner"]])
    items.pair(particles, tracks[true["partner"]])
    scale = min(1.0, _CROWD / max(len(hits), 1)) ** 0.3
    on_track, of_particle = tracks[verdicts.hit_found], particles[verdicts.hit_true]
    # A matched track has its particle's shade.
    track_shade = np.where(found["mark"] == GOOD, found["partner"], np.arange(len(found)))

    marks: list[Marks] = []
    for side, entries, shade, own, owner, curves in (
        (FOUND, found, track_shade, tracks, verdicts.hit_found, placed.tracks),
        (TRUE, true, np.arange(len(true)), particles, verdicts.hit_true, placed.particles),
    ):
        is_found = side == FOUND
        every = Marks(
            "Other hits" if len(entries) else "Hits",
            "dots",
            "loose" if len(entries) else "plain",
            placed.points if is_found else placed.true_points,
            size=np.where(np.isnan(placed.drift), 4.0, 2.0) * scale,
            sides=(side,),
            item=on_track if is_found else of_particle,
            other=of_particle if is_found else on_track,
            ids=hits["hit_id"],
        )
        marks += _hits(replace(every, size=every.size * 0.75), owner < 0, placed.drift)
        names = "Tracks" if is_found else "Particles"
        for mark, (colours, dot, line) in LOOKS.items():
            kind = names if mark == UNGRADED else MARKS[mark].capitalize()
            colours = ("plain",) if plain else colours
            for k, colour in enumerate(colours):
                chosen = (entries["mark"] == mark) & (shade % len(colours) == k)
                opacity = 1.0 if mark >= LOST else 0.65 if mark == UNCOUNTED else max(scale, 0.5)
                look = replace(every, kind=kind, colour=colour, opacity=opacity)
                if mark in (FAKE, CLONE):
                    look = replace(look, shape=dot, size=every.size + 2.5)
                look = look if mark == LOST else replace(look, part=HITS)
                marks += _hits(look, pick(chosen, owner, False), placed.drift)
                points, entry = parted(curves, chosen)
                width = max(scale, 0.6) * (
                    1.8 if mark >= LOST else 0.9 if mark == UNCOUNTED else 1.3
                )
                # What was lost shows beside the tracks too, where it should have been.
                sides = (FOUND, TRUE) if mark == LOST else (side,)
                curve = Marks(kind, line, colour, points, width, opacity, sides, item=own[entry])
                marks.append(replace(curve, part=CURVES))
        if is_found:
            lost = pick(true["mark"], verdicts.hit_true, UNGRADED) == LOST
            rings = replace(every, kind="Lost", shape="rings", colour="yellow", opacity=0.8)
            ringed = _some(replace(rings, size=every.size + 3.5 * scale), lost)
            rows, track = placed.shared
            shared = _some(replace(every, size=every.size + 2 * scale, other=on_track), rows)
            shared = replace(shared, kind="Shared hits", shape="rings", colour="plain", part=HITS)

    faults = np.append(found["mark"], true["mark"]) >= LOST
    if faults.sum() <= _MOST_TAGS:
        marks += _tags(found, placed.tracks, tracks)
        marks += _tags(true, placed.particles, particles)
    return [*marks, replace(shared, item=tracks[track]), ringed]


def _tags(entries: Collection, curves: Collection, items: Array) -> Iterator[Marks]:
    """Name each fault at the end of its curve."""
    ends = curves.offsets[1:] - 1
    for mark in (LOST, FAKE, CLONE):
        rows = ends[entries["mark"][curves["entry"][ends]] == mark]
        entry, name = curves["entry"][rows], MARKS[mark]
        yield Marks(
            name.capitalize(),
            "tags",
            LOOKS[mark][0][0],
            curves["point"][rows],
            sides=(FOUND, TRUE) if mark == LOST else (FOUND,),
            item=items[entry],
            texts=[f"{name} {_brief(number)}" for number in entries["id"][entry].tolist()],
        )


def _brief(number: int) -> str:
    return str(number) if abs(number) < 10**6 else f"{str(number)[:5]}\N{HORIZONTAL ELLIPSIS}"


def _add(
    items: Items, noun: str, table: Collection | None, rows: Collection, owner: Array
) -> Array:
    pt, n_hits = pt_of(table, rows), np.bincount(owner + 1, minlength=len(rows) + 1)[1:]
    columns = (column(table, rows, name).tolist() for name in ("pdg", "charge", "chi2", "ndf"))
    notes = []
    for mark, n, gev, pdg, charge, chi2, ndf in zip(
        rows["mark"].tolist(), n_hits.tolist(), pt.tolist(), *columns, strict=True
    ):
        facts = (
            mark != UNGRADED and MARKS[mark],
            species(pdg),
            counted(n, "hit"),
            gev >= 0 and f"pT {gev:.3g} GeV",
            abs(charge) > 0 and f"charge {charge:+g}",
            ndf > 0 and f"chi2/ndf {chi2 / ndf:.2f}",
        )
        notes.append(", ".join(fact for fact in facts if fact))
    return items.add(noun, rows["id"], notes, pt)


def _hits(every: Marks, chosen: Array, drift: Array) -> Iterator[Marks]:
    yield _some(every, chosen)
    circles = replace(every, shape="circles", size=drift, views=(ACROSS,), ids=None, opacity=0.8)
    yield _some(circles, chosen & np.isfinite(drift))


def _some(marks: Marks, chosen: Array) -> Marks:
    arrays: dict[str, Any] = {
        k: v[chosen] for k, v in vars(marks).items() if isinstance(v, np.ndarray)
    }
    return replace(marks, **arrays)
