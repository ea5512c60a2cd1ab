"""Time the way from an EDM4hep file to targets: python benchmarks/edm4hep.py FILE."""

import sys
from time import process_time

from hitweave.flow.targets import with_targets
from hitweave.formats.read import read_events

REPEATS = 5


def one_pass(path: str) -> tuple[int, float, float]:
    """The number of events, and the CPU seconds for reading and for targets."""
    start, n_events, labelling = process_time(), 0, 0.0
    for events in read_events(path, None):
        before = process_time()
        with_targets(events)
        n_events, labelling = n_events + len(events), labelling + process_time() - before
    return n_events, process_time() - start - labelling, labelling


if __name__ == "__main__":
    n_events, *first = one_pass(sys.argv[1])
    reading, labelling = min((one_pass(sys.argv[1])[1:] for _ in range(REPEATS)), key=sum)
    print(f"start-up, with opening the file: {sum(first) - reading - labelling:.2f} s")
    print(f"each of {n_events} events: reading {1e3 * reading / n_events:.1f} ms,", end=" ")
    print(f"targets {1e3 * labelling / n_events:.1f} ms")
