"""A run's input files, with the detector and calibration that go with them."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from hitweave.detectors.detector import Detector, load_detector
from hitweave.errors import InputError
from hitweave.formats.defaults import Setup, implied_setup
from hitweave.formats.event_file import is_event_file
from hitweave.formats.flat import particles_file
from hitweave.formats.folder import Folder
from hitweave.formats.ids import IdSet
from hitweave.formats.opening import Source, gathered, open_source, open_table
from hitweave.formats.read import BATCH_HITS, read_events
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.models.folder import CARD, DESCRIPTION, read_card
from hitweave.running.result import Result

Input: TypeAlias = Source | Result
DEFAULT_DETECTOR = "belle2"


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    setup: Setup
    detector: Detector

    @property
    def files(self) -> list[Path]:
        """All that the run reads, and so must not overwrite."""
        paths = [Path(source) for source in self.sources if isinstance(source, str | Path)]
        truth = [file for path in paths if (file := particles_file(path))]
        folders = [source for source in self.sources if isinstance(source, Folder)]
        paths += [file for folder in folders for file in folder.files]
        return [*paths, *truth, *(Path(name) for name in self.setup if isinstance(name, str))]

    def batches(
        self, events: Selection, batch_hits: int = BATCH_HITS
    ) -> Generator[StoredEvents, None, None]:
        """A number of `events` counts across the inputs; a range applies to each."""
        names = [_name(source) for source in self.sources]
        seen: defaultdict[str, IdSet] = defaultdict(IdSet)
        for number, (source, name) in enumerate(zip(self.sources, names, strict=True)):
            # `source` and `event_id` must identify an event, even if files share a name.
            rename = names.count(name) > 1 and (
                isinstance(source, Folder) or not is_event_file(open_table(source))
            )
            for batch in read_events(source, self.detector, events=events, batch_hits=batch_hits):
                if rename:
                    batch = replace(batch, source=str(source) if name else f"<table {number}>")
                if len(names) > 1 and (twice := seen[batch.source].add(batch.event_id)) is not None:
                    raise InputError(
                        f"{name or '<table>'}, event {twice}: columns 'source' and 'event_id'"
                        " repeat those of an earlier input."
                    )
                if isinstance(events, int):
                    events -= len(batch)
                if "generated" in batch.flow:
                    from hitweave.flow.targets import with_targets

                    batch = with_targets(batch, self.detector)
                yield batch


def open_inputs(
    inputs: Input | Sequence[Input],
    detector: str | Path | None,
    calibration: str | Path | None,
    model: str | Path | None = None,
    field: float | None = None,
) -> Inputs:
    """What the user names comes first, then a model's own description, then what files imply."""
    given = inputs if isinstance(inputs, list | tuple) else [inputs]
    sources = [item.path or item.table if isinstance(item, Result) else item for item in given]
    if not sources:
        raise InputError("There is no input file.")
    sources = gathered(sources)
    tables = [open_source(source) for source in sources]
    implied = [implied_setup(table) for table in tables]
    if detector is None and model is not None and Path(model, CARD).is_file():
        implied = [trained_for(Path(model), setup) for setup in implied]
    setups = [choose_setup(detector, calibration, setup, field) for setup in implied]
    for table, setup in zip(tables, setups, strict=True):
        if setup != setups[0]:
            raise InputError(
                f"{table.path} and {tables[0].path} imply different detectors or calibrations,"
                " so run them apart or name one of each."
            )
    return Inputs(sources, setups[0], load_setup(setups[0]))


def choose_setup(
    detector: str | Path | None,
    calibration: str | Path | None,
    implied: Setup | None = None,
    field: float | None = None,
) -> Setup:
    implied = implied or Setup()
    chosen = _lasting_name(detector) or implied.detector or DEFAULT_DETECTOR
    # A file's calibration and field belong to the file's detector.
    inherited = implied if chosen == implied.detector else Setup()
    calibration = _lasting_name(calibration) or inherited.calibration
    return Setup(chosen, calibration, inherited.field if field is None else float(field))


def load_setup(setup: Setup) -> Detector:
    return load_detector(setup.detector or DEFAULT_DETECTOR, setup.calibration, setup.field)


def run_metadata(
    setup: Setup, detector: Detector, model_hash: str | None, **options: Any
) -> dict[str, Any]:
    """What an event file says about the run that made it."""
    plain = {k: f"{v.start}:{v.stop}" if isinstance(v, range) else v for k, v in options.items()}
    return {
        "detector": detector.name,
        "calibration": detector.calibration.name,
        "model_hash": model_hash,
        "options": {**setup._asdict(), **plain},
    }


def _name(source: Source) -> str | None:
    if isinstance(source, Folder):
        return source.name
    return Path(source).name if isinstance(source, str | Path) else None


def trained_for(folder: Path, implied: Setup | None = None) -> Setup:
    """The detector of a model folder. A description that it carries outweighs an input's."""
    implied = implied or Setup()
    card = read_card(folder)
    if DESCRIPTION in card.files:
        carried = _lasting_name(folder / DESCRIPTION) or ""
        return implied if implied.detector == carried else Setup(carried)
    if implied.detector:
        return implied
    name = card.detector
    try:
        load_detector(name)
    except InputError:
        raise InputError(
            f"The model {folder} was trained for the detector '{name}', which is not shipped,"
            " so name its description with -d."
        ) from None
    return Setup(name)


def _lasting_name(name: str | Path | None) -> str | None:
    """A file's full path, which later commands can follow from another folder."""
    if name is None:
        return None
    return str(Path(name).resolve() if Path(name).is_file() else name)
