"""Time inputs in memory, labels, flat tables and the torch data set, in CPU ms an event.

    python benchmarks/frames.py

It prints a Markdown table, with a column for each size of input.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

import hitweave

SAMPLES = {
    "Belle II, 1 event": {"events": 1},
    "Belle II, 500 events": {"events": 500},
    "pile-up 200, 1 event": {"detector": "trackml", "pileup": 200, "events": 1},
}
SECONDS = 0.5  # spent on each figure, which is the least of its rounds


def least(work: Callable[[], Any]) -> float:
    work()
    times: list[float] = []
    while len(times) < 2 or sum(times) < SECONDS:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def calls(options: dict[str, Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    made, detector = hitweave.simulate(**options), options.get("detector")
    table = made.to_arrow("hits")
    truth = [k for k in table.column_names if k.startswith("true_") or k == "particle_id"]
    table = table.drop_columns(["source", "track_id", *truth])
    frame, run = table.to_pandas(), partial(hitweave.reconstruct, detector=detector)
    shuffled = frame.sample(frac=1, random_state=0)
    labelled = frame.assign(particle_id=made.to_arrow("hits")["particle_id"])
    yield "`reconstruct`: an Arrow table", partial(run, table)
    yield "a pandas frame", partial(run, frame)
    yield "a Polars frame", partial(run, pl.from_arrow(table))
    yield "a dict of arrays", partial(run, {k: column.to_numpy() for k, column in frame.items()})
    yield "a shuffled pandas frame", partial(run, shuffled)
    yield "a pandas frame with particles", partial(run, (labelled, made.to_pandas("particles")))
    yield "`labels()`, shuffled", run(shuffled).labels
    result = hitweave.reconstruct(made)
    for name in ("tracks", "hits"):
        yield f'`to_pandas("{name}")`', partial(result.to_pandas, name)
    for name, data in (
        ("stored", hitweave.dataset(made)),
        ("simulated", hitweave.dataset(**options)),
    ):
        yield f"`dataset`, {name}", partial(list, data)


def main() -> None:
    rows: dict[str, list[str]] = {}
    for options in SAMPLES.values():
        for name, work in calls(options):
            rows.setdefault(name, []).append(f"{1e3 * least(work) / options['events']:.3g}")
    print("| CPU ms an event |", " | ".join(SAMPLES), "|\n" + "|---" * (len(SAMPLES) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
