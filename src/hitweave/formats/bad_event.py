"""A fault within one event, which leaves the rest of its file sound."""

from pathlib import Path
from typing import Self

from hitweave.errors import InputError


class BadEvent(InputError):
    event_id: int
    problem: str

    @classmethod
    def of(cls, path: Path, event_id: int, problem: str) -> Self:
        error = cls(
            f"{path}, event {event_id}: {problem} (reconstruct, convert, evaluate and validate"
            " leave such events out with --skip-bad-events)."
        )
        error.event_id, error.problem = int(event_id), problem
        return error
