"""Output that appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from hitweave.errors import InputError


def check_target(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} cannot be written: it is not a file.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input, so the output needs another name.")


@contextmanager
def atomic_output(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """A hidden name to write to, which replaces `path` if the block ends without an error."""
    check_target(path, inputs)
    target = path.resolve()
    partial = target.with_name(f".partial-{token_hex(4)}-{path.name}")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield partial
        # Otherwise a power cut could leave the new name with no contents.
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
