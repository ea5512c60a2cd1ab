"""How long a training may take."""

import math
import time

from hitweave.errors import InputError


class Budget:
    """Wall-clock time. Make it first, so that reading the data counts too."""

    def __init__(self, minutes: float) -> None:
        if not 0 < minutes < math.inf:
            raise InputError(f"Training needs a positive number of minutes, not {minutes}.")
        self.seconds, self.started = 60 * minutes, time.monotonic()

    def spent(self) -> float:
        """The share that has passed."""
        return (time.monotonic() - self.started) / self.seconds


class CpuBudget(Budget):
    """This process's CPU time from the first step on, which a busy machine does not shorten."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.started = seconds, 0.0

    def spent(self) -> float:
        self.started = self.started or time.process_time()
        return (time.process_time() - self.started) / self.seconds
