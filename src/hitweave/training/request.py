"""What a user asks of a training. A run resumes only for the same request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.formats.selection import Selection


@dataclass(frozen=True)
class Request:
    kind: str
    minutes: float
    data: Sequence[Path] = ()
    events: Selection = None
    start_from: str | Path | None = None
    calibration: str | Path | Calibration | None = None
    field: float | None = None
    preset: str | None = None
    seed: int = 0
    steps: int | None = None
    inputs: Sequence[Path] = ()  # all the files that the user named
    field_integral: float | None = None
    simulate: bool = False
    tracks: tuple[int, int] | None = None
    background: float | None = None

    def command(self, detector: Detector | None) -> str:
        """For the card, without the user's folders."""
        events, given = self.events, self.calibration
        options = [
            ("-d", detector and detector.name),
            ("--preset", self.preset),
            ("--tracks", self.tracks and "{}-{}".format(*self.tracks)),
            ("--background", None if self.background is None else f"{self.background:g}"),
            *(("--data", path.name) for path in self.data),
            (
                "--calibration",
                (Path(given) if isinstance(given, str) else given).name if given else None,
            ),
            ("--field", None if self.field is None else f"{self.field:g}"),
            ("--field-integral", self.field_integral),
            ("--events", f"{events.start}:{events.stop}" if isinstance(events, range) else events),
            ("--from", self.start_from and Path(self.start_from).name),
            ("--steps", self.steps) if self.steps else ("--minutes", f"{self.minutes:g}"),
            ("--seed", self.seed),
        ]
        words = (f"{name} {value}" for name, value in options if value is not None)
        return " ".join(["hitweave train", self.kind, *words, *["--simulate"] * self.simulate])


def without_length(command: str) -> str:
    return re.sub(r" --(minutes|steps) \S+", "", command)
