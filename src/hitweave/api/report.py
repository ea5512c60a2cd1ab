"""Report on a test beam, without truth."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE
from hitweave.errors import InputError
from hitweave.evaluation.beam import BeamFigures, BeamTally
from hitweave.events.events import Events
from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.origin import origin_of
from hitweave.formats.selection import Selection
from hitweave.pipeline.under_test import INTERCEPTS, tested_layers
from hitweave.reporting.reports import Outputs, report_files

_BATCH_HITS = 131_072


def report(
    inputs: Input | Sequence[Input],
    out: Outputs = None,
    *,
    events: Selection = None,
    plot: str | Path | None = None,
) -> BeamFigures:
    """Residuals and correlations of reconstructed planes, and the efficiency of those under test.

    `out` names a page (.html), the figures (.json) or both, and `plot` a picture.
    """
    opened = open_inputs(inputs, None, None)
    detector = opened.detector
    if not len(detector.layers) or (detector.layers["kind"] != PLANE).any():
        raise InputError(
            "This report is for what `hitweave reconstruct` writes for a stack of planes, and the"
            f" input's detector '{detector.name}' is none."
        )
    with report_files(out, plot, opened.files) as save:
        tallies = (_tally(batch, detector) for batch in opened.batches(events, _BATCH_HITS))
        if (first := next(tallies, None)) is None:
            raise InputError("There are no events to report on.")
        figures = reduce(BeamTally.merge, tallies, first).figures(detector)
        save(figures := replace(figures, origin=origin_of(opened, None)))
    return figures


def _tally(events: Events, detector: Detector) -> BeamTally:
    if events.tracks is None or (tested_layers(detector) and INTERCEPTS not in events.flow):
        raise InputError(f"{events.source} has no tracks yet: reconstruct it first.")
    return BeamTally(events, detector)
