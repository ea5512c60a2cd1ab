"""A report's words and tables on the terminal."""

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from hitweave.evaluation.reportable import Reportable
from hitweave.reporting.report import Heading, Table
from hitweave.reporting.reports import report_of

_NAME_WIDTH = 24  # a longer name, such as a path, is folded so that the numbers are not


def print_report(
    result: Reportable, *, details: bool = True, console: Console | None = None
) -> None:
    """Without `details`, the tables that a page folds away are left out."""
    # Text, unlike a string, is never read as markup: many names are the user's.
    console, report = console or Console(), report_of(result)
    console.print(Text(report.title, "bold"), soft_wrap=True)
    if report.subtitle:
        console.print(Text(report.subtitle), soft_wrap=True)
    for block in report.blocks:
        if isinstance(block, str):
            console.print(Text(block), soft_wrap=True)
        elif isinstance(block, Heading):
            console.print(Text(f"\n{block.text}", "bold"), soft_wrap=True)
        elif isinstance(block, Table) and (details or not block.detail):
            _print_table(block, console)


def _print_table(table: Table, console: Console) -> None:
    shown, (first, *numbers) = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False), table.header
    shown.add_column(Text(first), overflow="fold", max_width=_NAME_WIDTH)
    for name in numbers:
        shown.add_column(Text(name), justify="right", overflow="fold")
    if table.words_last:
        shown.columns[-1].justify = "left"
    for number, row in enumerate(table.rows):
        shown.add_row(*map(Text, row), style="dim" if number in table.dim else None)
    if table.title:
        console.print(Text(table.title, "italic"), soft_wrap=True)
    console.print(shown)
