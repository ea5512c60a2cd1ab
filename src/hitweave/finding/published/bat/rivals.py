"""How each group of hits lies to the nearest others, which may be pieces of the same track."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import pairs_with, pick
from hitweave.finding.published.bat.helices import advanced, pass_hits
from hitweave.finding.published.bat.hits import matrix
from hitweave.finding.published.bat.segments import table_of

RIVALS = 12  # of a group
_ENDS = ("first", "last")
_GAPS = tuple(f"{own}_to_{other}" for own in _ENDS for other in _ENDS)
_PASSING = ("miss_first", "miss_middle", "miss_last", "miss_z", "beyond", "ahead", "cos", "sin")
RIVAL_FEATURES = (
    *(f"{whose}_{name}" for whose in ("own", "other") for name in _PASSING),
    *(f"{gap}_{axes}" for gap in _GAPS for axes in ("xy", "z")),
    *("cluster", "shared_layers", "charges", "pt", "same_dip", "opposite_dip", "start_ahead"),
)
_Z_WEIGHT = 0.3  # in a distance, since z is measured less well
_GAP_WEIGHT = 0.3  # of the gap between two groups' ends, against the miss of a circle
_CLUSTER_WEIGHT = 30.0  # mm for a unit of the cluster space


def rivals_of(hits: Collection, tracks: Collection, field: float) -> dict[str, Array]:
    """`rivals` counts within the event, and is padded with the group itself."""
    one, other = pairs_with(tracks, tracks.group)
    one, other = one[one != other], other[one != other]
    order = np.argsort(_separation(hits, tracks, one, other, field), kind="stable")
    own = np.arange(len(tracks))[:, None]
    table = pick(other[order], table_of(one[order], len(tracks), RIVALS), -1)
    table = np.where(table < 0, own, table)
    one, other = np.repeat(own, RIVALS), table.ravel()
    features = _of_ends(tracks, one, other) | _of_likeness(hits, tracks, one, other)
    for whose, pair in (("own", (one, other)), ("other", (other, one))):
        features |= {f"{whose}_{k}": v for k, v in _passing(hits, tracks, *pair, field).items()}
    return {
        "rivals": table - tracks.offsets[tracks.group, None],
        "pairs": matrix(features, RIVAL_FEATURES).reshape(-1, RIVALS, len(RIVAL_FEATURES)),
    }


def _passed(
    hits: Collection, tracks: Collection, one: Array, other: Array, share: float, field: float
) -> Array:
    """The helix of `one` at the hit that is this share of the way out along `other`."""
    rows = hits.offsets[other] + (share * (hits.counts[other] - 1)).astype(np.int64)
    return pass_hits(tracks["first"][one], tracks["length"][one] / 2, hits["place"][rows], field)


def _separation(
    hits: Collection, tracks: Collection, one: Array, other: Array, field: float
) -> Array:
    """In mm: it is small if either lies on the other's circle, or if their ends meet."""
    both = ((one, other), (other, one))
    misses = [abs(_passed(hits, tracks, *pair, 0.5, field)["left"]) for pair in both]
    steps = (tracks[a][one, :3] - tracks[b][other, :3] for a in _ENDS for b in _ENDS)
    gaps = [_GAP_WEIGHT * np.linalg.norm(step * [1, 1, _Z_WEIGHT], axis=1) for step in steps]
    apart = np.linalg.norm(tracks["cluster"][one] - tracks["cluster"][other], axis=1)
    return np.min([*misses, *gaps], axis=0) + _CLUSTER_WEIGHT * apart


def _size(distance: Array) -> Array:
    return np.log1p(abs(distance)) / 2 - 1.5


def _passing(
    hits: Collection, tracks: Collection, one: Array, other: Array, field: float
) -> dict[str, Array]:
    first, middle, last = (_passed(hits, tracks, one, other, s, field) for s in (0, 0.5, 1))
    ours, half = middle["helix"], tracks["length"][one] / 2
    theirs = advanced(tracks["first"], tracks["length"] / 2, field)[other]
    return {
        "miss_first": _size(first["left"]),
        "miss_middle": _size(middle["left"]),
        "miss_last": _size(last["left"]),
        "miss_z": _size(ours[:, 2] - theirs[:, 2]),
        "beyond": np.arcsinh((abs(middle["arc"] - half) - half) / 100),
        "ahead": np.tanh((middle["arc"] - half) / 100),
        "cos": ours[:, 3] * theirs[:, 3] + ours[:, 4] * theirs[:, 4],
        "sin": _size(100 * (ours[:, 3] * theirs[:, 4] - ours[:, 4] * theirs[:, 3])),
    }


def _of_ends(tracks: Collection, one: Array, other: Array) -> dict[str, Array]:
    features = {}
    steps = [tracks[b][other, :3] - tracks[a][one, :3] for a in _ENDS for b in _ENDS]
    for gap, step in zip(_GAPS, steps, strict=True):
        features[f"{gap}_xy"] = _size(np.hypot(step[:, 0], step[:, 1]))
        features[f"{gap}_z"] = _size(step[:, 2])
    ahead = (steps[0][:, :2] * tracks["first"][one, 3:5]).sum(axis=1)
    return features | {"start_ahead": np.arcsinh(ahead / 10) / 2}


def _of_likeness(
    hits: Collection, tracks: Collection, one: Array, other: Array
) -> dict[str, Array]:
    (dip, q), sigma_q = tracks["first"].T[5:], tracks["sigmas"][:, 4]
    sure, size = np.tanh(q / sigma_q / 2), np.log(np.hypot(q, sigma_q))
    layers = np.zeros((len(tracks), hits["level"].max(initial=0) + 1), bool)
    layers[hits.group, hits["level"]] = True
    apart = np.linalg.norm(tracks["cluster"][one] - tracks["cluster"][other], axis=1)
    return {
        "cluster": 2 * apart - 2,
        "shared_layers": np.log1p((layers[one] & layers[other]).sum(axis=1)) - 1,
        "charges": sure[one] * sure[other],
        "pt": _size(50 * (size[one] - size[other])),
        "same_dip": _size(50 * (dip[one] - dip[other])),
        "opposite_dip": _size(50 * (dip[one] + dip[other])),
    }
