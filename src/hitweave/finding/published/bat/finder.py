"""The BAT Finder, in which one network groups strip points and wires, and the CAT Finder."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.finding.amplitudes import standard_amplitudes
from hitweave.finding.finder import Found
from hitweave.finding.network_io import expit
from hitweave.finding.published.baseline.strips import add_strips
from hitweave.finding.published.bat.grouping import Cuts, condense, condense_rest
from hitweave.finding.published.bat.inputs import NETWORK, features_of, graph_of
from hitweave.finding.published.bat.rivals import RIVALS
from hitweave.finding.published.bat.seeding import seeded_paths
from hitweave.finding.published.bat.selection import selected
from hitweave.finding.published.bat.tracks import (
    LEADING,
    PURE,
    TRACKS,
    Groups,
    by_seed,
    decoded,
    groups_of,
    track_inputs,
)
from hitweave.finding.published.design import Design
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.fitting.tracks import to_detector
from hitweave.models.folder import Model
from hitweave.physics.units import PION_MASS

OUTPUTS = ("beta", "cluster", "momentum", "start", "charge")
# In the cluster space, for the hits that are on no track yet. The small radius parts two particles
# that were rejected as one group, and the large one gathers a particle whose hits lie scattered.
LATER_RADII = (0.05, 0.5)


class Tracks(NamedTuple):
    """Each event's tracks, and the hits of each track with their `row` in `events.hits`.

    A track has a `momentum` in GeV at its `start` in mm, and a `charge`.
    """

    tracks: Collection
    hits: Collection

    def labels(self, n_hits: int) -> Array:
        """Each hit's track, counted from 0 in its event, or -1."""
        labels = np.full(n_hits, -1)
        labels[self.hits["row"]] = self.tracks.place[self.hits.group]
        return labels


class Bat:
    def __init__(self, model: Model) -> None:
        self.model, self.design = model, Design.of(model)
        self.cuts = Cuts(**model.card.networks[NETWORK].thresholds)
        self.judges = TRACKS in model.card.networks

    def predict(self, events: Events, detector: Detector) -> Collection:
        """The hits that GravNet saw, with their `row` in `events.hits` and its outputs.

        `momentum` is in GeV and `start` in mm; `charge` is the probability of a positive one.
        """
        kind, preset = self.design.kind, self.design.preset
        wanted = features_of(kind, preset)
        self.model.require(wanted if self.judges else {NETWORK: wanted[NETWORK]}, detector)
        events = standard_amplitudes(events)
        graph = graph_of(events, detector, kind, self.model if preset == "shipped" else None)
        # One event a call, so that no result depends on the batch.
        filled = np.flatnonzero(graph.hits.counts).tolist()
        parts = [self.model.run(NETWORK, **graph.event(k).inputs()) for k in filled]
        none = [np.zeros(shape, np.float32) for shape in (0, (0, 3), (0, 3), (0, 3), 0)]
        outputs = map(np.concatenate, zip(*parts or [none], strict=True))
        hits = graph.hits.only(("row", "weight", "level", "place", "quality"))
        return hits.with_columns(**dict(zip(OUTPUTS, outputs, strict=True)))

    def judge(self, predicted: Collection, seed: Array, field: float) -> Groups:
        """The groups of these seeds, with what the last network makes of them."""
        hits, groups = groups_of(predicted, seed, field)
        events = (groups.slice(k, k + 1) for k in np.flatnonzero(groups.counts).tolist())
        parts = [self.model.run(TRACKS, **track_inputs(event)) for event in events]
        none = [np.zeros((0, width), np.float32) for width in (PURE + 1, RIVALS)]
        outputs, same = map(np.concatenate, zip(*parts or [none], strict=True))
        verdicts = {"leading": expit(outputs[:, LEADING]), "pure": expit(outputs[:, PURE])}
        return Groups(hits, groups.with_columns(outputs=outputs, same=expit(same), **verdicts))

    def track_seeds(self, predicted: Collection, field: float) -> Array:
        """For each hit, the row of its track's seed, or -1. Each round works on what is left."""
        least = self.model.card.networks[TRACKS].thresholds["track"]
        later = (self.cuts._replace(isolation=r, distance=r) for r in LATER_RADII)
        seed = np.full(len(predicted), -1)
        for cuts in (self.cuts, *later):
            judged = self.judge(predicted, condense_rest(predicted, seed, cuts), field)
            seed = selected(judged, predicted, least, field, earlier=seed)
        return seed

    def select(self, predicted: Collection, detector: Detector) -> Tracks:
        if not self.judges:
            return seeds_as_tracks(predicted, self.cuts)
        medium = medium_of(detector, PION_MASS)
        seed = self.track_seeds(predicted, medium.field)
        # Tracks have gained hits, so their parameters are predicted again.
        hits, tracks = self.judge(predicted, seed, medium.field)
        first, start = decoded(tracks, tracks["outputs"], medium.field)
        tracks = tracks.only(["length"]).with_columns(
            helix=first,
            momentum=to_detector(start[:, 3:6] / abs(start[:, 6:]), medium.frame).T,
            start=to_detector(start[:, :3], medium.frame).T,
            charge=np.sign(start[:, 6]),
        )
        return Tracks(tracks, hits)

    def tracks(self, events: Events, detector: Detector) -> Tracks:
        """What the networks predict, before any Kalman fit. Hits must be in measured order."""
        return self.select(self.predict(events, detector), detector)

    def find(self, events: Events, detector: Detector) -> Array | Found:
        found = self.tracks(events, detector)
        if not self.judges:
            return found.labels(len(events.hits))
        measurements, medium = measurements_of(events, detector), medium_of(detector, PION_MASS)
        return seeded_paths(*found, events.hits, measurements, medium)[0]


def seeds_as_tracks(predicted: Collection, cuts: Cuts) -> Tracks:
    """As published: each seed's own outputs are those of its track."""
    seeds, hits = by_seed(predicted.only(("row", "level")), condense(predicted, cuts))
    own = predicted.take(seeds)
    charge = np.where(own["charge"] > 0.5, 1.0, -1.0)
    return Tracks(own.only(("momentum", "start")).with_columns(charge=charge), hits)


class Cat(Bat):
    """The networks group wires, and the baseline's stages add the strips."""

    def find(self, events: Events, detector: Detector) -> Array:
        return add_strips(self.tracks(events, detector).labels(len(events.hits)), events, detector)
