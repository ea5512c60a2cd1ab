"""Inputs given as URLs. Readers go over a file several times, so each is first copied here."""

import logging
import os
import re
import shutil
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any, TypeVar
from urllib.parse import unquote

from hitweave.errors import InputError
from hitweave.extras import require
from hitweave.formats.flat import BESIDE, names_beside
from hitweave.formats.folder import SURFACES, is_part_of_event
from hitweave.formats.table import reading
from hitweave.formats.text import open_bytes

_URL = re.compile(r"([a-z][\w+]*::)*[a-z][\w+.-]+://", re.IGNORECASE)
_HTTP = re.compile(r"https?://", re.IGNORECASE)
# The second form is a password with a bare / ? or #, which shows as a port that is no number.
_LOGIN = re.compile(r"(?<=://)([^/?#]*@|[^/?#:\[]*:(?!\d*(/|$)).*@)")
_EVENT = re.compile(r"(.*event\d+)(-|-[\w-]+\.csv(\.gz)?)?")
_EVENT_PARTS = (
    *("hits", "cells", "truth", "labels", "measurements", "measurement-simhit-map", "particles"),
    *("particles_simulated", "particles_initial", "particles_selected"),
)
_COPIED, _ABSENT, _DENIED = "copied", "absent", "denied"
_GZIP_MAGIC = b"\x1f\x8b"
# Many servers call a .gz file's own compression its Content-Encoding, which aiohttp would undo.
_AS_SENT = {"auto_decompress": False, "headers": {"Accept-Encoding": "gzip"}}
Answer = TypeVar("Answer")

WAITS = (0.5, 1.0, 2.0, 4.0, 8.0)  # s, before each further attempt
_LONGEST_WAIT = 60.0  # s, whatever the server asks for
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504)


def is_url(name: object) -> bool:
    return isinstance(name, str) and _URL.match(name) is not None


def without_secrets(name: str) -> str:
    """A URL without its login and query, which may hold a password or token. A path as it is."""
    return _split_query(_LOGIN.sub("", name))[0] if is_url(name) else name


class Downloads:
    """The copies, which last as long as this does."""

    def __init__(self) -> None:
        self.root: Path | None = None
        self._folders: dict[tuple[Any, str, str], Path] = {}
        self._urls: dict[str, str] = {}  # of those folders, without secrets

    def fetch(self, url: str, *, alone: bool = False) -> list[Path]:
        """What a URL or a pattern names, with the truth beside it unless `alone`."""
        require("scale", "fsspec", *(["aiohttp"] if _HTTP.search(url) else []))
        try:
            found = self._fetch(url, alone)
        except InputError:
            raise
        except Exception as error:  # each kind of store has its own
            raise InputError(f"{without_secrets(url)} cannot be read: {_cause(error)}.") from None
        if not found:
            raise InputError(f"No file matches {without_secrets(url)}.")
        return found

    def holds(self, path: Path) -> bool:
        return self.root is not None and path.is_relative_to(self.root)

    def shown(self, text: str) -> str:
        """With the URL of each copy in place of its path."""
        for folder, url in self._urls.items():
            text = text.replace(folder, url)
        return text

    @contextmanager
    def naming_urls(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            error.args = (self.shown(str(error)),)
            raise

    def _fetch(self, url: str, alone: bool) -> list[Path]:
        import fsspec

        http = _HTTP.match(url) is not None
        store, path = fsspec.url_to_fs(url, **(_http_options() if http else {}))
        path, query = _split_query(path)
        is_pattern = re.search(r"\*" if http else r"[*?\[]", path)
        found = []
        for match in sorted(_asked(store, partial(store.glob, path))) if is_pattern else [path]:
            if isinstance(store, fsspec.get_filesystem_class("file")):
                found.append(Path(match))
            elif match.endswith("/") if http else store.isdir(match):  # HTTP has no folders
                names = _asked(store, partial(store.ls, match, detail=False))
                for name in names:
                    if is_part_of_event(Path(name)) or Path(name).name in SURFACES:
                        self._copy(store, name, query)
                found.append(self._folder(store, match.rstrip("/"), query))
            else:
                found.append(self._file(store, match, query, alone))
        return found

    def _file(self, store: Any, path: str, query: str, alone: bool) -> Path:
        name = path.rpartition("/")[2]
        parent, event = path.removesuffix(name), _EVENT.fullmatch(name)
        is_prefix = (event is not None and not event[2]) or name.endswith("-")
        if not is_prefix:
            self._copy(store, path, query)
        wanted = [names_beside(name, part) for part in BESIDE]
        if event:
            ends = (".csv", ".csv.gz")
            wanted += [[f"{event[1]}-{part}{end}" for end in ends] for part in _EVENT_PARTS]
        if not alone:
            self._copy_beside(store, parent, wanted, query)
        local = self._local(store, path, query)
        if event and not alone and any(local.parent.glob("*-measurements.csv*")):
            any(self._attempt(store, parent + other, query) == _COPIED for other in SURFACES)
        return local

    def _copy_beside(self, store: Any, parent: str, wanted: list[list[str]], query: str) -> None:
        """Of each list of names, the first that exists. Many servers cannot list a folder."""
        denied, tells_absent = [], False
        for names in wanted:
            answers = {}
            for name in names:
                answers[name] = self._attempt(store, parent + name, query)
                if answers[name] == _COPIED:
                    break
            else:
                denied += [name for name, answer in answers.items() if answer == _DENIED][:1]
            tells_absent |= _ABSENT in answers.values()
        if not denied:
            return
        first = without_secrets(store.unstrip_protocol(parent + denied[0]))
        if tells_absent:
            raise InputError(f"{first} belongs to the input, but access to it is denied.")
        # So answers a bucket that hides its names, and so does a token that opens just one file.
        logging.getLogger("hitweave").warning(
            "The server does not say whether %s exists, so the input is read without %s.",
            *(first, ", ".join(denied)),
        )

    def _attempt(self, store: Any, path: str, query: str) -> str:
        """Any other failure must not pass for a file that is absent."""
        try:
            self._copy(store, path, query)
        except FileNotFoundError:
            return _ABSENT
        except Exception as error:
            if isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403):
                return _DENIED
            raise
        return _COPIED

    def _copy(self, store: Any, path: str, query: str) -> None:
        if not (local := self._local(store, path, query)).exists():
            unfinished = local.with_name(f".partial{local.suffix}")
            options = _AS_SENT if _is_http(store) and local.suffix.lower() == ".gz" else {}
            _asked(store, partial(store.get_file, path + query, str(unfinished), **options))
            if options and _is_packed_twice(unfinished):
                with reading(local), open_bytes(unfinished) as inner, local.open("wb") as file:
                    shutil.copyfileobj(inner, file)
            else:
                unfinished.replace(local)

    def _local(self, store: Any, path: str, query: str) -> Path:
        parent, _, name = path.rpartition("/")
        return self._folder(store, parent, query) / _plain(name)

    def _folder(self, store: Any, path: str, query: str) -> Path:
        """It keeps the name of the remote one, which is the `source` of a folder's events."""
        if self.root is None:
            self.root = Path(mkdtemp(prefix="hitweave-"))
            weakref.finalize(self, shutil.rmtree, self.root, ignore_errors=True)
        if (key := (store, path, query)) not in self._folders:
            url = without_secrets(store.unstrip_protocol(path))
            folder = self.root / str(len(self._folders)) / _plain(url)
            folder.mkdir(parents=True)
            self._folders[key], self._urls[str(folder)] = folder, url
        return self._folders[key]


def _is_http(store: Any) -> bool:
    return "http" in store.protocol


def _asked(store: Any, request: Callable[[], Any]) -> Any:
    return retried(request) if _is_http(store) else request()


def _is_packed_twice(path: Path) -> bool:
    """Whether the server compressed a .gz file once more. Its reader reports any damage."""
    with suppress(InputError), reading(path), open_bytes(path) as stream:
        return bool(stream.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC)
    return False


def _split_query(url: str) -> tuple[str, str]:
    """Outside HTTP a ? is a wildcard, unless a = follows."""
    found = re.search(r"[?#]" if _HTTP.search(url) else r"\?[^?]*=", url)
    return (url[: found.start()], url[found.start() :]) if found else (url, "")


def _plain(name: str) -> str:
    """The last part of a remote path, which cannot lead out of a folder."""
    return PurePosixPath(unquote(name).replace("\\", "/")).name.lstrip(".") or "file"


def _http_options() -> dict[str, Any]:
    from aiohttp import ClientTimeout

    # By default a download may take five minutes in all.
    return {"client_kwargs": {"timeout": ClientTimeout(sock_connect=10, sock_read=60)}}


def _cause(error: Exception) -> str:
    """Never the error's own text, which may quote the whole URL."""
    if isinstance(error, FileNotFoundError) and not isinstance(error.__cause__, OSError):
        return "it does not exist"
    if status := getattr(error, "status", None):
        return f"the server answered {status}"
    if isinstance(error, ImportError):
        return f"fsspec says '{' '.join(str(error).split())}'"
    if str(error).startswith("Protocol not known"):
        return "fsspec does not know its protocol"
    number = getattr(error, "errno", None)
    return os.strerror(number) if isinstance(number, int) and number > 0 else type(error).__name__


def retried(request: Callable[[], Answer]) -> Answer:
    """For HTTP. The clients of other stores repeat their requests themselves."""
    for wait in WAITS:
        try:
            return request()
        except Exception as error:
            # fsspec reports some failures as a missing file, with the real one as its cause.
            fault = error.__cause__ if isinstance(error, FileNotFoundError) else error
            if not _is_transient(fault):
                raise
            asked = (getattr(fault, "headers", None) or {}).get("Retry-After", "")
            time.sleep(min(float(asked), _LONGEST_WAIT) if asked.isdecimal() else wait)
    return request()


def _is_transient(error: BaseException | None) -> bool:
    from aiohttp import ClientConnectionError, ClientConnectorError, ClientPayloadError

    if isinstance(error, ClientConnectorError):  # a wrong host, port or certificate
        return False
    broken_off = isinstance(error, ClientConnectionError | ClientPayloadError | TimeoutError)
    return broken_off or getattr(error, "status", None) in _TRANSIENT
