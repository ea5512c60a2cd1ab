"""EncReg: an encoder regresses each hit's track parameters, and close ones are clustered.

A second network then gives each cluster one set of parameters.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.base import LearnedFinder, Thresholds
from hitweave.finding.published.redvid.encoder import as_tracks, encoder_features, encoder_inputs
from hitweave.finding.published.redvid.parameters import (
    PARAMETERS,
    differences,
    extent,
    points_of,
    residuals,
    resolutions,
)
from hitweave.finding.published.redvid.regions import in_regions
from hitweave.models.card import Features

LINKAGES = ("single", "average", "complete", "ward", "knn")
_NEAREST = 12  # "knn" is single linkage among so many nearest hits, which suits any size of event
_USUAL_HITS, _FEW_HITS = 3000, 300  # at which "knn" has the tuned distance, and its greatest
MEMBER_FEATURES = (
    *("r", "z", "polar_pull", "theta_pull"),
    *(f"{name}_{what}" for what in ("pull_by_lever", "offset") for name in PARAMETERS),
)


class Regressed(NamedTuple):
    parameters: Array  # of the hits
    tree: Array  # SciPy's linkage matrix; for "knn", rows of two hits and their distance


class EncReg(LearnedFinder):
    @classmethod
    def features(cls, design: Design) -> dict[str, Features]:
        names = {"members": MEMBER_FEATURES, "offsets": ("row",)}
        return {"regressor": encoder_features(design), "clusters": Features(version=1, names=names)}

    def infer(self, hits: Collection, detector: Detector) -> Regressed:
        inputs = encoder_inputs(hits, detector, self.design, self.known)
        parameters, places = in_regions(lambda own: self.model.run("regressor", **own), inputs)
        method = self.design.options["linkage"]
        if method == "knn":
            return Regressed(parameters, _nearest_links(places))
        return Regressed(parameters, linkage(places, method) if len(hits) > 1 else np.zeros((0, 4)))

    def label(self, inferred: Regressed, thresholds: Thresholds) -> Array:
        if not len(inferred.tree):
            return np.array([-1])
        if self.design.options["linkage"] == "knn":
            n = len(inferred.parameters)
            # The room that a track has, in three dimensions, falls with the size of the event.
            reach = thresholds["distance"] * (_USUAL_HITS / max(n, _FEW_HITS)) ** (1 / 3)
            first, second, distance = inferred.tree[inferred.tree[:, 2] <= reach].T
            ends = first.astype(int), second.astype(int)
            graph = coo_array((np.ones(len(distance)), ends), (n, n))
            return as_tracks(connected_components(graph, directed=False)[1])
        return as_tracks(fcluster(inferred.tree, thresholds["distance"], "distance"))

    def tracks(self, events: Events, detector: Detector) -> Collection:
        """Each event's tracks: `track_id` as `find` gives it, `n_hits` and the `PARAMETERS`."""
        hits = events.hits.take(measured_order(events.hits))
        counts, sizes, values = np.zeros(len(events), int), [np.zeros(0, int)], [np.zeros((0, 3))]
        filled = np.flatnonzero(hits.counts).tolist()
        for k, inferred in zip(filled, self.each(hits, detector), strict=True):
            labels = self.label(inferred, self.thresholds)
            sizes.append(np.bincount(labels[labels >= 0]))
            values.append(self.summarise(hits.slice(k, k + 1), inferred, labels, detector))
            counts[k] = len(sizes[-1])
        tracks = Collection(offsets_of(counts), {})
        columns = dict(zip(PARAMETERS, np.concatenate(values).T, strict=True))
        return tracks.with_columns(track_id=tracks.place, n_hits=np.concatenate(sizes), **columns)

    def summarise(
        self, hits: Collection, inferred: Regressed, labels: Array, detector: Detector
    ) -> Array:
        """The third stage: a row of parameters for each track of one event."""
        if labels.max() < 0:
            return np.zeros((0, 3))
        centres, inputs = cluster_inputs(hits, inferred.parameters, labels, detector)
        shifts = self.model.run("clusters", **inputs)[0]
        return differences(centres, -shifts * resolutions(detector))


def _nearest_links(places: Array) -> Array:
    distance, other = KDTree(places).query(places, np.arange(min(_NEAREST, len(places))) + 1)
    own = np.repeat(np.arange(len(places)), other.shape[1])
    return np.column_stack([own, other.ravel(), distance.ravel()])


def cluster_inputs(
    hits: Collection, parameters: Array, labels: Array, detector: Detector
) -> tuple[Array, dict[str, Array]]:
    """Each cluster's mean parameters, and how its hits lie about that track, cluster by cluster."""
    rows = np.argsort(labels, kind="stable")[(labels < 0).sum() :]
    cluster, own = labels[rows], parameters[rows].astype(np.float64)
    offsets = offsets_of(np.bincount(cluster))
    first = own[offsets[:-1]]
    sums = np.add.reduceat(differences(own, first[cluster]), offsets[:-1])
    centres = first + sums / np.diff(offsets)[:, None]

    points, units, (r_most, z_most) = (
        points_of(hits, detector)[rows],
        resolutions(detector),
        extent(detector),
    )
    pulls = np.arcsinh(residuals(points, centres[cluster], detector))
    levers = (
        1 / points["sigma_polar"],
        1 / points["sigma_theta"],
        points["flight"] / points["sigma_theta"],
    )
    columns = (
        *(points["r"] / r_most, points["z"] / z_most, pulls),
        pulls[:, [0, 1, 1]] * np.tanh(np.column_stack(levers) * units),
        np.arcsinh(differences(own, centres[cluster]) / units),
    )
    return centres, {"members": np.column_stack(columns).astype(np.float32), "offsets": offsets}
