"""How long a training may take."""

import math
import time
from numbers import Integral

from hitweave.errors import InputError

_SHORTEST_SECONDS = 1e-3


class Budget:
    """Wall-clock time or, if given, a number of batches.

    Make it first, so that reading the data counts too.
    """

    steps: int | None = None

    def __init__(self, minutes: float = 10, steps: int | None = None) -> None:
        if not 0 < minutes < math.inf:
            raise InputError(f"Training needs a positive number of minutes, not {minutes}.")
        if steps is not None and not (isinstance(steps, Integral) and steps > 0):
            raise InputError(f"Training needs a positive whole number of steps, not {steps}.")
        self.seconds, self.started, self.steps = 60 * minutes, time.monotonic(), steps

    @property
    def seconds_left(self) -> float:
        return self.started + self.seconds - time.monotonic()

    def stage(self, seconds: float) -> "Budget":
        """So many seconds from now, which may be none, or else the same number of batches."""
        return Budget(max(seconds, _SHORTEST_SECONDS) / 60, self.steps)

    def spent(self) -> float:
        """The fraction of the time that has passed."""
        return (time.monotonic() - self.started) / self.seconds


class CpuBudget(Budget):
    """This process's CPU time from the first step on, which a busy machine does not shorten."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.started = seconds, 0.0

    def spent(self) -> float:
        self.started = self.started or time.process_time()
        return (time.process_time() - self.started) / self.seconds
