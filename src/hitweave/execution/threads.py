"""Work on batches side by side, and keep their order."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from functools import lru_cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from hitweave.errors import InputError
from hitweave.jit.sharing import SharingPool

Item = TypeVar("Item")
Done = TypeVar("Done")


def ordered_map(
    work: Callable[[Item], Done], items: Iterable[Item], threads: int
) -> Generator[Done, None, None]:
    """Like `map`. The caller's thread draws the items, and stays only a few ahead.

    Libraries get one thread each: whole batches run in parallel better than small products do.
    """
    if threads < 1:
        raise InputError(f"The number of threads must be 1 or more, not {threads}.")
    with _libraries(len(sys.modules)).limit(limits=1):
        if threads == 1:
            yield from map(work, items)
            return
        pool = SharingPool(threads)
        pending: deque[Future[Done]] = deque()
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads + 2:  # enough to last while a row group is written
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Looking for them takes as long as an event does, and only an import brings a new one."""
    return ThreadpoolController()
