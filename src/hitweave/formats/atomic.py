"""Output that appears whole or not at all, and replaces nothing but an earlier output."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from hitweave.errors import InputError
from hitweave.formats.authorship import (
    OTHER,
    RECONSTRUCT,
    is_made_from,
    is_submission,
    mark_submission,
    written_by,
)


def check_target(path: Path, inputs: Iterable[Path] = (), command: str = OTHER) -> None:
    """Refuse to replace a file, unless it is empty or `command` wrote it.

    With the output's name forgotten, a shell turns `-o run*.csv` into the first of the inputs.
    """
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} cannot be written: it is not a file.")
    inputs = [other for other in inputs if other.exists()]
    if any(map(path.samefile, inputs)):
        raise InputError(f"{path} is an input, so the output needs another name.")
    check_writable(path)
    if not path.stat().st_size:
        return
    if (author := written_by(path)) != command:
        what = "a file that hitweave wrote" if author is None else "an output of this command"
        raise InputError(f"{path} exists and is not {what}, so remove it or name another output.")
    if inputs and _is_like_input(path, inputs[0], command):
        raise InputError(
            f"{path} holds other events of the same kind as the input {inputs[0]},"
            " so remove it or name another output."
        )


def check_writable(path: Path) -> None:
    # The system lets root write to anything, so the mode has to be asked too.
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise InputError(f"{path} is read-only, so the output needs another name.")


@contextmanager
def atomic_output(path: Path, inputs: Iterable[Path] = (), command: str = OTHER) -> Iterator[Path]:
    """A hidden name to write to, which replaces `path` if the block ends without an error."""
    check_target(path, inputs, command)
    target = path.resolve()
    partial = target.with_name(f".partial-{token_hex(4)}-{path.name}")
    try:
        partial.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    try:
        yield partial
        sync(partial)
        replace_output(partial, path, command)
    finally:
        partial.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait for the disk, or a power cut could leave a file's new name with no contents."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def replace_output(finished: Path, path: Path, command: str) -> None:
    check_target(path, (), command)  # again, as a file may have appeared during the work
    if command == RECONSTRUCT and is_submission(path):
        mark_submission(finished)
    if path.exists():
        set_permissions(finished, path.stat())
    finished.replace(path.resolve())


def set_permissions(path: Path, like: os.stat_result) -> None:
    """The mode of another file, and its group and owner as far as this user may give them."""
    with suppress(OSError):
        os.chown(path, -1, like.st_gid)
        os.chown(path, like.st_uid, -1)
    path.chmod(stat.S_IMODE(like.st_mode))


def _is_like_input(path: Path, given: Path, command: str) -> bool:
    """Whether both could be matches of one pattern, and `path` was not made from `given`."""
    beside = (path.parent, path.suffix) == (given.parent, given.suffix)
    if not (beside and written_by(given) == command):
        return False
    return not is_made_from(path, given)
