"""Share one batch's kernels among the threads that have no batch of their own."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")

_own = threading.local()


class SharingPool(ThreadPoolExecutor):
    """Its threads may hand work to each other, through `shared_map`."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, "hitweave", lambda: setattr(_own, "pool", self))


def can_share() -> bool:
    return hasattr(_own, "pool")


def shared_map(work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
    """Like `map`. The caller does all that no other thread has begun, so it never waits in vain."""
    if not can_share() or len(items) == 1:
        return [*map(work, items)]
    futures = [_own.pool.submit(work, item) for item in items]
    # Other threads start from the first item, and this one from the last.
    done = {k: work(items[k]) for k in reversed(range(len(items))) if futures[k].cancel()}
    return [done[k] if k in done else future.result() for k, future in enumerate(futures)]
