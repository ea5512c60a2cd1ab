"""A run's input files, with the detector and calibration that go with them."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.execution.identity import tables_of
from hitweave.execution.labelling import Given, groups_table
from hitweave.execution.locating import Input, locate, sources_of, with_true_targets
from hitweave.execution.naming import Label, relabelled, renamed_sources, short_paths
from hitweave.execution.objects import (
    AnyCalibration,
    AnyDetector,
    is_name,
    setup_of_object,
    with_calibration,
)
from hitweave.execution.result import Result
from hitweave.execution.shipped import (
    is_shipped_detector,
    named_calibration,
    named_detector,
    unshadowed_calibration,
)
from hitweave.execution.stored_setup import is_detector_of, load_copies, stored, without_folder
from hitweave.execution.urls import Downloads, is_url, without_secrets
from hitweave.formats.authorship import is_submission
from hitweave.formats.defaults import Setup, implied_setup
from hitweave.formats.duplicates import without_duplicates
from hitweave.formats.flat import files_beside
from hitweave.formats.folder import Folder
from hitweave.formats.frames import is_table
from hitweave.formats.ids import IdSet
from hitweave.formats.opening import Source, files_of, gathered, open_source, open_table
from hitweave.formats.points import has_plain_points
from hitweave.formats.read import BATCH_HITS, read_events
from hitweave.formats.registry import EVENT_FILE, UNDESCRIBED, format_of
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table
from hitweave.models.description import carried_description
from hitweave.models.folder import read_card, users_folder
from hitweave.models.survey_folder import surveyed_description
from hitweave.pipeline.detector_cache import cached_detector

DEFAULT_DETECTOR = "belle2"


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    setup: Setup
    detector: Detector
    downloads: Downloads = dataclasses.field(default_factory=Downloads)
    # The faults of the events to leave out, by path and event id.
    skipped: Mapping[str, Mapping[int, str]] = dataclasses.field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        """All that the run reads, and so must not overwrite."""
        named = (Path(name) for name in (self.setup.detector, self.setup.calibration) if name)
        return [*self.event_files, *named, *tables_of(self.setup, self.detector)]

    @property
    def event_files(self) -> list[Path]:
        paths = [Path(source) for source in self.sources if isinstance(source, str | Path)]
        truth = [file for path in paths for file in files_beside(path).values()]
        paths = [file for path in paths for file in files_of(path)]
        folders = [source for source in self.sources if isinstance(source, Folder)]
        paths += [file for folder in folders for file in folder.files]
        return [*paths, *truth]

    def fetch(self, name: str | Path) -> Path:
        """The full local path of one further file, such as a table of groups."""
        found = self.downloads.fetch(str(name), alone=True) if is_url(name) else [Path(name)]
        if len(found) > 1:
            raise InputError(f"{without_secrets(str(name))} must name one file.")
        return found[0].absolute()

    def groups(self, given: Input) -> Path | pa.Table:
        """A file or a table of `event_id, hit_id, track_id`, from that or from each row's label."""
        if is_name(given):
            return self.fetch(given)
        if isinstance(given, Result) and given.path and is_submission(given.path):
            return given.path.absolute()
        if isinstance(given, list | tuple) and len(given) == 1 and not np.isscalar(given[0]):
            return self.groups(given[0])
        if isinstance(given, Result):
            return given.to_arrow("hits").select(["event_id", "hit_id", "track_id"])
        if not (is_table(given) or isinstance(given, Table)):
            return groups_table(given, self.sources[0])
        (table,) = sources_of(given)
        return open_table(table).held

    def as_given(self) -> tuple[Given, ...]:
        return tuple(Given.of(source, label) for source, label in self.labelled())

    def skipped_in(self, source: Source) -> Mapping[int, str]:
        return self.skipped.get(str(source), {}) if isinstance(source, Path) else {}

    def labelled(self) -> Iterator[tuple[Source, Label]]:
        """Each input, and its `source` if its name would not tell its events from another's."""
        return zip(self.sources, self._labels, strict=True)

    @cached_property
    def _labels(self) -> list[Label]:
        if len(self.sources) == 1:
            return [None]
        counts, names = Counter(map(_name, self.sources)), self._distinct_names()
        labels: list[Label] = [
            name if counts[_name(source)] > 1 else None
            for source, name in zip(self.sources, names, strict=True)
        ]
        tables = {n: t for n, s in enumerate(self.sources) if (t := _event_file(s)) is not None}
        renamed = renamed_sources([*tables.values()], [names[n] for n in tables], self.detector)
        for number, own in zip(tables, renamed, strict=True):
            labels[number] = own or None
        return labels

    def _distinct_names(self) -> list[str]:
        names, taken = [], set()
        for number, (source, short) in enumerate(
            zip(self.sources, short_paths([*map(_place, self.sources)]), strict=True)
        ):
            if _name(source) is None:
                short = f"<table {number}>"
            elif self.downloads.holds(Path(str(source))):
                short = self.downloads.shown(str(source))
            names.append(f"{short} <{number}>" if short in taken else short)  # a query may differ
            taken.add(short)
        return names

    def batches(
        self, events: Selection, batch_hits: int = BATCH_HITS
    ) -> Generator[StoredEvents, None, None]:
        """A number of `events` counts across the inputs; a range applies to each."""
        repeats = Repeats(len(self.sources))
        with self.downloads.naming_urls():
            for source, label in self.labelled():
                skipped = list(self.skipped_in(source))
                for batch in read_events(
                    source, self.detector, events=events, batch_hits=batch_hits, skipped=skipped
                ):
                    repeats.refuse(relabelled(batch.source, label), batch.event_id)
                    if isinstance(events, int):
                        events -= len(batch)
                    yield prepared(batch, label)


class Repeats:
    """`source` and `event_id` must identify an event. Each reader checks only its own file."""

    def __init__(self, n_inputs: int) -> None:
        self.needed = n_inputs > 1
        self.seen: defaultdict[str, IdSet] = defaultdict(IdSet)

    def refuse(self, source: str, event_id: Any) -> None:
        if self.needed and (twice := self.seen[source].add(event_id)) is not None:
            raise InputError(
                f"{source}, event {twice}: columns 'source' and 'event_id'"
                " repeat those of an earlier input."
            )


def prepared(batch: StoredEvents, label: Label) -> StoredEvents:
    """A batch as it was read, under its label and with the targets that its truth gives."""
    if label is not None:
        batch = replace(batch, source=relabelled(batch.source, label))
    return with_true_targets(batch)


def open_inputs(
    inputs: Input | Sequence[Input],
    detector: AnyDetector | None,
    calibration: AnyCalibration | None,
    model: str | Path | None = None,
    field: float | None = None,
) -> Inputs:
    """What the user names comes first, then a model's own description, then what files imply."""
    located = locate(inputs)
    with located.downloads.naming_urls():
        sources = without_duplicates(gathered(located.sources))
        implied = [implied_setup(s if isinstance(s, Folder) else open_source(s)) for s in sources]
        if detector is None and (folder := users_folder(model)):
            implied = [trained_for(folder, setup) for setup in implied]
        if detector is None and (surveyed := surveyed_description(model)):
            implied = [Setup(named_detector(surveyed))] * len(implied)
        if detector is None and field is not None:
            implied = [*map(_undescribed_if_points, sources, implied)]
        setups = [choose_setup(detector, calibration, setup, field) for setup in implied]
        for source, setup in zip(sources, setups, strict=True):
            if setup != setups[0]:
                raise InputError(
                    f"{_place(source)} and {_place(sources[0])} imply different detectors or"
                    " calibrations, so run them apart or name one of each."
                )
    return Inputs(sources, setups[0], load_setup(setups[0]), located.downloads)


def _undescribed_if_points(source: Source, implied: Setup) -> Setup:
    """Points that come with nothing but a field are not Belle II's."""
    table = None if implied.detector else open_source(source)
    return Setup(UNDESCRIBED) if isinstance(table, Table) and has_plain_points(table) else implied


def choose_setup(
    detector: AnyDetector | None,
    calibration: AnyCalibration | None,
    implied: Setup | None = None,
    field: float | None = None,
) -> Setup:
    setup = implied or Setup()
    if not isinstance(detector, str | Path | None):
        setup = setup_of_object(detector)  # it brings its own calibration and field
    elif detector or not setup.detector:
        setup = _with_detector(setup, named_detector(detector) if detector else DEFAULT_DETECTOR)
    if not isinstance(calibration, str | Path | None):
        setup = with_calibration(setup, calibration)
    elif calibration:
        named = named_calibration(calibration, str(setup.detector))
        setup = setup._replace(calibration=named, calibration_copy=None)
    return setup if field is None else setup._replace(field=float(field))


def _with_detector(implied: Setup, detector: str) -> Setup:
    """A file's calibration and field belong to the file's detector."""
    inherited = implied if is_detector_of(implied, detector) else Setup()
    return inherited._replace(detector=detector, detector_copy=())


def load_setup(setup: Setup) -> Detector:
    if setup.copies():
        return load_copies(setup)
    detector = setup.detector or DEFAULT_DETECTOR
    calibration = setup.calibration and unshadowed_calibration(setup.calibration, detector)
    return cached_detector(detector, calibration, setup.field)


def run_metadata(
    setup: Setup, detector: Detector, model_hash: str | None, **options: Any
) -> dict[str, Any]:
    """What an event file says about the run that made it."""
    plain = {k: f"{v.start}:{v.stop}" if isinstance(v, range) else v for k, v in options.items()}
    setup = stored(setup, detector)
    return {
        "detector": detector.name,
        "calibration": detector.calibration.name,
        "model_hash": model_hash,
        "options": setup.options() | {name: without_folder(value) for name, value in plain.items()},
        **({"copies": setup.copies()} if setup.copies() else {}),
    }


def _event_file(source: Source) -> Table | None:
    table = source if isinstance(source, Folder) else open_source(source)
    return table if isinstance(table, Table) and format_of(table) is EVENT_FILE else None


def _place(source: Source) -> str:
    return str(source) if _name(source) else "<table>"


def _name(source: Source) -> str | None:
    if isinstance(source, Folder):
        return source.name
    return Path(source).name if isinstance(source, str | Path) else None


def trained_for(folder: Path, implied: Setup | None = None) -> Setup:
    """The detector of a model folder. A description that it carries outweighs an input's."""
    implied = implied or Setup()
    card = read_card(folder)
    if description := carried_description(folder, card):
        return _with_detector(implied, named_detector(description))
    if implied.detector:
        return implied
    name = card.detector
    if not is_shipped_detector(name):
        raise InputError(
            f"The model {folder} was trained for the detector '{name}', which is not shipped,"
            " so name its description with -d."
        )
    return Setup(name)
