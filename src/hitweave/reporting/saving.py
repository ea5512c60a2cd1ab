"""The names that pictures and reports may have, and the writing of a figure."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hitweave.errors import InputError
from hitweave.formats.atomic import atomic_output
from hitweave.formats.authorship import PICTURE_METADATA

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE, PICTURES = ".html", (".png", ".pdf", ".svg")


def with_suffix_among(path: str | Path, what: str, suffixes: Sequence[str]) -> Path:
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"{path}: {what}'s name must end in one of {', '.join(suffixes)}.")
    return Path(path)


@contextmanager
def picture_file(path: str | Path) -> Iterator[Callable[["Figure"], None]]:
    """Refuses a bad path at once, before the work that a picture takes."""
    with atomic_output(with_suffix_among(path, "a picture", PICTURES)) as partial:
        yield lambda figure: figure.savefig(partial, dpi=130, metadata=dict(PICTURE_METADATA))
