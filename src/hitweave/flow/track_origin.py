"""Whether a track is a particle of its own, as told from the tracks alone."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import marked, pairs_with
from hitweave.flow.kinematics import directions
from hitweave.flow.track_quality import is_well_fitted, last_radius

_PROMPT_RADIUS, _PROMPT_D0, _PROMPT_Z0 = 110.0, 1.0, 5.0  # mm: of the first hit; from the collision
_SAME_DIRECTION, _SAME_LINE = 0.02, 0.008  # radians between pieces of one track; double at 1 GeV
_LONG = 350.0  # mm of radius: tracks that run side by side for more are no two pieces of one
_SAME_MOMENTUM = (0.05, 0.7)  # in its logarithm: for tracks side by side, and for pieces
_DAUGHTER_CONE = 0.5  # radians from its parent
_SAME_LAYER = 0.8  # the least ratio of two radii on one layer
_CURLS = (0.1, 1.0)  # GeV of pT, prompt and not: a softer track may be a curler's later turn
_SOFTEST_PARENT = 0.5  # of its daughter's momentum, since a short track is measured poorly


def qualities(helices: Collection, detector: Detector) -> dict[str, Array]:
    """A `prompt` track starts in the vertex detector and points to the collision."""
    pointing = (np.abs(helices["d0"]) < _PROMPT_D0) & (off_vertex(helices) < _PROMPT_Z0)
    return {
        "well_fitted": is_well_fitted(helices, detector),
        "prompt": pointing & (helices["inner_radius"] < _PROMPT_RADIUS),
        "sign": np.where(helices["omega"] < 0, -1.0, 1.0),
        "first_radius": helices["inner_radius"],
        "last_radius": last_radius(helices, detector),
    }


def off_vertex(helices: Collection) -> Array:
    """How many mm along z each passes from its event's collision."""
    return np.asarray(np.abs(helices["z0"] - _vertex(helices)[helices.group]))


def _vertex(helices: Collection) -> Array:
    """Each event's z of collision: the median of its tracks, weighted to the hard and prompt."""
    group, z0 = helices.group, helices["z0"]
    order = np.lexsort([z0, group])
    weight = helices["pt"].clip(0.01, 10) / (1 + (helices["d0"].clip(-10, 10) / 0.1) ** 2)
    # Whole numbers sum exactly, so an event's vertex does not depend on its batch.
    below = offsets_of(np.ceil(1e6 * weight[order]).astype(np.int64))
    middle = (below[helices.offsets[:-1]] + below[helices.offsets[1:]]) // 2
    return np.append(z0[order], 0.0)[np.searchsorted(below, middle, "right") - 1]


def missed_tracks(tracks: Collection, kept: Array) -> Array:
    """The well-fitted tracks that are not `kept`, though neither duplicates nor secondaries.

    `tracks` has `p`, `pt`, `eta`, `phi` and the `qualities`.
    """
    possible = tracks["well_fitted"] & (tracks["pt"] > np.where(tracks["prompt"], *_CURLS))
    missed = np.flatnonzero(possible & ~kept)
    entry, other = pairs_with(tracks, tracks.group[missed])
    own = missed[entry]
    rank = np.argsort(np.lexsort([tracks["phi"], -tracks["p"]]))
    # Of two missed pieces of one track, the harder stands for both.
    rival = kept[other] | (possible[other] & (rank[other] < rank[own]))
    explained = _explains(tracks, other[rival], own[rival])
    return missed[~marked(entry[rival][explained], len(missed))]


def _explains(tracks: Collection, other: Array, own: Array) -> Array:
    """For pairs of tracks: whether `own` may be a duplicate of `other`, or its daughter."""
    p, first, last = tracks["p"], tracks["first_radius"], tracks["last_radius"]
    ours, theirs = (directions(tracks["eta"][k], tracks["phi"][k]) for k in (own, other))
    angle, ratio = np.linalg.norm(ours - theirs, axis=1), p[other] / p[own]
    good = tracks["well_fitted"]
    width = 1 + 1 / p[own]  # scattering
    outer, inner = np.maximum(first[own], first[other]), np.minimum(first[own], first[other])
    both_long = np.minimum(last[own], last[other]) > outer + _LONG
    side_by_side = both_long & (inner > _SAME_LAYER * outer)
    alike = np.abs(np.log(ratio)) < np.where(side_by_side, *_SAME_MOMENTUM)
    alike &= tracks["sign"][own] == tracks["sign"][other]
    # A short piece has a good direction, whatever its curvature.
    alike |= ~side_by_side & (~good[other] | (angle < _SAME_LINE * width))
    duplicate = alike & (angle < _SAME_DIRECTION * width)
    ends = (_SAME_LAYER * last[other] < first[own]) | ~good[other]
    follows = ends & (first[other] < _SAME_LAYER * first[own]) & ~tracks["prompt"][own]
    daughter = follows & (angle < _DAUGHTER_CONE) & (ratio > _SOFTEST_PARENT)
    return np.asarray(duplicate | daughter)
