"""Compare the tracks from hits alone with those of CMS, or with the TrackML challenge's labels.

    python -m benchmarks.recorded cms|trackml FOLDER

Only labelled hits are graded, since the others may or may not be a track's own.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hitweave

KEY = ["event_id", "particle_id"]
CMS_FIELD, TRACKML_FIELD = 3.8, 2.0  # T


def matches(tracks: pd.DataFrame, hits: pd.DataFrame) -> pd.DataFrame:
    """The tracks that share over half of their labelled hits, and over half of a particle's."""
    labelled = hits.loc[hits["particle_id"] > 0, [*KEY, "hit_id"]]
    labelled["of_particle"] = labelled.groupby(KEY)["hit_id"].transform("size")
    listed = tracks[["event_id", "track_id", "pt", "hit_id"]].explode("hit_id")
    listed = listed.astype({"hit_id": int}).merge(labelled)
    listed["of_track"] = listed.groupby(["event_id", "track_id"])["hit_id"].transform("size")
    listed["shared"] = listed.groupby([*KEY, "track_id"])["hit_id"].transform("size")
    pairs = listed.drop_duplicates([*KEY, "track_id"])
    pairs = pairs[2 * pairs["shared"] > pairs[["of_track", "of_particle"]].max(axis=1)]
    return pairs.drop_duplicates(KEY)[[*KEY, "pt"]]


def graded(tracks: pd.DataFrame, hits: pd.DataFrame, particles: pd.DataFrame) -> pd.DataFrame:
    """The particles, with their `true_pt` and `n_hits`, and if `found` their track's `pt`."""
    n_hits = hits.groupby(KEY).size().rename("n_hits").reset_index()
    particles = particles.assign(true_pt=np.hypot(particles["px"], particles["py"])).merge(n_hits)
    found = matches(tracks, hits).assign(found=1.0)
    return particles.merge(found, how="left").fillna({"found": 0.0})


def rate(passed: pd.Series) -> str:
    share = passed.mean()
    return f"{share:.3f} ± {(share * (1 - share) / len(passed)) ** 0.5:.3f} of {len(passed)}"


def reconstructed(hits: pd.DataFrame, **options: object) -> pd.DataFrame:
    start = time.process_time()
    blind = hits.drop(columns=["particle_id", "part", "module"], errors="ignore")
    tracks = hitweave.reconstruct(blind, **options).to_pandas("tracks")
    print(f"{len(tracks)} tracks in {time.process_time() - start:.1f} s of CPU")
    return tracks


def surveyed(hits: pd.DataFrame, field: float) -> object:
    start = time.process_time()
    detector = hitweave.survey(hits, field=field)
    print(f"Learning took {time.process_time() - start:.1f} s of CPU")
    return detector


def cms(folder: Path) -> None:
    hits, theirs = (
        pd.read_parquet(folder / f"collisions-{k}.parquet") for k in ("hits", "particles")
    )
    theirs = graded(reconstructed(hits, detector=surveyed(hits, CMS_FIELD)), hits, theirs)
    print("All of CMS's tracks:", rate(theirs["found"]))
    long = theirs.query("true_pt > 0.5 and n_hits >= 8")
    print("Over 0.5 GeV, with 8 hits or more:", rate(long["found"]))
    found = long.query("found > 0")
    print("Their pT within 10%:", rate((found["pt"] / found["true_pt"] - 1).abs() < 0.1))


def trackml(folder: Path) -> None:
    hits, labels, particles = (
        pd.read_csv(next(folder.glob(f"*-{name}.csv.gz"))).assign(event_id=0)
        for name in ("hits", "labels", "particles")
    )
    hits = hits[["event_id", "hit_id", "x", "y", "z"]]
    for detector in ("trackml", surveyed(hits, TRACKML_FIELD)):
        found = graded(reconstructed(hits, detector=detector), labels, particles)
        for least in (0.9, 0.2):
            counted = found[(found["n_hits"] >= 3) & (found["true_pt"] > least)]
            print(f"Over {least} GeV:", rate(counted["found"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sample", choices=["cms", "trackml"])
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    {"cms": cms, "trackml": trackml}[options.sample](options.folder)
