"""Before a reconstruction, test the field and the alignment on the run's first events."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import is_stack
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.sample import first_events
from hitweave.execution.chunks import Chunk, Piece
from hitweave.execution.inputs import Inputs, load_setup
from hitweave.execution.reco_config import RecoConfig, users_module
from hitweave.formats.selection import Selection
from hitweave.pipeline import field_check
from hitweave.pipeline.alignment_check import SAMPLE_HITS, better_alignment
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.field_check import may_be_uniform
from hitweave.pipeline.reconstruct import Reconstruction

_ALIGNED = (
    "The planes were not aligned, so they were aligned on the first events. `hitweave calibrate`"
    " keeps such constants, for --calibration."
)


def preflight(
    inputs: Inputs, config: RecoConfig, reconstruction: Any, chunks: Iterator[Chunk]
) -> tuple[Inputs, RecoConfig, dict[str, Any], Iterator[Chunk]]:
    """The inputs and configuration to run with, the metadata's findings, and the chunks again."""
    detector, findings = inputs.detector, dict[str, Any](notes=[])
    if kind_of(detector).has_units:
        findings["field"] = field_check.in_words(detector)
    # A user's finder may keep a state, so it sees each event once, and takes part in no trial.
    is_users = users_module(reconstruction.model_hash) is not None
    with inputs.downloads.naming_urls(), ExitStack() as stack:
        if may_be_uniform(detector):
            tracking = _loaded(inputs, "weave") if is_users or config.is_flow else reconstruction
            sample, chunks = sampled(chunks, detector, field_check.SAMPLE_HITS)
            if tracking and field_check.is_uniform(sample, tracking, config.given_groups(stack)):
                inputs = _with_uniform_field(inputs)
                findings["field"] = f"{field_check.in_words(inputs.detector)}, as the hits show"
        # A calibration that the user names stands, and so do the groups that they give.
        elif is_stack(detector.layers) and not (
            inputs.setup.calibration or config.groups or is_users
        ):
            sample, chunks = sampled(chunks, detector, SAMPLE_HITS)
            if calibration := better_alignment(sample, reconstruction, str(config.model)):
                config = replace(config, calibration=calibration)
                findings["alignment"] = [move.model_dump() for move in calibration.alignment]
                findings["notes"].append(_ALIGNED)
    return inputs, config, findings, chunks


def with_field_of_hits(inputs: Inputs, events: Selection, model: str | Path = "weave") -> Inputs:
    """For the commands that reconstruct on their way, the field that `reconstruct` would take."""
    if not (may_be_uniform(inputs.detector) and (tracking := _loaded(inputs, model))):
        return inputs
    sample = first_events(inputs.batches(events), field_check.SAMPLE_HITS)
    return _with_uniform_field(inputs) if field_check.is_uniform(sample, tracking) else inputs


def _loaded(inputs: Inputs, model: str | Path) -> Reconstruction | None:
    """None if the model does not suit the detector, whose field then stays as described."""
    try:
        return Reconstruction(inputs.detector, model)
    except InputError:
        return None


def _with_uniform_field(inputs: Inputs) -> Inputs:
    setup = inputs.setup._replace(field=float(inputs.detector.nominal_field[2]))
    return replace(inputs, setup=setup, detector=load_setup(setup))


@dataclass(frozen=True)
class _Read:
    """A piece that the sample has read to its end, so that the run need not read it again."""

    piece: Piece
    held: Sequence[Events]

    def batches(self, detector: Detector) -> Iterable[Events]:
        return self.held

    def for_worker(self, detector: Detector) -> Sequence[Piece]:
        return self.piece.for_worker(detector)


def sampled(
    chunks: Iterator[Chunk], detector: Detector, n_hits: int
) -> tuple[list[Events], Iterator[Chunk]]:
    """The first events of the chunks, and all of the chunks again."""
    opened: list[list[Piece]] = []

    def batches() -> Iterator[Events]:
        for chunk in chunks:
            opened.append(pieces := list(chunk))
            for number, piece in enumerate(chunk):
                held, rest = [], iter(piece.batches(detector))
                following = next(rest, None)
                while (batch := following) is not None:
                    held.append(batch)
                    if (following := next(rest, None)) is None:
                        pieces[number] = _Read(piece, held)
                    yield batch

    sample = first_events(batches(), n_hits)
    return sample, chain((opened.pop(0) for _ in range(len(opened))), chunks)
