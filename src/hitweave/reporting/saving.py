"""Write a figure to a file."""

from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

from hitweave.errors import InputError

FORMATS = (".png", ".pdf", ".svg")


def save_figure(figure: Figure, path: str | Path) -> None:
    """The file appears by atomic rename, so a failure spoils no earlier one."""
    path = Path(path)
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(FORMATS)}.")
    try:
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            figure.savefig(draft, dpi=130)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
