"""Read the first events of a run ahead of it, without reading them twice."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.execution.chunks import Chunk, Piece


@dataclass(frozen=True)
class _Read:
    """A piece that has been read to its end."""

    piece: Piece
    held: Sequence[Events]

    def batches(self, detector: Detector) -> Iterable[Events]:
        return self.held

    def for_worker(self, detector: Detector) -> Sequence[Piece]:
        return self.piece.for_worker(detector)


class Lookahead:
    def __init__(self, chunks: Iterator[Chunk], detector: Detector) -> None:
        self._rest, self._detector = chunks, detector
        self._opened: list[list[Piece]] = []
        self._seen: list[Events] = []
        self._unseen = self._read()

    def batches(self) -> Iterator[Events]:
        """From the start, for as long as the caller takes them."""
        yield from self._seen[:]
        for batch in self._unseen:
            self._seen.append(batch)
            yield batch

    def _read(self) -> Generator[Events, None, None]:
        for chunk in self._rest:
            self._opened.append(pieces := list(chunk))
            for number, piece in enumerate(chunk):
                held, unread = [], iter(piece.batches(self._detector))
                following = next(unread, None)
                while (batch := following) is not None:
                    held.append(batch)
                    if (following := next(unread, None)) is None:
                        pieces[number] = _Read(piece, held)
                    yield batch

    def chunks(self) -> Iterator[Chunk]:
        """All of them, from the start. Each is let go as it is handed on."""
        self._seen.clear()
        self._unseen.close()
        return chain((self._opened.pop(0) for _ in range(len(self._opened))), self._rest)
