"""Folders with a few text files for each event, `event000001000-hits.csv` and the like."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hitweave.errors import InputError

_EVENT_FILE = re.compile(r"(.*event(\d{1,18}))-([\w-]+)\.csv(?:\.gz)?")
_READ = re.compile(r"hits|cells|truth|labels|particles(_\w+)?|measurements|measurement-simhit-map")
SURFACES = ("detectors.csv", "detectors.csv.gz")  # one for all of a folder's events


@dataclass(frozen=True)
class Folder:
    """Some or all of a folder's events."""

    path: Path
    events: Mapping[int, Mapping[str, Path]]  # by rising event id, then by part, such as "hits"

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def files(self) -> list[Path]:
        files = [file for parts in self.events.values() for file in parts.values()]
        is_acts = any("measurements" in parts for parts in self.events.values())
        return [*files, surfaces] if is_acts and (surfaces := surfaces_file(self.path)) else files


class Listing:
    """One look at a folder, which serves any number of its files."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: defaultdict[str, dict[str, Path]] = defaultdict(dict)  # by prefix
        self.ids: dict[str, int] = {}
        try:
            names = sorted(file.name for file in path.iterdir())  # `.csv` before `.csv.gz`
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        for name in names:
            match = _EVENT_FILE.fullmatch(name)
            if match and _READ.fullmatch(match[3]) and not name.startswith("."):
                self.ids[match[1]] = int(match[2])
                self.parts[match[1]].setdefault(match[3], path / name)

    def folder(self, prefixes: list[str]) -> Folder:
        by_id: dict[int, str] = {}
        for prefix in prefixes:
            if (other := by_id.setdefault(self.ids[prefix], prefix)) != prefix:
                raise InputError(
                    f"{self.path}: {other} and {prefix} have the same event number,"
                    " so they need folders of their own."
                )
        return Folder(self.path, {i: self.parts[by_id[i]] for i in sorted(by_id)})

    def choose(self, name: str) -> str | None:
        """The event that a prefix or a file's name stands for. That very file will be read."""
        if (match := _EVENT_FILE.fullmatch(name)) and (self.path / name).is_file():
            self.parts[match[1]][match[3]] = self.path / name
            self.ids[match[1]] = int(match[2])
            return match[1]
        return prefix if (prefix := name.removesuffix("-")) in self.ids else None


def is_part_of_event(path: Path) -> bool:
    return _EVENT_FILE.fullmatch(path.name) is not None


def surfaces_file(folder: Path) -> Path | None:
    return next(filter(Path.is_file, (folder / name for name in SURFACES)), None)
