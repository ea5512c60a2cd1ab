"""Write a figure to a file."""

from pathlib import Path

from matplotlib.figure import Figure

from hitweave.errors import InputError
from hitweave.formats.atomic import atomic_output

FORMATS = (".png", ".pdf", ".svg")


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write the format that the suffix names. A failure spoils no earlier file."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(FORMATS)}.")
    with atomic_output(path) as partial:
        figure.savefig(partial, dpi=130)
