"""The figures whose distributions are judged. A function gives None where it has no fields."""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import pairs_with
from hitweave.flow.gates.faults import ON_HITS, ON_OBJECTS, numbered_views, target_rows, targets_of
from hitweave.flow.targets import VISIBLE_DEPOSIT, VISIBLE_FRACTION
from hitweave.formats.flow_source import BENDING
from hitweave.formats.mlpf.records import Records
from hitweave.physics.angles import wrapped

_MATCH_DR = 0.1
_ROAD = 10.0  # mm from a circle
_FEWEST_HITS, _MOST_HITS, _FEWEST_CELLS = 3, 16, 5


def _is_aligned(records: Records, *kinds: str) -> bool:
    pairs = ((records.fields.get(f"X_{k}"), records.fields.get(f"ytarget_{k}")) for k in kinds)
    return all(x is not None and y is not None and (x.offsets == y.offsets).all() for x, y in pairs)


def _has_hits(records: Records) -> bool:
    return ON_HITS in numbered_views(records) and _is_aligned(records, "hit_tracker", "hit_calo")


def circle_fits(tesla: float, records: Records) -> Array | None:
    if not _has_hits(records):
        return None
    hits, targets = records["X_hit_tracker"], records.particles(ON_HITS)
    owner, point = target_rows(records["ytarget_hit_tracker"], targets), hits["x"] + 1j * hits["y"]
    counts = np.bincount(owner + 1, minlength=len(targets) + 1)[1:]
    fitted = (counts >= _FEWEST_HITS) & (targets["charge"] != 0)
    rows = np.flatnonzero(np.append(fitted, False)[owner])
    rows = rows[np.lexsort([abs(point[rows]), owner[rows]])]
    own = Collection(offsets_of(counts[fitted]), {})
    inner, points = own.place < _MOST_HITS, np.full((fitted.sum(), _MOST_HITS), np.nan, complex)
    points[own.group[inner], own.place[inner]] = point[rows[inner]]
    return np.asarray(BENDING * tesla * _agreed_radii(points) / targets["pt"][fitted])


def _agreed_radii(points: Array) -> Array:
    """Of the circles through the origin and two of a row's points, that with the most on it.

    A target inherits its descendants' hits, which would spoil a fit to all.
    """
    a, b = (points[:, k] for k in np.triu_indices(_MOST_HITS, 1))
    centre = 1j * (abs(a) ** 2 * b - abs(b) ** 2 * a) / (2 * (a * b.conj()).imag)
    radius, lever = abs(centre), abs(a) * abs(a - b)
    on_circle = sum(abs(abs(point[:, None] - centre) - radius) < _ROAD for point in points.T)
    best = np.nan_to_num(on_circle + lever / (lever + 1e6), nan=-1).argmax(axis=1)
    return np.asarray(radius[np.arange(len(points)), best])


def cell_sums(records: Records) -> Array | None:
    if not _has_hits(records):
        return None
    targets = records.particles(ON_HITS)
    owner = target_rows(records["ytarget_hit_calo"], targets) + 1
    sums = np.bincount(owner, records["X_hit_calo"]["energy"], len(targets) + 1)[1:]
    return np.asarray((sums / targets["energy"])[sums > 0])


def centroid_distances(records: Records) -> Array | None:
    if not _has_hits(records) or not _is_aligned(records, "cluster"):
        return None
    rows = np.flatnonzero(records["ytarget_cluster"]["pdg"] != 0)
    targets, clusters = (records[name].take(rows) for name in ("ytarget_cluster", "X_cluster"))
    owner, n = target_rows(records["ytarget_hit_calo"], targets) + 1, len(targets) + 1
    counts = np.bincount(owner, minlength=n)[1:]
    apart = [
        np.bincount(owner, records["X_hit_calo"][k], n)[1:] / counts - clusters[k] for k in "xyz"
    ]
    return np.asarray(np.linalg.norm(apart, axis=0)[counts >= _FEWEST_CELLS])


def element_ratios(kind: str, column: str, records: Records) -> Array | None:
    if not _is_aligned(records, kind):
        return None
    elements, targets = records[f"X_{kind}"], records[f"ytarget_{kind}"]
    return np.asarray((elements[column] / targets[column])[targets["pdg"] != 0])


def jet_responses(records: Records) -> Array | None:
    if "genjet" not in records or "targetjet" not in records:
        return None
    true, ours = records["genjet"], records["targetjet"]
    own, other = pairs_with(true, ours.group)
    turn = wrapped(ours["phi"][own] - true["phi"][other])
    near = np.hypot(turn, ours["eta"][own] - true["eta"][other]) < _MATCH_DR
    return np.asarray((ours["pt"][own] / true["pt"][other])[near])


def deposited_fractions(records: Records, pdg: int | None = None) -> Array | None:
    if (targets := targets_of(records)) is None:
        return None
    fractions = targets["cluster_weight"] / targets["energy"]
    return np.asarray(fractions if pdg is None else fractions[targets["pdg"] == pdg])


def charges_of_faint(records: Records) -> Array | None:
    """Of the targets that only the least deposit of a charged particle admits."""
    if (targets := targets_of(records)) is None:
        return None
    deposit = targets["cluster_weight"]
    faint = (deposit < VISIBLE_FRACTION * targets["energy"]) & (deposit > VISIBLE_DEPOSIT)
    return np.asarray(np.abs(targets["charge"][faint]))


def _mismatch(rows: Collection, true: Collection) -> Array:
    ours, theirs = (np.bincount(c.group, c["energy"], len(c.counts)) for c in (rows, true))
    return np.asarray(np.abs(ours / theirs - 1)[theirs != 0])


def candidate_mismatches(records: Records) -> Array | None:
    """A `ycand` of zeros means that there was no reference."""
    views, targets = records.views("ycand"), targets_of(records)
    if not views or targets is None or not len(candidates := records.particles(views[0])):
        return None
    return _mismatch(candidates, targets)


def jet_mismatches(records: Records) -> Array | None:
    """Like with like: the targets in jets against the true jets. MET is what neither holds."""
    if "genjet" not in records or "targetjet" not in records:
        return None
    if ON_OBJECTS not in records.views("ytarget"):  # only these rows name their jets
        return _mismatch(records["targetjet"], records["genjet"])
    targets = records.particles(ON_OBJECTS)
    return _mismatch(targets.take(np.flatnonzero(targets["jet"] >= 0)), records["genjet"])
