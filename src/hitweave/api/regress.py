"""The track parameters that encreg regresses."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.detectors.alignment import aligned
from hitweave.errors import InputError
from hitweave.events.schema import OBSERVED
from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.objects import AnyDetector
from hitweave.execution.shipped import named_model
from hitweave.finding.published.redvid.encreg import EncReg
from hitweave.finding.published.redvid.parameters import PARAMETERS
from hitweave.formats.selection import Selection
from hitweave.pipeline.finders import load_finder

_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        **dict.fromkeys(("event_id", "track_id", "n_hits"), pa.int64()),
        **dict.fromkeys(PARAMETERS, pa.float64()),
    }
)


def regress(
    inputs: Input | Sequence[Input],
    *,
    detector: AnyDetector | None = None,
    model: str | Path = "shipped:encreg",
    events: Selection = None,
) -> pa.Table:
    """A row for each track that encreg finds, with the parameters from its third stage.

    `track_id` is the one that `reconstruct` gives with the same model.
    """
    model = named_model(model)
    opened = open_inputs(inputs, detector, None, model)
    finder, parts = load_finder(model, opened.detector)[0], []
    if not isinstance(finder, EncReg):
        raise InputError(
            f"Only an encreg model regresses track parameters, and {model} is not one."
        )
    for batch in opened.batches(events):
        hits = aligned(batch.hits, opened.detector).only(list(OBSERVED))
        tracks = finder.tracks(replace(batch, hits=hits, particles=None), opened.detector)
        keys = {
            "source": np.full(len(tracks), batch.source),
            "event_id": batch.event_id[tracks.group],
        }
        parts.append(pa.record_batch({**keys, **tracks.columns}, _SCHEMA))
    return pa.Table.from_batches(parts, _SCHEMA)
