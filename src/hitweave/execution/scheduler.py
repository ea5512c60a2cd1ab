"""Run calls on the workers of a Dask scheduler, and keep their order."""

import logging
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from secrets import token_hex
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from hitweave.errors import InputError
from hitweave.execution.journal import Stopped
from hitweave.execution.urls import without_secrets
from hitweave.extras import require

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client | None"
Done = TypeVar("Done")

PATIENCE = 5  # seconds in which a scheduler must answer


def cluster_map(
    calls: Iterable[Callable[[], Done]], scheduler: Scheduler
) -> Generator[Done, None, None]:
    """Each call's result. Dask repeats a call whose worker dies, so that must do no harm."""
    pending: deque[Any] = deque()
    with _connected(scheduler) as client:
        try:
            with _watched():
                if not client.nthreads():
                    logging.getLogger("hitweave").info("Waiting for the scheduler's first worker.")
            for call in calls:
                with _watched(), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    # As bytes, Dask neither looks into it nor makes its arrays read-only.
                    packed = pickle.dumps(call, pickle.HIGHEST_PROTOCOL)
                    pending.append(client.submit(_unpacked, packed, key=f"hitweave-{token_hex()}"))
                    # Enough to keep all busy behind a slow call, and to make a cluster grow.
                    ahead = 3 * sum(client.nthreads().values()) + 2
                while len(pending) > ahead or (pending and pending[0].done()):
                    yield _result(pending)
            while pending:
                yield _result(pending)
        finally:
            if pending and client.status == "running":
                with suppress(OSError):
                    client.cancel(list(pending))


def _unpacked(call: bytes) -> tuple[Any, Exception | None]:
    """Errors come back as values, so that none is taken for a fault of the cluster."""
    try:
        return pickle.loads(call)(), None
    except (InputError, OSError) as error:
        return None, error


def _result(pending: deque[Any]) -> Any:
    with _watched():
        value, error = pending[0].result()
    pending.popleft()
    if error is not None:
        raise error
    return value


@contextmanager
def _connected(scheduler: Scheduler) -> Iterator["Client"]:
    require("scale", "distributed")
    from distributed import Client

    if isinstance(scheduler, Client):
        yield scheduler
        return
    # Given anything but an address, Dask might start a cluster of its own.
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError("A scheduler is an address, such as tcp://10.0.0.1:8786, or a Client.")
    try:
        client = Client(scheduler, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, OverflowError):
        shown = without_secrets(scheduler)
        raise InputError(f"No Dask scheduler answers at {shown}.") from None
    try:
        yield client
    finally:
        # It would print a traceback of its search for a lost scheduler.
        log = logging.getLogger("distributed.client")
        was_off, log.disabled = log.disabled, True
        with suppress(OSError):
            client.close()
        log.disabled = was_off


@contextmanager
def _watched() -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker:
        raise Stopped(
            "Several workers died on the same events, perhaps for lack of memory:"
            " mend that, and run the same command again."
        ) from None
    except (CancelledError, ClosedClientError, OSError):
        raise Stopped(
            "The scheduler has gone: start one, and run the same command again."
        ) from None
