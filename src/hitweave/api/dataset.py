"""Events as a torch `Dataset`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hitweave.errors import InputError
from hitweave.execution.inputs import Input, choose_setup, load_setup, open_inputs
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.extras import require
from hitweave.formats.selection import Selection

if TYPE_CHECKING:
    from hitweave.training.dataset import EventDataset

SIMULATED_EVENTS = 1000


def dataset(
    inputs: Input | Sequence[Input] | None = None,
    *,
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    events: Selection = None,
    columns: Sequence[str] | None = None,
    particles: bool = False,
    generator: str | None = None,
    seed: int = 0,
    background: float = 1.0,
    pileup: float | None = None,
    vary: bool = False,
) -> "EventDataset":
    """The events of `inputs` or, without any, those that `simulate` would make: by default 1,000.

    An item has a tensor for each of the hits' `columns`, by default all, in the order and with the
    alignment that a finder gets. A `DataLoader` joins the hits of its events, and `batch` tells
    each hit's event. With `particles`, an item also has the true particles, in the same form.
    """
    require("train", "torch")
    from hitweave.training.dataset import EventDataset, SimulatedRows, StoredRows

    if inputs is not None:
        if (generator, seed, background, pileup, vary) != (None, 0, 1.0, None, False):
            raise InputError("A data set takes inputs or the options of a simulation, not both.")
        opened = open_inputs(inputs, detector, calibration, None, field)
        stored = StoredRows(opened.batches(events), opened.detector, columns, particles)
        return EventDataset(stored, opened.detector)
    loaded = load_setup(choose_setup(detector, calibration, field=field))
    numbers = SIMULATED_EVENTS if events is None else events
    options = {"seed": seed, "background": background, "pileup": pileup, "vary": vary}
    numbers = numbers if isinstance(numbers, range) else range(numbers)
    made = SimulatedRows(loaded, numbers, {"generator": generator, **options}, columns, particles)
    return EventDataset(made, loaded)
