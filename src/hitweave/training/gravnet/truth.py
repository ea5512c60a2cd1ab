"""The targets of a graph's hits, and how well groups of hits match the particles."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hitweave.evaluation.matching import CLONE, MATCHED, Matching, join, match_tracks
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, marked, pick
from hitweave.finding.published.bat.finder import Tracks
from hitweave.finding.published.bat.grouping import Cuts, condense
from hitweave.finding.published.bat.inputs import Graph
from hitweave.finding.published.bat.selection import selected
from hitweave.finding.published.bat.tracks import Groups, encoded, track_inputs
from hitweave.fitting.tracks import helices_of_states
from hitweave.propagation.medium import Medium

_PARAMETERS = ("px", "py", "pz", "vx", "vy", "vz", "charge")
_LATE = (
    200.0  # mm from a particle's start, at which a piece counts half in choosing its leading one
)
_PURITY_WORTH = 2.5  # when cuts are tuned, where efficiency is worth 1
_PROBABILITIES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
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


def _hit_matching(hits: Collection, labels: Array) -> Matching:
    hits = hits.with_columns(track_id=labels, particle_id=np.maximum(hits["particle_id"], 0))
    event, ids, _ = join((hits.group, hits["particle_id"]))
    offsets = np.searchsorted(event, np.arange(len(hits.offsets)))
    particles = Collection(offsets, {"particle_id": ids, "charge": np.zeros(len(ids))})
    numbers = np.arange(len(hits.counts))
    return match_tracks(Events("", numbers, numbers, hits, particles))


def on_matched_tracks(hits: Collection, labels: Array) -> Array:
    """Whether each hit lies on the track that matches its own particle."""
    matching = _hit_matching(hits, labels)
    track = pick(matching.particles.track, matching.hit_particle, -1)
    return (track >= 0) & (track == matching.hit_track)


def track_targets(
    hits: Collection, seed: Array, groups: Groups, medium: Medium
) -> tuple[Array, Array]:
    """The last network's two outputs. Only a particle's leading group has a known helix."""
    members, tracks = groups
    matched = _hit_matching(hits, seed).tracks  # in the order of their seeds, as the groups are
    pure, particle = np.isin(matched.verdict, (MATCHED, CLONE)), matched.particle
    own = hits["particle_id"][members["hit"]] == matched.particle_id[members.group]
    state = hits["parameters"][members["hit"][first_of_each(members.group, len(tracks), ~own)]]
    start = helices_of_states(state[:, 3:6], state[:, :3], state[:, 6], medium.frame)
    gap = np.linalg.norm(tracks["first"][:, :3] - start[:, :3], axis=1)
    worth = matched.hit_efficiency / (1 + np.where(np.isnan(gap), 0, gap) / _LATE)
    best = first_of_each(particle + 1, particle.max(initial=-1) + 2, ~pure, -worth)
    leading = pure & marked(best, len(tracks))
    with np.errstate(invalid="ignore", divide="ignore"):
        helices = np.where(leading[:, None], encoded(tracks, start, medium.field), np.nan)
    targets = np.column_stack([helices, leading, pure])
    rivals = track_inputs(tracks)["rivals"]
    same = (particle[rivals] == particle[:, None]) & (particle[:, None] >= 0)
    padding = rivals == np.arange(len(rivals))[:, None]
    return targets.astype(np.float32), np.where(padding, np.nan, same).astype(np.float32)


def _matching(events: Events, labels: Array) -> Matching:
    ids = np.maximum(events.hits["particle_id"], 0)
    hits = events.hits.with_columns(track_id=labels, particle_id=ids)
    return match_tracks(replace(events, hits=hits))


def prediction_figures(events: Events, found: Tracks) -> dict[str, float]:
    """Of the tracks that match primaries: median errors, and the fraction of right charges."""
    particles, tracks = events.particles, found.tracks
    if particles is None or not all(name in particles for name in _PARAMETERS):
        return {}
    track = _matching(events, found.labels(len(events.hits))).particles.track
    state = np.stack([particles[name] for name in _PARAMETERS], axis=1)
    used = (track >= 0) & particles.columns.get("primary", True) & np.isfinite(state).all(axis=1)
    if not used.any():
        return {}
    state, track = state[used], track[used]
    miss = np.linalg.norm(tracks["momentum"][track] - state[:, :3], axis=1)
    errors = {
        "momentum error": miss / np.linalg.norm(state[:, :3], axis=1),
        "start error, mm": np.linalg.norm(tracks["start"][track] - state[:, 3:6], axis=1),
    }
    medians = {name: round(float(np.median(values)), 4) for name, values in errors.items()}
    return medians | {"right charge": _mean(tracks["charge"][track] * state[:, 6] > 0)}


def group_figures(events: Events, labels: Array) -> dict[str, float]:
    """Efficiency for primaries, purity, and the hit efficiency of matched particles."""
    assert events.particles is not None
    matching = _matching(events, labels)
    wanted = (matching.particles.hit_weight > 0) & events.particles.columns.get("primary", True)
    matched = matching.tracks.verdict == MATCHED
    return {
        "efficiency": _mean(matching.particles.track[wanted] >= 0),
        "purity": _mean(matched),
        "hit efficiency": _mean(matching.tracks.hit_efficiency[matched]),
    }


def _mean(values: Array) -> float:
    return round(float(values.sum() / max(len(values), 1)), 4)


def _worth(events: Events, hits: Collection, seed: Array) -> float:
    labels = np.full(len(events.hits), -1)
    labels[hits["row"]] = seed
    found = group_figures(events, labels)
    return found["efficiency"] * (1 + found["hit efficiency"] / 2) + _PURITY_WORTH * found["purity"]


def best_probability(
    samples: Mapping[str, Events],
    predicted: Mapping[str, Collection],
    judged: Mapping[str, Groups],
    field: float,
) -> float:
    """The cut on the last network's verdict. Every sample counts the same."""

    def worth(cut: float) -> float:
        return sum(
            _worth(events, predicted[k], selected(judged[k], predicted[k], cut, field))
            for k, events in samples.items()
        )

    return max(_PROBABILITIES, key=worth)


def best_cuts(samples: Mapping[str, Events], predicted: Mapping[str, Collection]) -> Cuts:
    """Vary one cut at a time, twice over. Every sample counts the same."""

    def worth(cuts: Cuts) -> float:
        return sum(
            _worth(v, predicted[k], condense(predicted[k], cuts)) for k, v in samples.items()
        )

    cuts = Cuts(0.5, 0.7, 0.5, 7)
    for _, (name, values) in itertools.product(range(2), _TRIED.items()):
        cuts = max((cuts._replace(**{name: value}) for value in values), key=worth)
    return cuts
