"""A report's words and tables on the terminal."""

from rich.console import Console
from rich.text import Text

from hitweave.evaluation.reportable import Reportable
from hitweave.reporting.cells import new_table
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
    for block in report.blocks:
        if isinstance(block, str):
            console.print(Text(block), soft_wrap=True)
        elif isinstance(block, Heading):
            console.print(Text(f"\n{block.text}", "bold"), soft_wrap=True)
        elif isinstance(block, Table) and (details or not block.detail):
            _print_table(block, console)


def _print_table(table: Table, console: Console) -> None:
    shown = new_table(*table.header)
    for column, name in zip(shown.columns, table.header, strict=True):
        column.header = Text(name)
    shown.columns[0].overflow, shown.columns[0].max_width = "fold", _NAME_WIDTH
    if table.words_last:
        shown.columns[-1].justify = "left"
    for number, row in enumerate(table.rows):
        shown.add_row(*map(Text, row), style="dim" if number in table.dim else None)
    if table.title:
        console.print(Text(table.title, "italic"), soft_wrap=True)
    console.print(shown)
