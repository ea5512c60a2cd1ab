"""Check a data set of particle flow against the physics gates."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from hitweave.errors import InputError
from hitweave.execution.inputs import Input, Inputs, open_inputs
from hitweave.execution.objects import AnyDetector
from hitweave.execution.result import Progress
from hitweave.execution.skipping import skipped_events, without_bad_events
from hitweave.flow.contract import fullest_layouts, records_of
from hitweave.flow.gates.kinds import FAILED, PASSED, Verdict
from hitweave.flow.gates.table import new_gates
from hitweave.formats.flow_source import FlowSource, flow_detector
from hitweave.formats.mlpf.read import MlpfSource
from hitweave.formats.mlpf.records import Records
from hitweave.formats.opening import open_source
from hitweave.formats.selection import Selection
from hitweave.pipeline.detector_kinds import kind_of


@dataclass(frozen=True)
class Validation:
    detector: str
    n_events: int
    gates: Sequence[Verdict]
    skipped: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def failed(self) -> list[str]:
        """The names of the gates that failed."""
        return [verdict.gate for verdict in self.gates if verdict.status == FAILED]

    def to_dict(self) -> dict[str, Any]:
        gates = [asdict(verdict) for verdict in self.gates]
        summary = {"passed": not self.failed, "failed": self.failed, **self.skipped}
        return {"detector": self.detector, "events": self.n_events, **summary, "gates": gates}


def validate(
    inputs: Input | Sequence[Input],
    *,
    detector: AnyDetector | None = None,
    field: float | None = None,
    events: Selection = None,
    skip_bad_events: bool = False,
    progress: Progress | None = None,
) -> Validation:
    """Judge the targets of EDM4hep files, MLPF's Parquet or TFDS data, or event files."""
    opened = open_inputs(inputs, detector, None, None, field)
    if not kind_of(opened.detector).particle_flow:
        if isinstance(source := open_source(opened.sources[0]), FlowSource):
            flow_detector(source, opened.detector)
        raise InputError(
            f"The gates are for particle flow, and the detector '{opened.detector.name}' has no"
            " calorimeter."
        )
    if skip_bad_events:
        opened = without_bad_events(opened, events)
    gates, n_events = new_gates(opened.detector), 0
    with opened.downloads.naming_urls():
        for records in _records(opened, events):
            for gate in gates:
                gate.add(records)
            n_events += len(records)
            if progress is not None:
                progress(records.event_id)
    loaded = Verdict("S1", "there are events", PASSED if n_events else FAILED, f"{n_events:,} read")
    verdicts = [loaded, *(gate.verdict() for gate in gates)]
    return Validation(opened.detector.name, n_events, verdicts, skipped_events(opened))


def _records(opened: Inputs, events: Selection) -> Iterator[Records]:
    """MLPF's own files are judged as they stand, with faults that reading them would refuse."""
    for source in opened.sources:
        if isinstance(table := open_source(source), MlpfSource):
            sound = replace(table, skipped=list(opened.skipped_in(source)))
            found = sound.records(opened.detector, events)
        else:
            batches = replace(opened, sources=[source]).batches(events)
            # CLD's layout serves for any description: the gates go by the features' names.
            found = (records_of(batch, *fullest_layouts(batch, "cld")) for batch in batches)
        for records in found:
            if isinstance(events, int):
                events -= len(records)
            yield records
