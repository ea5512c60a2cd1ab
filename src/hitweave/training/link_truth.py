"""Which links are true, and how well a model finds them."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.schema import CDC, SVD
from hitweave.finding.weave.hit_led.links import Links

_CURLER_HITS = 80  # more than one pass through the layers leaves
_SHORT_HITS = 15


def hits_of_particle(hits: Collection) -> Array:
    """For each hit, how many its particle has; 0 for background."""
    ids = np.unique(hits["particle_id"], return_inverse=True)[1]
    _, particle, counts = np.unique(
        hits.group * len(hits) + ids, return_inverse=True, return_counts=True
    )
    return np.where(hits["particle_id"] != 0, counts[particle], 0)


def link_truth(hits: Collection, first: Array, second: Array) -> tuple[Array, Array]:
    """Whether one particle made both hits on the same turn, and whether that is known."""
    particle = hits["particle_id"]
    same = (particle[first] == particle[second]) & (particle[first] != 0)
    if "true_z" not in hits:
        # Leaving out only a curler's own links would leave its false ones, and bias the score.
        curls = hits_of_particle(hits) > _CURLER_HITS
        return same, ~(curls[first] | curls[second])
    a, b = first[same], second[same]
    start, stop, p, q = (
        np.stack([hits[f"true_{kind}{axis}"][rows] for axis in "xyz"])
        for kind in ("", "p")
        for rows in (a, b)
    )
    # On an arc of a helix the chord runs along the mean direction. A turn later it is displaced.
    mean = p / np.linalg.norm(p, axis=0) + q / np.linalg.norm(q, axis=0)
    chord, length = stop - start, np.linalg.norm(mean, axis=0)
    off = np.linalg.norm(np.cross(chord, mean, axis=0), axis=0)
    apart = (length < 1.2) | (off > length * (3 + 0.12 * np.linalg.norm(chord, axis=0)))
    same[same] = ~apart
    return same, np.ones(len(same), bool)


def link_figures(hits: Collection, links: Links) -> dict[str, float]:
    """Efficiency and purity at a probability of 0.5, cross-entropy, and the calibration error."""
    size = hits_of_particle(hits)
    on_wire, on_strip = hits["subdetector"] == CDC, hits["subdetector"] == SVD
    true, known = link_truth(hits, links.first, links.second)
    wire_link = on_wire[links.first]
    groups = {
        "wires": (links.signal[on_wire], size[on_wire] > 0),
        "strips": (links.signal[on_strip], size[on_strip] > 0),
        "wire links": (links.score[known & wire_link], true[known & wire_link]),
        "strip links": (links.score[known & ~wire_link], true[known & ~wire_link]),
    }
    figures = {
        f"{group} {name}": value
        for group, (probability, truth) in groups.items()
        if truth.any()
        for name, value in _classifier_figures(probability, truth).items()
    }
    short = on_wire & (size >= 6) & (size <= _SHORT_HITS)
    if short.any():
        figures["short-track wires efficiency"] = np.mean(links.signal[short] >= 0.5)
    return {name: round(float(value), 4) for name, value in figures.items()}


def _classifier_figures(probability: Array, truth: Array) -> dict[str, float]:
    taken = probability >= 0.5
    tenth = np.minimum(probability * 10, 9).astype(int)
    return {
        "efficiency": taken[truth].mean(),
        "purity": (taken & truth).sum() / max(taken.sum(), 1),
        "loss": -np.log(np.maximum(np.where(truth, probability, 1 - probability), 1e-7)).mean(),
        "miscalibration": np.abs(np.bincount(tenth, probability - truth)).sum() / len(truth),
    }
