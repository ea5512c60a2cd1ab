"""The `hitweave` program."""

import atexit
import gc
import logging
import os
import signal
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from hitweave import __version__
from hitweave.errors import InputError

COMMANDS = (
    *("demo", "simulate", "reconstruct", "evaluate", "show", "compare", "convert", "validate"),
    *("survey", "calibrate", "report", "train", "search", "scan", "pileup", "bench"),
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in COMMANDS:
    app.command()(resolve_name(f"hitweave.cli.commands.{name}:{name}"))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hitweave {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn particle-detector hits into tracks."""


def main() -> None:
    # Imports make many objects and little garbage. Searching them took a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # OpenBLAS would start a spinning thread for every core as NumPy is imported.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Arrow's own allocator cannot reuse what NumPy and DuckDB have freed: 60 MB more at the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # A batch system stops a job with SIGTERM; leave as after an error, with no partial file.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    logger = logging.getLogger("hitweave")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(prog_name="hitweave")
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
