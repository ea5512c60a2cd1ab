"""The first events of a run, from which it decides what holds for all of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.events.sample import first_events
from hitweave.execution.chunks import Chunk, Piece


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
