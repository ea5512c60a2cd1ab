"""Where to draw one event's hits, fitted tracks and true particles."""

from dataclasses import dataclass

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.evaluation.residuals import MIN_FIT_WEIGHT
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, pairs_with, pick
from hitweave.events.schema import FITTED
from hitweave.events.spirals import COEFFS, CONSTS
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame
from hitweave.formats.rows import find_rows
from hitweave.reporting.event.curves import fly, meet, path_back, walk
from hitweave.reporting.event.flights import (
    by_z_if_steep,
    empty_curves,
    field_of,
    flights,
    refined,
    shares_along,
    states,
)
from hitweave.reporting.event.verdicts import Verdicts, column


@dataclass(frozen=True)
class Placement:
    """Curves have the columns `point` and `entry`, a row of the verdicts, and a group each."""

    points: Array  # of hits. A wire hit with no z is at the middle of its wire, with z NaN
    true_points: Array
    drift: Array  # each hit's radius; NaN unless it is on a wire
    tracks: Collection
    particles: Collection


def place(event: Events, verdicts: Verdicts, detector: Detector) -> Placement:
    """A wire hit lies at the z of its track or else, and among the truth, of its particle."""
    hits, found, true = event.hits, verdicts.found, verdicts.true
    points, drift = np.column_stack([hits[axis] for axis in "xyz"]), np.full(len(hits), np.nan)
    true_points = points
    rows, track, kept = _fitted_hits(event, found)
    if detector.reduced:
        tracks = _spirals(event.tracks, found, points[rows[kept]], track[kept])
        particles = _spirals(event.particles, true, points, verdicts.hit_true)
    else:
        spots = measurements_of(event, detector)
        tracks, z = _fitted_curves(event, found, detector, spots, rows, track, kept)
        particles, true_z = _true_curves(event, verdicts, detector, spots)
        points = _on_wires(spots, np.where(np.isnan(z), true_z, z), detector)
        true_points = _on_wires(spots, np.where(np.isnan(true_z), z, true_z), detector)
        drift = _drift_radii(event, spots, rows, detector)
    if len(detector.layers):
        centre = np.array(detector.description.source.centre)
        tracks = _or_joined(tracks, points, verdicts.hit_found, centre)
        particles = _or_joined(particles, points, verdicts.hit_true, centre)
    return Placement(points, true_points, drift, tracks, particles)


def _vectors(table: Collection | None, entries: Collection, names: list[str]) -> Array:
    return np.column_stack([column(table, entries, name) for name in names])


def _fitted_hits(event: Events, found: Collection) -> tuple[Array, Array, Array]:
    """For each of `track_hits`: its hit's row, its track's entry, and whether the fit kept it."""
    steps, hits = event.track_hits, event.hits
    if steps is None or event.tracks is None:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, bool)
    rows = find_rows(0 * steps.group, steps["hit_id"], hits.group, hits["hit_id"])
    track = np.searchsorted(found["id"], event.tracks["track_id"])[steps.group]
    fitted = (event.tracks["status"] == FITTED)[steps.group]
    return rows, track, fitted & (rows >= 0) & (steps["weight"] >= MIN_FIT_WEIGHT)


def _end_states(event: Events, found: Collection, detector: Detector, end: str) -> Array:
    position, momentum, direction = (
        _vectors(event.tracks, found, [end + start + axis for axis in "xyz"])
        for start in ("", "p", "direction_")
    )
    momentum = np.where(np.isnan(momentum), direction, momentum)
    return states(position, momentum, column(event.tracks, found, "charge"), detector)


def _fitted_curves(
    event: Events,
    found: Collection,
    detector: Detector,
    spots: Array,
    rows: Array,
    track: Array,
    kept: Array,
) -> tuple[Collection, Array]:
    """Curves that fade from the first state's flight to the last's, since matter parts the two.

    Also each hit's z on them.
    """
    first, last = (_end_states(event, found, detector, end) for end in ("", "last_"))
    field, frame = field_of(detector), field_frame(detector)
    # The last state joins each track's hits as one more, whose arc is the track's length.
    ends = np.zeros(len(found), spots.dtype)
    ends["origin"] = last[:, :3]
    owner = np.append(track[kept], np.arange(len(found)))
    order, offsets = np.argsort(owner, kind="stable"), offsets_of(np.bincount(owner))
    walked, arcs, backs = np.zeros(len(order)), np.zeros(len(order)), np.zeros(len(found))
    walk(first, np.append(spots[rows[kept]], ends)[order], offsets, field.strength, walked)
    arcs[order] = walked
    arcs, lengths = np.split(arcs, [kept.sum()])
    if len(field.profile):
        lengths = by_z_if_steep(lengths, first, last[:, 2])
        backs = lengths = refined(first, lengths, last[:, :3], field)
    else:
        path_back(first, last, lengths, field.strength, backs)

    curves = flights(first, lengths + 0 * backs, detector)
    entry, share = curves["entry"][curves.offsets[:-1]], shares_along(curves)[:, None]
    mirrored = curves.offsets[1:][curves.group] - 1 - curves.place
    behind = fly(last[entry], -backs[entry], curves.offsets, field)[mirrored] @ frame
    curves = curves.with_columns(point=curves["point"] + share * (behind - curves["point"]))

    z = np.full(len(spots), np.nan)
    if len(detector.wires) and len(curves):
        along = curves["point"] @ frame.T
        # Curve k spans 2k to 2k + 1 of one scale, so that one interpolation serves them all.
        scale, drawn = 2 * curves["entry"] + share[:, 0], np.isin(track, entry)
        reached = np.clip(arcs / np.maximum(lengths[track[kept]], 1e-9), 0, 1)
        heights = np.interp(2 * track[kept] + reached, scale, along[:, 2])
        z[rows[kept]] = np.where(drawn[kept], heights, np.nan)
        left = drawn & ~kept & (rows >= 0)
        z[rows[left]] = _nearest_z(
            spots[rows[left]], np.searchsorted(entry, track[left]), curves, along
        )
    return curves, z


def _nearest_z(spots: Array, curve: Array, curves: Collection, along: Array) -> Array:
    """A hit that the fit rejected may be out of order, so it goes where its curve is nearest."""
    hit, point = pairs_with(curves, curve)
    at = along[point]
    wire = spots["origin"][hit] + at[:, 2:] * spots["u"][hit]
    return at[first_of_each(hit, len(spots), np.hypot(*(wire - at).T[:2])), 2]


def _true_curves(
    event: Events, verdicts: Verdicts, detector: Detector, spots: Array
) -> tuple[Collection, Array]:
    """Each particle's flight from its vertex to its last hit, with no matter; each hit's z."""
    hits, truth, true = event.hits, event.particles, verdicts.true
    position, momentum = (_vectors(truth, true, [k + axis for axis in "xyz"]) for k in "vp")
    starts = states(position, momentum, column(truth, true, "charge"), detector)
    z = np.where(spots["on_wire"], np.nan, spots["origin"][:, 2])
    if "true_z" in hits:
        exact = np.column_stack([hits[f"true_{axis}"] for axis in "xyz"]) @ field_frame(detector)[2]
        z = np.where(np.isnan(z), exact, z)
    signal = np.flatnonzero(verdicts.hit_true >= 0)
    owner, arcs = verdicts.hit_true[signal], np.zeros(len(signal))
    meet(starts[owner], spots[signal], z[signal], field_of(detector).strength, arcs)
    arcs = by_z_if_steep(arcs, starts[owner], z[signal])
    z[signal] = np.where(np.isnan(z[signal]), starts[owner, 2] + arcs * starts[owner, 5], z[signal])
    lengths, field = _longest(arcs, owner, len(true)), field_of(detector)
    if len(field.profile) and len(signal):
        ends = spots["origin"][signal[first_of_each(owner, len(true), -arcs)]]
        lengths = refined(starts, lengths, ends, field)
    return flights(starts, lengths, detector), z


def _longest(paths: Array, owner: Array, n_owners: int) -> Array:
    return np.maximum(pick(paths, first_of_each(owner, n_owners, -paths), np.nan), 0)


def _on_wires(spots: Array, z: Array, detector: Detector) -> Array:
    on_wire, ends = spots["on_wire"], (spots["z_low"], spots["z_high"])
    along = np.where(np.isnan(z), np.mean(ends, axis=0), np.clip(z, *ends)) * on_wire
    points = (spots["origin"] + along[:, None] * spots["u"]) @ field_frame(detector)
    points[on_wire & np.isnan(z), 2] = np.nan
    return points


def _drift_radii(event: Events, spots: Array, rows: Array, detector: Detector) -> Array:
    """Only on a fitted track is the time free of the flight and of the run along the wire."""
    time, radius = spots["time"].copy(), np.full(len(spots), np.nan)
    if event.track_hits is not None and "drift_time" in event.track_hits:
        fitted = np.isfinite(event.track_hits["drift_time"]) & (rows >= 0)
        time[rows[fitted]] = event.track_hits["drift_time"][fitted]
    for relation, table in enumerate(detector.calibration.drift_table()):
        own = spots["on_wire"] & (spots["relation"] == relation)
        radius[own] = np.interp(time[own], detector.calibration.drift_times, table["distance"])
    return radius


def _spirals(
    table: Collection | None, entries: Collection, points: Array, owner: Array
) -> Collection:
    """Lines in r, theta and z, each from its start to the last of its points."""
    const, coeff = (_vectors(table, entries, list(names)) for names in (CONSTS, COEFFS))
    points, owner = points[owner >= 0], owner[owner >= 0]
    offset = np.column_stack([np.hypot(*points.T[:2]), points[:, 2]]) - const[owner, ::2]
    slope = coeff[owner, ::2]
    with np.errstate(divide="ignore", invalid="ignore"):
        reached = (offset * slope).sum(axis=1) / (slope**2).sum(axis=1)
    lengths = _longest(reached, owner, len(entries))
    entry = np.flatnonzero(np.isfinite(lengths + (const + coeff).sum(axis=1)))
    curves = empty_curves(entry, (coeff[:, 1] * lengths)[entry])
    own = curves["entry"]
    r, theta, z = (const[own] + coeff[own] * (lengths[own] * shares_along(curves))[:, None]).T
    return curves.with_columns(point=np.column_stack([r * np.cos(theta), r * np.sin(theta), z]))


def _or_joined(curves: Collection, points: Array, owner: Array, centre: Array) -> Collection:
    """What has no parameters gets straight lines through its hits, outward from the source."""
    bare = np.flatnonzero((owner >= 0) & ~np.isin(owner, curves["entry"]))
    bare = bare[np.lexsort([np.linalg.norm(points[bare] - centre, axis=1), owner[bare]])]
    offsets = offsets_of(np.unique(owner[bare], return_counts=True)[1])
    joined = Collection(offsets, {"entry": owner[bare], "point": points[bare]})
    return Collection.concatenate([curves, joined])
