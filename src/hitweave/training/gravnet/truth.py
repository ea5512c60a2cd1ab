"""The targets of a graph's hits, and how well groups of hits match the particles."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hitweave.evaluation.matching import MATCHED, join, match_tracks
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.finding.published.bat.finder import labels_of
from hitweave.finding.published.bat.grouping import Cuts
from hitweave.finding.published.bat.inputs import Graph

_PARAMETERS = ("px", "py", "pz", "vx", "vy", "vz", "charge")
_PURITY_WORTH = 5.0  # when cuts are tuned, where efficiency is worth 1
_TRIED = {
    "beta": (0.1, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9),
    "isolation": (0.3, 0.5, 0.7, 0.9, 1.1),
    "distance": (0.15, 0.3, 0.5, 0.7, 0.9),
    "least_hits": (5, 6, 7, 8, 10, 12),
}


def parameters_of(events: Events, rows: Array) -> Array:
    """The momentum, start point and charge of these hits' particles; NaN where there are none."""
    hits, particles = events.hits, events.particles
    assert particles is not None
    event, _, (of_hit, of_particle) = join(
        (hits.group[rows], hits["particle_id"][rows]), (particles.group, particles["particle_id"])
    )
    listed = np.full(len(event), -1)
    listed[of_particle] = np.arange(len(particles))
    unknown = np.full(len(particles), np.nan)
    columns = [pick(particles.columns.get(k, unknown), listed[of_hit], np.nan) for k in _PARAMETERS]
    return np.stack(columns, axis=1, dtype=np.float32)


def with_truth(graph: Graph, events: Events) -> Graph:
    rows = graph.hits["row"]
    truth = {name: events.hits[name][rows] for name in ("particle_id", "subdetector")}
    return graph._replace(
        hits=graph.hits.with_columns(**truth, parameters=parameters_of(events, rows))
    )


def segment_particles(particle: Array, members: Array, fraction: Array) -> Array:
    """The particle that made most hits of each segment."""
    ids = particle[members]
    votes = ((ids[:, :, None] == ids[:, None]) * fraction[:, None]).sum(axis=2)
    return ids[np.arange(len(ids)), votes.argmax(axis=1)]


def on_matched_tracks(hits: Collection, labels: Array) -> Array:
    """Whether each hit lies on the track that matches its own particle."""
    hits = hits.with_columns(track_id=labels, particle_id=np.maximum(hits["particle_id"], 0))
    event, ids, _ = join((hits.group, hits["particle_id"]))
    offsets = np.searchsorted(event, np.arange(len(hits.offsets)))
    particles = Collection(offsets, {"particle_id": ids, "charge": np.zeros(len(ids))})
    numbers = np.arange(len(hits.counts))
    matching = match_tracks(Events("", numbers, numbers, hits, particles))
    track = pick(matching.particles.track, matching.hit_particle, -1)
    return (track >= 0) & (track == matching.hit_track)


def group_figures(events: Events, predicted: Collection, cuts: Cuts) -> dict[str, float]:
    """Efficiency for primaries, purity, and the hit efficiency of matched particles."""
    assert events.particles is not None
    hits = events.hits.with_columns(
        track_id=labels_of(predicted, cuts, len(events.hits)),
        particle_id=np.maximum(events.hits["particle_id"], 0),
    )
    matching = match_tracks(replace(events, hits=hits))
    wanted = (matching.particles.hit_weight > 0) & events.particles.columns.get("primary", True)
    matched = matching.tracks.verdict == MATCHED
    return {
        "efficiency": _mean(matching.particles.track[wanted] >= 0),
        "purity": _mean(matched),
        "hit efficiency": _mean(matching.tracks.hit_efficiency[matched]),
    }


def _mean(values: Array) -> float:
    return round(float(values.sum() / max(len(values), 1)), 4)


def best_cuts(samples: Mapping[str, Events], predicted: Mapping[str, Collection]) -> Cuts:
    """Vary one cut at a time, twice over. Every sample counts the same."""

    def worth(cuts: Cuts) -> float:
        found = [group_figures(events, predicted[name], cuts) for name, events in samples.items()]
        return sum(
            f["efficiency"] * (1 + f["hit efficiency"] / 2) + _PURITY_WORTH * f["purity"]
            for f in found
        )

    cuts = Cuts(0.5, 0.7, 0.5, 7)
    for _, (name, values) in itertools.product(range(2), _TRIED.items()):
        cuts = max((cuts._replace(**{name: value}) for value in values), key=worth)
    return cuts
