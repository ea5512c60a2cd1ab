"""A design search as tables on the terminal."""

from pathlib import Path

from rich.console import Console

from hitweave.reporting.cells import new_table, number, plus_minus
from hitweave.running.searching.folder import PICTURE, REPORT
from hitweave.running.searching.ladder import FINAL_EVENTS
from hitweave.running.searching.outcome import Search


def print_search(found: Search, out: Path) -> None:
    chart = new_table("Entrant", "Size", "Rate", *found.levels)
    chart.title = f"TrackML score on each level, on {found.ranking_events} events"
    front = new_table("Entrant", "TrackML score", "CPU ms an event", "On the front")
    front.title = f"{found.levels[-1]}, on {FINAL_EVENTS} new events"
    chart.columns[0].overflow = front.columns[0].overflow = "fold"  # it may be a path
    failures = []
    for one in found.entrants:
        size = "{width} x {depth}".format(**one.design) if one.design else ""
        rate = f"{one.design['learning_rate']:g}" if one.design else ""
        chart.add_row(one.name, size, rate, *(number(v.score, ".3f") for v in one.visits))
        visited = zip(found.levels, one.visits, strict=False)
        failures += [f"{one.name}, {level}: {v.failure}" for level, v in visited if v.failure]
        if one.final:
            score = plus_minus(one.final.score, one.final.error, ".3f")
            front.add_row(one.name, score, f"{one.final.ms_per_event:.2f}", "yes" * one.on_front)
    Console(markup=False, highlight=False).print(chart, front)
    model = next(one.model for one in found.entrants if one.name == found.best)
    print(*failures, f"Training and scoring took {found.cpu_seconds:.0f} CPU seconds.", sep="\n")
    print(f"Wrote {REPORT} and {PICTURE} in {out}. Use the best design with --model {model}")
