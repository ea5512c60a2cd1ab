"""The tracks that particle flow starts from: how many particles they find, and in what time.

    python benchmarks/flow_tracks.py EVENTS [--detector cld]

A particle above 0.1 GeV of pT is found if it made most of the hits of some track. A track is a
fake if no particle made most of its hits, with those of the secondaries that were not kept.
"""

import argparse
import time

import numpy as np

from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.formats.read import read_events
from hitweave.formats.rows import find_rows
from hitweave.pipeline.reconstruct import Reconstruction

LEAST_PT, LEAST_HITS, DISPLACED = 0.1, 4, (10.0, 420.0)  # GeV; hits or layers; mm from the beam


def majorities(hits: Collection, owner: Array) -> tuple[Array, Array]:
    """The event and owner of each track that has most of its hits from one. Owner 0 is none."""
    hits = hits.with_columns(owner=owner).take(np.flatnonzero(hits["track_id"] >= 0))
    _, track, sizes = np.unique(
        [hits.group, hits["track_id"]], axis=1, return_inverse=True, return_counts=True
    )
    keys, counts = np.unique([track, hits.group, hits["owner"]], axis=1, return_counts=True)
    return tuple(keys[1:, (2 * counts > sizes[keys[0]]) & (keys[2] > 0)])


def outcomes(events: Events) -> dict[str, Array]:
    hits, particles = events.hits, events.particles
    keys, n = (particles.group, particles["particle_id"]), len(particles)
    found = np.isin(np.arange(n), find_rows(*majorities(hits, hits["particle_id"]), *keys))
    row = find_rows(hits.group, hits["particle_id"], *keys) + 1
    n_hits = np.bincount(row, minlength=n + 1)[1:]
    n_layers = np.bincount(np.unique([row, hits["layer"]], axis=1)[0], minlength=n + 1)[1:]
    pt, born = (np.hypot(particles[f"{k}x"], particles[f"{k}y"]) for k in "pv")
    counted = (pt > LEAST_PT) & (particles["charge"] != 0)
    primary = counted & particles["primary"] & (n_hits >= LEAST_HITS)
    displaced = counted & (DISPLACED[0] < born) & (born < DISPLACED[1]) & (n_layers >= LEAST_HITS)
    owner = hits["particle_id"]
    if (links := events.flow.get("hit_links")) is not None:
        link = find_rows(hits.group, hits["hit_id"], links.group, links["hit_id"])
        owner = pick(links["particle"], link, -1) + 1
    genuine = majorities(hits, owner)[0]
    return {
        "primaries found": found[primary],
        "those above 0.5 GeV": found[primary & (pt > 0.5)],
        "displaced found": found[displaced],
        "fakes": np.arange(len(events.tracks)) >= len(genuine),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events")
    parser.add_argument("--detector", default="cld")
    options = parser.parse_args()
    detector = load_detector(options.detector)
    batches, tracking = list(read_events(options.events, detector)), Reconstruction(detector)
    tracking(batches[0].slice(0, 1))
    start = time.process_time()
    events = Events.concatenate([*map(tracking, batches)])
    seconds = (time.process_time() - start) / len(events)
    print(f"{len(events.hits) / len(events):.0f} hits and {1e3 * seconds:.1f} ms an event")
    for name, values in outcomes(events).items():
        print(f"{name}: {values.mean():.2%} of {len(values)}")
