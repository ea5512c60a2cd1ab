"""Write a figure to a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.figure import Figure

from hitweave.errors import InputError
from hitweave.formats.atomic import atomic_output

FORMATS = (".png", ".pdf", ".svg")


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write the format that the suffix names. A failure spoils no earlier file."""
    with picture_file(path) as save:
        save(figure)


@contextmanager
def picture_file(path: str | Path) -> Iterator[Callable[[Figure], None]]:
    """Refuses a bad path at once, before the work that a picture takes."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(FORMATS)}.")
    with atomic_output(path) as partial:
        yield lambda figure: figure.savefig(partial, dpi=130)
