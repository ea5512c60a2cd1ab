"""An output that grows part by part in a hidden folder, so that a stopped run can go on.

`pages` is the event file without its footer. `log` has the run's fingerprint and then a line for
each part: its footer, its checksum and a note. Nothing waits for the disk, since a part that a
power cut has damaged fails its checksum and is made again.
"""

import errno
import json
import os
import shutil
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import IO, Any

from isal import isal_zlib

from hitweave.errors import InputError
from hitweave.formats.footer import MAGIC, Footer, append_footer, append_pages

_LOCK, _LOG, _PAGES, _PARTS = (f"hitweave-{name}" for name in ("lock", "log", "pages", "parts-"))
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
        self.log, self.pages = folder / _LOG, folder / _PAGES
        self.scratch = Path(mkdtemp(prefix=_PARTS, dir=folder))  # this run's alone
        self.fingerprint, self.has_grown = b"", False
        self.n_parts, self._log_end, self._end = 0, 0, len(MAGIC)

    def resume(self, fingerprint: str) -> Iterator[Any]:
        """The notes of the sound parts of the same run. Another's stay until the first `add`."""
        self.fingerprint = fingerprint.encode() + b"\n"
        if not (self.log.exists() and self.pages.exists()):
            return
        with self.log.open("rb") as log, self.pages.open("rb") as pages:
            if log.readline() != self.fingerprint or pages.read(len(MAGIC)) != MAGIC:
                return
            for line in log:
                try:
                    entry = json.loads(line)
                except ValueError:
                    return
                end = entry["end"]
                if not line.endswith(b"\n") or _checksum(pages, self._end, end) != entry["crc"]:
                    return
                self.n_parts, self._log_end, self._end = self.n_parts + 1, log.tell(), end
                yield entry["note"]

    def add(self, part: Path | None, note: Any) -> None:
        """The next part: a Parquet file, or None if it has no events."""
        if not self.n_parts:
            self.log.write_bytes(self.fingerprint)
            self.pages.write_bytes(MAGIC)
            self._log_end = len(self.fingerprint)
        footer: list[Any] = []
        self.has_grown = True
        with _cut(self.pages, self._end) as pages:
            if part is not None:
                with part.open("rb") as file:
                    fields, groups, *counts = append_pages(pages, file)
                footer = [b64encode(fields).decode(), b64encode(groups).decode(), *counts]
            end = pages.tell()
            entry = {"end": end, "crc": _checksum(pages, self._end, end), "note": note}
        line = json.dumps(entry | {"footer": footer}).encode() + b"\n"
        with _cut(self.log, self._log_end) as log:
            log.write(line)
        self.n_parts, self._log_end, self._end = self.n_parts + 1, self._log_end + len(line), end

    def sealed(self) -> Path | None:
        """The parts so far as an event file, which holds until the next `add`. None if empty."""
        if self._end == len(MAGIC):
            return None
        with self.log.open("rb") as log, _cut(self.pages, self._end) as pages:
            stored = (json.loads(line)["footer"] for line in islice(log, 1, 1 + self.n_parts))
            footers = (Footer(b64decode(f[0]), b64decode(f[1]), *f[2:]) for f in stored if f)
            append_footer(pages, footers, self.scratch)
        return self.pages

    def forget(self) -> None:
        self.log.unlink(missing_ok=True)
        self.pages.unlink(missing_ok=True)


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
        folder.mkdir(exist_ok=True)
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


@contextmanager
def _cut(path: Path, length: int) -> Iterator[IO[bytes]]:
    """A file to add to, without whatever was half written after its first `length` bytes."""
    with path.open("r+b") as file:
        file.truncate(file.seek(length))
        yield file


def _checksum(file: IO[bytes], start: int, stop: int) -> int:
    file.seek(start)
    value = 0
    while block := file.read(min(stop - file.tell(), 1 << 20)):
        value = isal_zlib.crc32(block, value)
    return value
