"""A comparison of finders as tables on the terminal."""

from itertools import groupby

from rich.console import Console
from rich.table import Table

from hitweave.evaluation.comparison import SCANS, WireComparison, WireRow
from hitweave.reporting.cells import estimate, new_table, number, plus_minus
from hitweave.running.accuracies import MEANINGS
from hitweave.running.comparing.points import Comparison, Row

_MS = "ms: CPU time an event on one thread, to find and to fit."


def print_comparison(comparison: Comparison | WireComparison) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if isinstance(comparison, WireComparison):
        _print_wires(comparison, console)
    else:
        _print_points(comparison, console)


def _print_wires(comparison: WireComparison, console: Console) -> None:
    for name in comparison.sets:
        for scan in (None, *SCANS):
            if rows := comparison.rows_of(name, scan):
                title = f"{comparison.detector}, set '{name}', {rows[0].figures.events:,} events"
                console.print(title + (f": {SCANS[scan].lower()}" if scan else ""), style="italic")
                console.print(_wire_table(rows, scan))
    if comparison.published:
        table = new_table("Finder", "Efficiency", "Purity")
        for finder, figures in comparison.published.items():
            pairs = [(figures[k], figures[f"{k}_error"]) for k in ("efficiency", "purity")]
            table.add_row(finder, *(plus_minus(*pair, ".4f") for pair in pairs), style="dim")
        console.print("Published: the BAT Finder paper's Table 1, on its own displaced muons")
        console.print(table)
        print("Its events and finders are not ours, so it is context and no ratio can be taken.")
    console.print(comparison.matching, "Errors are binomial. " + _MS, sep="\n")


def _wire_table(rows: list[WireRow], scan: str | None) -> Table:
    table = new_table("Finder", *["At"] * bool(scan), "Efficiency", "Purity", "Clones", "ms")
    table.columns[0].overflow, table.columns[0].max_width = "fold", 17  # it may be a path
    labels = [row.label for row in rows]
    for row in sorted(rows, key=lambda row: labels.index(row.label)):
        figures, at = row.figures, [f"{getattr(row.conditions, scan):g}"] if scan else []
        rates = estimate(figures.efficiency), estimate(figures.purity)
        clones = number(figures.clones.value, ".3f")
        table.add_row(row.label, *at, *rates, clones, f"{figures.ms_per_event:.1f}")
    return table


def _print_points(comparison: Comparison, console: Console) -> None:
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
    print(_MS)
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
