"""Grade reconstructed files, or another program's tracks, against their truth."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from threading import Lock

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.grades import (
    TALLIES,
    AnyEvaluation,
    Grades,
    events_with_tracks,
    has_particles,
)
from hitweave.evaluation.tallies import Tally
from hitweave.events.events import Events
from hitweave.execution.inputs import Input, Inputs, open_inputs
from hitweave.execution.locating import sources_of
from hitweave.execution.objects import AnyCalibration, AnyDetector, is_name
from hitweave.execution.origin import origin_of
from hitweave.execution.result import Progress
from hitweave.execution.scheduler import Scheduler
from hitweave.execution.skipping import skipped_events, without_bad_events
from hitweave.execution.summaries import SummaryRun
from hitweave.execution.threads import ordered_map
from hitweave.formats.groups import open_groups
from hitweave.formats.labels import has_only_labels, has_tracks, needs_no_detector, read_labelled
from hitweave.formats.opening import Source, is_in_memory, open_source, open_table
from hitweave.formats.selection import Selection
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.reporting.reports import Outputs, report_files, report_paths

BATCH_HITS = 131_072  # a batch costs a tally of a few MB, whatever its size


def evaluate(
    inputs: Input | Sequence[Input],
    out: Outputs = None,
    *,
    groups: Input | None = None,
    matching: str | None = None,
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
    events: Selection = None,
    skip_bad_events: bool = False,
    plot: str | Path | None = None,
    threads: int = 1,
    scheduler: Scheduler = None,
    progress: Progress | None = None,
) -> AnyEvaluation:
    """Efficiency, fakes and resolutions of what was reconstructed from events with truth.

    Particles are graded by MLPF's rules, space points by TrackML's, and wires by Belle II's.
    `matching` names another rule for tracks: "belle2" or "double-majority".
    `groups` is another program's table of `event_id, hit_id, track_id`, or a label for each row of
    `inputs`.
    `out` names a page (.html), the figures (.json) or both, and `plot` a picture.
    """
    if matching not in (None, *TALLIES):
        raise InputError(f"The matching rule is {' or '.join(TALLIES)}, and not '{matching}'.")
    hits, answer = _hits_and_answer(inputs, groups)
    opened = open_inputs(hits, detector, calibration)
    if skip_bad_events:
        opened = without_bad_events(opened, events, scheduler)
    if answer is not None:
        if len(opened.sources) > 1:
            raise InputError("A table of tracks can be graded against one input only.")
        answer = opened.groups(answer)
        if scheduler is not None and isinstance(answer, Path) and opened.downloads.holds(answer):
            raise InputError("On a scheduler, the table of tracks must be a file that workers see.")
    tables = [open_source(source) for source in opened.sources]
    # Unless its user names a detector, a table of points is graded by its labels alone.
    bare = all(map(needs_no_detector if detector is None else has_only_labels, tables))
    usual = "belle2" if kind_of(opened.detector).matching == "wires" else "double-majority"
    rule = matching or ("double-majority" if detector is None else usual)
    if rule == "belle2" and any(map(has_only_labels, tables)):
        bare = False  # hits are weighed by their kind, so the reader asks for it
    if bare and scheduler is not None:
        raise InputError("On a scheduler, hits need their measurements and a detector, from -d.")
    used = opened.detector if detector is not None or not bare else None

    def grade(run: Inputs, answer: Source | None, events: Selection, stack: ExitStack) -> Grades:
        make = partial(_grader, answer, matching)
        if bare:
            with ExitStack() as own, run.downloads.naming_urls():
                batches = read_labelled(open_table(*run.sources), events, BATCH_HITS)
                parts = ordered_map(make(used, own), batches, threads)
                return _merged(own.enter_context(closing(parts)))
        tables = [answer] if isinstance(answer, Path) else []
        job = SummaryRun(
            run,
            make,
            {"matching": matching} | skipped_events(run),
            scheduler,
            threads,
            progress,
            tables,
            combine=_merged,
            classes=(Tally,),
        )
        resumes = len(runs) == 1 and (answer is None or tables)
        kept_beside = next(iter(report_paths(out, plot)), None) if resumes else None
        return _merged(stack.enter_context(job.summaries(events, BATCH_HITS, kept_beside)))

    runs = [(opened, answer)]
    if answer is None and (bare or any(map(has_tracks, tables))):
        runs = [
            (replace(opened, sources=[source]), _own_tracks(source) if has_tracks(table) else None)
            for source, table in zip(opened.sources, tables, strict=True)
        ]
    read = [*opened.files, *([answer] if isinstance(answer, Path) else [])]
    with ExitStack() as stack, report_files(out, plot, read) as save:
        grades = Grades()
        for run in runs:
            left = events - grades.events if isinstance(events, int) else events
            grades.merge(grade(*run, left, stack))
        evaluation = grades.evaluation(used, rule if bare else matching or usual)
        save(evaluation := replace(evaluation, origin=origin_of(opened, answer)))
    if answer is not None and grades.trackless:
        logging.getLogger("hitweave").warning(
            "The table has no track in %d of the %d events, so all their particles count as lost.",
            *(grades.trackless, grades.events),
        )
    return evaluation


def _hits_and_answer(
    inputs: Input | Sequence[Input], groups: Input | None
) -> tuple[list[Source], Input | None]:
    """A table of tracks with no truth may also stand among the inputs."""
    given = sources_of(inputs)
    hits, answers = [], [] if groups is None else [groups]
    for source in given:
        is_table = is_in_memory(source) or os.path.isfile(str(source))
        table = open_source(source) if is_table else None
        if has_tracks(table) and "particle_id" not in table:
            answers.append(source)
            if len(given) == 1:
                raise InputError(
                    f"{table.path} holds no truth: to grade its tracks, name the hits that have it,"
                    f" as in `hitweave evaluate HITS --groups {table.path}`."
                )
        else:
            hits.append(source)
    if len(answers) > 1:
        raise InputError("There are several tables of tracks: evaluate one at a time.")
    return hits, answers[0] if answers else None


def _own_tracks(source: Source) -> Source:
    return Path(source).absolute() if is_name(source) else open_table(source).held


def _merged(parts: Iterable[Grades]) -> Grades:
    return reduce(Grades.merge, parts, Grades())


def _grader(
    answer: Source | None, rule: str | None, detector: Detector | None, stack: ExitStack
) -> Callable[[Events], Grades]:
    def prepared(batch: Events) -> Events:
        if groups_of is None:
            done = batch.tracks is not None or has_particles(batch)
            if done or len(events_with_tracks(batch)):
                return batch
            raise InputError(
                f"{batch.source} has no tracks yet: reconstruct it first, or name another"
                " program's with --groups."
            )
        with one_reader:
            hits = batch.hits.with_columns(track_id=groups_of(batch))
        return Events(batch.source, batch.event_id, batch.t0, hits, batch.particles)

    groups_of = None if answer is None else stack.enter_context(open_groups(answer))
    one_reader = Lock()  # the threads share the table's file
    return lambda batch: Grades.of(prepared(batch), detector, rule)
