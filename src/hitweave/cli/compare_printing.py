"""A comparison of finders as tables on the terminal."""

from itertools import groupby

from rich.console import Console

from hitweave.reporting.cells import new_table, number, plus_minus
from hitweave.running.accuracies import MEANINGS
from hitweave.running.compare import Comparison, Row


def print_comparison(comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False)
    for name, rows in groupby(comparison.rows, lambda row: row.set):
        table = new_table("Finder", "TrackML score", "Accuracy", "ms", "--refine", "ms")
        table.columns[0].overflow, table.columns[0].max_width = "fold", 14  # it may be a path
        for row in rows:
            table.add_row(row.finder, *_cells(row))
            if row.published:
                score, accuracy = map(row.published.get, ("score", "accuracy"))
                table.add_row("  published", number(score, "g"), number(accuracy, "g"), style="dim")
            if "accuracy_if_empty" in row.accuracies:
                empty = f"{row.accuracies['accuracy_if_empty']:.4f}"
                table.add_row("  empty mask", "", empty, style="dim")
        table.title = f"{comparison.detector}, set '{name}', {row.alone.events:,} events"
        console.print(table)
    print("ms: CPU time an event on one thread, to find and to fit.")
    for kind in dict.fromkeys(row.kind for row in comparison.rows if row.accuracies):
        print(f"Accuracy of {kind}: {MEANINGS[str(kind)]}.")
    if any(row.published for row in comparison.rows):
        print("Published: Table 2 of Odyurt et al. (2023), with other networks on other events.")


def _cells(row: Row) -> tuple[str, ...]:
    alone, refined = row.alone, row.refined
    return (
        plus_minus(alone.score, alone.error, ".4f"),
        number(row.accuracies.get("accuracy"), ".4f"),
        f"{alone.ms_per_event:.2f}",
        plus_minus(refined.score, refined.error, ".4f"),
        f"{refined.ms_per_event:.2f}",
    )
