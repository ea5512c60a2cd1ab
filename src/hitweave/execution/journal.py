"""An output that grows part by part in a hidden folder, so that a stopped run can go on.

Each finished part is a file. The log has the run's fingerprint and then a line for each part, with
its checksum and summary. Nothing waits for the disk, since a part that a power cut has damaged
fails its checksum and is made again.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from isal import isal_zlib

from hitweave.errors import InputError

_LOCK, _LOG, _DONE, _PARTS = (f"hitweave-{name}" for name in ("lock", "log", "done-", "parts-"))
_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE)


class Stopped(InputError):
    """The machines are at fault, not the input, so what is done is worth keeping."""


def machine_fault(error: BaseException | None) -> OSError | None:
    """A full or failing disk, also where a reader has already put it into words."""
    while error is not None and not (isinstance(error, OSError) and error.errno in _MACHINE):
        error = error.__context__
    return error


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self.log = folder, folder / _LOG
        self.scratch = Path(mkdtemp(prefix=_PARTS, dir=folder))  # this run's alone
        self.fingerprint, self.has_grown = b"", False
        self.n_parts, self._log_end = 0, 0

    def resume(self, fingerprint: str) -> Iterator[tuple[Path | None, Any]]:
        """The sound parts of the same run, with their summaries. Another's stay until `add`."""
        self.fingerprint = fingerprint.encode() + b"\n"
        if not self.log.exists():
            return
        with self.log.open("rb") as log:
            if log.readline() != self.fingerprint:
                return
            for line in log:
                try:
                    entry = json.loads(line)
                    part = None if entry["crc"] is None else self._next_part()
                    if not line.endswith(b"\n") or (part and _checksum(part)) != entry["crc"]:
                        return
                except (ValueError, FileNotFoundError):
                    return
                self.n_parts, self._log_end = self.n_parts + 1, log.tell()
                yield part, entry["note"]

    def add(self, part: Path | None, info: Any) -> Path | None:
        """Take over the next part, or None if it has no events. Returns its new place."""
        if not self.n_parts:
            self.forget()
            self._log_end = self.log.write_bytes(self.fingerprint)
        self.has_grown = True
        part = part and part.replace(self._next_part())
        line = json.dumps({"crc": part and _checksum(part), "note": info}).encode() + b"\n"
        with self.log.open("r+b") as log:
            log.truncate(log.seek(self._log_end))  # a line may be half written
            log.write(line)
        self.n_parts, self._log_end = self.n_parts + 1, self._log_end + len(line)
        return part

    def forget(self) -> None:
        for file in [self.log, *self.folder.glob(f"{_DONE}*")]:
            file.unlink(missing_ok=True)

    def _next_part(self) -> Path:
        return self.folder / f"{_DONE}{self.n_parts}"


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """One run at a time has an output's journal. It outlasts all but success and bad input."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(_own_folder(out))
            _remove_parts(folder)
            stack.callback(_remove_parts, folder)
            journal = Journal(folder)
        except OSError as error:
            raise InputError(f"{out} cannot be written: {error.strerror}.") from None
        try:
            yield journal
        except (InputError, OSError) as error:
            if (fault := machine_fault(error)) and fault.errno:
                cause = os.strerror(fault.errno).lower()
                raise Stopped(
                    f"{out} is unfinished ({cause}): mend that, and the same command will resume."
                ) from None
            # A run that is refused before its first part leaves what it found.
            if journal.has_grown and not isinstance(error, Stopped | OSError):
                journal.forget()
            raise
        else:
            journal.forget()
        finally:
            if journal.log.exists() and journal.log.stat().st_size <= len(journal.fingerprint):
                journal.forget()


@contextmanager
def _own_folder(out: Path) -> Iterator[Path]:
    target = out.resolve()
    folder = target.with_name(f".{target.name}.unfinished")
    with ExitStack() as stack:
        folder.mkdir(0o700, exist_ok=True)  # the file that it will replace may be private
        if folder.is_symlink():
            raise InputError(f"{out} cannot be written: {folder} is a link.")
        stack.callback(_remove_if_empty, folder)
        lock = stack.enter_context((folder / _LOCK).open("ab"))
        try:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it if we are killed
            if not os.path.samestat(os.fstat(lock.fileno()), (folder / _LOCK).stat()):
                raise BlockingIOError
        except (BlockingIOError, FileNotFoundError):
            raise InputError(f"Another run is writing {out}.") from None
        except (ImportError, OSError):  # no locks here, so no sharing between runs, and no resuming
            lock.close()
            (folder / _LOCK).unlink(missing_ok=True)
            yield Path(
                stack.enter_context(TemporaryDirectory(dir=folder, ignore_cleanup_errors=True))
            )
        else:
            stack.callback((folder / _LOCK).unlink, missing_ok=True)
            yield folder


def _remove_parts(folder: Path) -> None:
    for parts in folder.glob(f"{_PARTS}*"):
        # Under another name, a worker that is still busy can add nothing to it.
        shutil.rmtree(parts.rename(f"{parts}-old"), ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = isal_zlib.crc32(block, value)
    return value
