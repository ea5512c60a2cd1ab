"""Reconstruct detectors drawn at random from their hits alone, and print a Markdown table.

python -m benchmarks.layouts --seed 1 [--kinds straws jet] [--keep FOLDER] [--groups truth]
"""

import argparse
import math
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import hitweave

from .generate import write
from .kinds import KINDS
from .score import Score, score_file


def reconstruct(hits: Path, out: Path, field: float, groups: str | None) -> float:
    """The CPU time. Unless it is to fit the true groups, hitweave gets the hits without labels."""
    with TemporaryDirectory() as folder:
        if not groups:
            unlabelled = pq.read_table(hits).drop_columns("particle_id")
            hits = Path(folder, hits.name)
            pq.write_table(unlabelled, hits)
        start = time.process_time()
        hitweave.reconstruct(hits, out, field=field, groups=groups)
        return time.process_time() - start


def cells(kind: str, seed: int, folder: Path, groups: str | None) -> list[str]:
    summary = write(kind, seed, folder)
    hits, out = (folder / f"{kind}-{name}.parquet" for name in ("hits", "tracks"))
    known = [kind, *(str(summary[name]) for name in ("field", "events", "hits"))]
    try:
        seconds = reconstruct(hits, out, summary["field"], groups)
    except hitweave.InputError as refusal:  # the right answer where there are no tracks
        print(f"{kind}: {refusal}", file=sys.stderr)
        return [*known, str(summary["counted"]), "refused", *[""] * (len(Score._fields) - 1)]
    particles, tracks, *figures = score_file(hits, out)
    shown = ["" if math.isnan(figure) else f"{figure:.3f}" for figure in figures]
    return [*known, str(particles), str(tracks), *shown, f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    parser.add_argument("--keep", type=Path, help="a folder for the hits, the truth and the tracks")
    parser.add_argument("--groups", choices=["truth"], help="fit the true tracks, and find none")
    options = parser.parse_args()
    header = ["layout", "field", "events", "hits", *Score._fields, "CPU, s"]
    print("| " + " | ".join(header).replace("_", " ") + " |\n" + "|---" * len(header) + "|")
    with TemporaryDirectory() as scratch:
        for kind in options.kinds:
            row = cells(kind, options.seed, options.keep or Path(scratch), options.groups)
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
