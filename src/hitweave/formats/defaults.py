"""The detector and calibration that a file implies."""

from typing import NamedTuple

from hitweave.formats.cat import CALIBRATION, DETECTOR, is_cat
from hitweave.formats.event_file import is_event_file, read_metadata
from hitweave.formats.table import Table


class Setup(NamedTuple):
    """Shipped names or paths, as `load_detector` takes them. None is the default."""

    detector: str | None = None
    calibration: str | None = None


def implied_setup(table: Table) -> Setup:
    if is_event_file(table):
        options = read_metadata(table).get("options", {})
        return Setup(options.get("detector"), options.get("calibration"))
    return Setup(DETECTOR, CALIBRATION) if is_cat(table) else Setup()
