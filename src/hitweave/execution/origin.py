"""What a report says of its inputs, and of the finder that made their tracks or particles."""

from pathlib import Path

from hitweave.evaluation.reportable import Origin
from hitweave.execution.inputs import Inputs
from hitweave.formats.event_file import read_metadata
from hitweave.formats.folder import Folder
from hitweave.formats.labels import has_tracks
from hitweave.formats.opening import Source, open_source
from hitweave.formats.table import Table


def origin_of(inputs: Inputs, groups: Source | None) -> Origin:
    """Files go by their names alone, since a report is passed on and a path may be private."""
    names = tuple(_name(source) for source in inputs.sources)
    if groups is not None:
        return Origin(names, (f"the tracks of {_name(groups)}",))
    finders = (_finder(open_source(source)) for source in inputs.sources)
    return Origin(names, tuple(dict.fromkeys(finders)))


def _name(source: Source) -> str:
    if isinstance(source, Folder):
        return source.name
    return Path(source).absolute().name if isinstance(source, str | Path) else "a table in memory"


def _finder(table: Table | Folder) -> str:
    if has_tracks(table):
        return "the input's own track_id"
    metadata = read_metadata(table) if isinstance(table, Table) else {}
    options = metadata.get("options", {})
    if groups := options.get("groups"):
        name = "the true tracks" if groups == "truth" else f"the tracks of {Path(groups).name}"
    elif model := options.get("model"):
        known_by = metadata.get("model_hash")
        name = Path(model).name + (f" ({known_by})" if known_by not in (None, model) else "")
    else:
        return "not recorded in the input"
    return name + " with --refine" * bool(options.get("refine"))
