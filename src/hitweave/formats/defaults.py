"""The detector and calibration that an input implies."""

from typing import NamedTuple

from hitweave.errors import InputError
from hitweave.formats import cat, redvid, trackml
from hitweave.formats.event_file import is_event_file, read_metadata
from hitweave.formats.flow_source import FlowSource
from hitweave.formats.folder import Folder
from hitweave.formats.mlpf.layouts import READ_ONLY
from hitweave.formats.table import Table


class Setup(NamedTuple):
    """Shipped names or paths, as `load_detector` takes them. None is the default."""

    detector: str | None = None
    calibration: str | None = None
    field: float | None = None


def implied_setup(source: Table | Folder) -> Setup:
    if isinstance(source, FlowSource):
        if source.detector in READ_ONLY:
            raise InputError(
                f"{source.path} holds data of {source.detector}, which no command takes, though"
                " Python's read_events reads it."
            )
        return Setup(source.detector)
    if isinstance(source, Folder) or trackml.is_reduced(source):
        return Setup(trackml.DETECTOR)
    if redvid.is_redvid(source):
        return Setup(redvid.DETECTOR)
    if is_event_file(source):
        options = read_metadata(source).get("options", {})
        return Setup(*map(options.get, Setup._fields))
    return Setup(cat.DETECTOR, cat.CALIBRATION) if cat.is_cat(source) else Setup()
