"""Grade reconstructed files against their truth."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hitweave.errors import InputError
from hitweave.evaluation.evaluate import Evaluation, evaluate_events
from hitweave.evaluation.points import PointEvaluation, evaluate_points
from hitweave.events.events import Events
from hitweave.formats.opening import open_source
from hitweave.formats.selection import Selection
from hitweave.formats.table import Table
from hitweave.running.inputs import Input, open_inputs


def evaluate(
    inputs: Input | Sequence[Input],
    *,
    detector: str | Path | None = None,
    calibration: str | Path | None = None,
    events: Selection = None,
    plot: str | Path | None = None,
) -> Evaluation | PointEvaluation:
    """Efficiency, fakes, resolutions and pulls of what `reconstruct` made from events with truth.

    A detector with `layers` is graded by TrackML's rules, and any other by Belle II's.
    `plot` names a picture of the efficiency to save.
    """
    opened = open_inputs(inputs, detector, calibration)
    for table in map(open_source, opened.sources):
        if isinstance(table, Table) and "track_id" in table and "particle_id" not in table:
            raise InputError(
                f"{table.path} holds no truth: to grade its tracks, evaluate the output of"
                f" `hitweave reconstruct HITS --groups {table.path} -o OUT.parquet`."
            )

    def reconstructed() -> Iterator[Events]:
        for batch in opened.batches(events):
            if batch.tracks is None:
                raise InputError(f"{batch.source} has no tracks yet: reconstruct it first.")
            yield batch

    evaluation = (
        evaluate_points(opened.batches(events), opened.detector)
        if len(opened.detector.layers)
        else evaluate_events(reconstructed(), opened.detector)
    )
    if plot is not None:
        from hitweave.reporting.plots import save_efficiency  # matplotlib is slow to import

        save_efficiency(evaluation, plot)
    return evaluation
