"""Options of the commands that write reports."""

from pathlib import Path
from typing import Annotated

from typer import Option

Reports = Annotated[
    list[Path] | None,
    Option("--output", "-o", help="Save a page, .html, or the figures, .json; may be repeated."),
]
Plot = Annotated[Path | None, Option(help="Save the main plots: .png, .pdf or .svg.")]
