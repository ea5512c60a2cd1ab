"""Time the fit alone on the true groups of one event, beside ACTS's Kalman fit."""

import time
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from hitweave.evaluation.majority import match_majorities, particle_column, true_pt
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.events.order import measured_order
from hitweave.events.schema import FITTED
from hitweave.finding.groups import paths_of_groups
from hitweave.fitting.helix_fit import fit_paths
from hitweave.fitting.measurements import measurements_of
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.studies.benchmarks.acts_side import ActsSide

FEWEST_HITS, MOST_HITS = 11, 13
MIN_PT = 0.5  # GeV
_MOST_TRACKS = 10_000


@dataclass(frozen=True)
class FitTiming:
    """CPU microseconds a track, and the fraction of the hits that the fits took in."""

    tracks: int
    hits_per_track: float
    hitweave_us: float
    hitweave_hits: float
    ordering_us: float  # ours, beforehand: to put a group in order and find a rough path
    acts_us: float | None  # includes its navigation through the modules
    acts_hits: float | None
    ratio: float | None  # ACTS's time over ours


def bench_fit(
    event: Events, reconstruction: Reconstruction, acts: ActsSide | None, repeats: int
) -> FitTiming | None:
    if event.particles is None or "particle_id" not in event.hits:
        return None
    group, rows = _true_groups(event)
    n_tracks, n_hits = len(rows), int((group >= 0).sum())
    if not n_tracks:
        return None
    _fit(event, group, reconstruction)  # loads the kernels

    rounds, theirs, acts_hits = [], [], None
    for _ in range(repeats):
        rounds.append(_fit(event, group, reconstruction))
        if acts is not None:
            from hitweave.peers.acts_fit import fit_groups

            particles = event.particles.take(rows).columns
            used, seconds = fit_groups(acts.detector, acts.measurements(event), group, particles)
            theirs.append(seconds)
            acts_hits = used / n_hits
    ordering, ours, fitted = zip(*rounds, strict=True)
    return FitTiming(
        tracks=n_tracks,
        hits_per_track=n_hits / n_tracks,
        hitweave_us=1e6 * median(ours) / n_tracks,
        hitweave_hits=fitted[0] / n_hits,
        ordering_us=1e6 * median(ordering) / n_tracks,
        acts_us=1e6 * median(theirs) / n_tracks if theirs else None,
        acts_hits=acts_hits,
        ratio=median(b / a for a, b in zip(ours, theirs, strict=True)) if theirs else None,
    )


def _true_groups(event: Events) -> tuple[Array, Array]:
    """Each hit's group, or -1, and each group's row in the table of particles."""
    hits = event.hits.with_columns(track_id=np.full(len(event.hits), -1))
    matching = match_majorities(replace(event, hits=hits, tracks=None))
    particles = matching.particles
    wanted = (particles.n_hits >= FEWEST_HITS) & (particles.n_hits <= MOST_HITS)
    wanted &= (true_pt(event, particles) > MIN_PT) & (
        particle_column(event, particles, "charge") != 0
    )
    chosen = np.flatnonzero(wanted)[:_MOST_TRACKS]
    group = np.full(len(wanted), -1)
    group[chosen] = np.arange(len(chosen))
    return pick(group, matching.hit_particle, -1), particles.row[chosen]


def _fit(event: Events, group: Array, reconstruction: Reconstruction) -> tuple[float, float, int]:
    """The seconds of ordering and of fitting, and the number of hits that the fits took in."""
    order, medium = measured_order(event.hits), reconstruction.medium
    event = replace(event, hits=event.hits.take(order))
    measurements = measurements_of(event, reconstruction.detector)
    start = time.process_time()
    found = paths_of_groups(group[order], event.hits, measurements, medium)
    ordered = time.process_time()
    fits, _ = fit_paths(found.steps, found.step_offsets, measurements, medium)
    end = time.process_time()
    fitted = np.repeat(fits["status"] == FITTED, np.diff(found.step_offsets))
    return ordered - start, end - ordered, int((fitted & found.steps["reached"]).sum())
