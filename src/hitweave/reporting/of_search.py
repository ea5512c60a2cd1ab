"""The report of a design search: who was dropped where, and the front of score against time."""

from dataclasses import replace

import numpy as np

from hitweave.evaluation.search import Search, Trial
from hitweave.reporting.report import Block, Chart, Panel, Report, Series, Table
from hitweave.reporting.series import against_time, looks, number, plus_minus, points


def report(found: Search) -> Report:
    blocks: list[Block] = [_chart(found), _elimination(found), _finalists(found)]
    for one in found.entrants:
        results = zip(found.levels, one.visits, strict=False)
        blocks += [f"{one.name}, {level}: {v.failure}" for level, v in results if v.failure]
    blocks += [f"No {kind} was tried: {why}" for kind, why in found.refused.items()]
    blocks.append(f"Training and scoring took {found.cpu_seconds:.0f} CPU seconds.")
    headlines = {"Best design": found.best}
    for final in (one.final for one in found.entrants if one.name == found.best and one.final):
        headlines["TrackML score"] = plus_minus(final.score, final.error, ".3f")
        headlines["CPU ms an event"] = f"{final.ms_per_event:.2f}"
    return Report("A search for a design", blocks, headlines)


def _elimination(found: Search) -> Table:
    rows = []
    for one in found.entrants:
        size = "{width} x {depth}".format(**one.design) if one.design else ""
        rate = f"{one.design['learning_rate']:g}" if one.design else ""
        scores = [number(result.score, ".3f") for result in one.visits]
        scores += [""] * (len(found.levels) - len(scores))
        rows.append((one.name, size, rate, *scores, one.broken_by or ""))
    title = f"TrackML score on each level, on {found.ranking_events} events"
    return Table(("Trial", "Size", "Rate", *found.levels, "Broken by"), rows, title)


def _finalists(found: Search) -> Table:
    finals = [(one, one.final) for one in found.entrants if one.final]
    rows = [
        (
            one.name,
            plus_minus(f.score, f.error, ".3f"),
            f"{f.ms_per_event:.2f}",
            "yes" * one.on_front,
        )
        for one, f in finals
    ]
    title = f"{found.levels[-1]}, on {finals[0][1].events} new events"
    return Table(("Trial", "TrackML score", "CPU ms an event", "On the front"), rows, title)


def _chart(found: Search) -> Chart:
    look = looks(sorted(map(_family, found.entrants)))
    lines, finals, front = [], [], []
    for one in found.entrants:
        own, scores = look[_family(one)], [(result.score, result.error) for result in one.visits]
        lines.append(line := replace(points(own, range(len(scores)), scores), kind="line"))
        if (final := one.final) is None:
            lines.append(Series(own, line.x[-1:], line.y[-1:], kind="cross"))
        else:
            point = points(own, [final.ms_per_event], [(final.score, final.error)])
            finals.append(replace(point, name=one.name))
            front += [(final.ms_per_event, final.score)] * one.on_front
    ms, score = np.reshape(sorted(front), (-1, 2)).T
    last = against_time("TrackML score", {}, f"{found.levels[-1]}, new events")
    panels = [
        Panel("", "TrackML score", lines, "Elimination", ticks=found.levels),
        replace(last, series=[*finals, Series(None, ms, score)]),
    ]
    caption = (
        "A cross ends a design that was dropped. A grey line joins the front: the finalists that no"
        " other matches in both score and time. Bars are standard errors."
    )
    return Chart(panels, caption, main=True)


def _family(one: Trial) -> str:
    return str(one.design["kind"]) if one.design else one.name
