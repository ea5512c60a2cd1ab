"""Ask a server again after a failure that may pass."""

import time
from collections.abc import Callable
from typing import TypeVar

Answer = TypeVar("Answer")

WAITS = (0.5, 1.0, 2.0, 4.0, 8.0)  # s, before each further attempt
_LONGEST_WAIT = 60.0  # s, whatever the server asks for
_TRANSIENT = (408, 425, 429, 500, 502, 503, 504)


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
