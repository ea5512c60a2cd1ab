"""Grade tracks in IDEA by Belle II's matching, with each hit of weight 1.

python benchmarks/idea_score.py TRACKS.parquet
"""

import argparse
from dataclasses import replace

import numpy as np

from hitweave.evaluation.matching import MATCHED, match_tracks, track_column
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.events.schema import CDC, WIRE
from hitweave.execution.inputs import open_inputs

LEAST_PT, FEWEST_HITS = 0.1, 10  # GeV, and hits, of a primary that counts
LOOPER_HITS, LONG_HITS = 300, 40


def rows(events: Events) -> tuple[np.ndarray, np.ndarray]:
    """Each counted particle's hits, hit efficiency and pT error; and whether each track matches."""
    ones = np.ones(len(events.hits), int)
    hits = events.hits.with_columns(kind=WIRE * ones, subdetector=CDC * ones)
    matching, true = match_tracks(replace(events, hits=hits)), events.particles
    tracks, particles = matching.tracks, matching.particles
    row, true_pt = pick(tracks.row, particles.track, -1), np.hypot(true["px"], true["py"])
    pt = np.hypot(track_column(events, row, "px"), track_column(events, row, "py"))
    share = pick(tracks.hit_efficiency, particles.track, np.nan)
    table = np.stack([particles.hit_weight, share, np.abs(pt / true_pt - 1)], 1)
    counts = true["primary"] & (true_pt > LEAST_PT) & (particles.hit_weight >= FEWEST_HITS)
    return table[counts], tracks.verdict == MATCHED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tracks")
    batches = open_inputs(parser.parse_args().tracks, None, None).batches(None)
    table, matched = map(np.concatenate, zip(*map(rows, batches), strict=True))
    n_hits, share, error = table.T
    found = np.isfinite(share)
    error = np.nan_to_num(error[found & (n_hits >= LONG_HITS)], nan=1.0)  # a failed fit counts
    print(f"particles      {len(table)}\ntracks         {len(matched)}")
    print(f"efficiency     {found.mean():.4f}\npurity         {matched.mean():.4f}")
    print(f"hit efficiency {share[found & (n_hits < LOOPER_HITS)].mean():.4f}")
    print(f"pT error, 68%  {np.quantile(error, 0.68):.4f}")


if __name__ == "__main__":
    main()
