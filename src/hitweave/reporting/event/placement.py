"""Where to draw one event's hits, fitted tracks and true particles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.evaluation.residuals import MIN_FIT_WEIGHT
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, pairs_with, pick
from hitweave.events.schema import FITTED, POINT
from hitweave.events.spirals import COEFFS, CONSTS
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame
from hitweave.formats.rows import find_rows
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.reporting.event.curves import arcs_apart, arcs_in_order
from hitweave.reporting.event.flights import (
    by_z_if_steep,
    empty_curves,
    fractions_along,
    helix_field,
    lengths_near,
    samples,
    secants,
    states,
    through_hits,
    traced,
)
from hitweave.reporting.event.lines import as_drawn, crossed, is_strip
from hitweave.reporting.event.verdicts import Verdicts, column


@dataclass(frozen=True)
class Placement:
    """Curves have the columns `point` and `entry`, a row of the verdicts, and a group each."""

    points: Array  # of hits. A wire hit with no z is at the middle of its wire, with z NaN
    true_points: Array
    drift: Array  # each hit's radius; NaN unless it is on a wire
    tracks: Collection
    particles: Collection
    shared: tuple[Array, Array]  # the row of a hit, and a track that has it but is not its best


def place(event: Events, verdicts: Verdicts, detector: Detector) -> Placement:
    """A strip's or wire's hit lies by its track or else, and among the truth, by its particle."""
    hits, found, true = event.hits, verdicts.found, verdicts.true
    points, drift = np.column_stack([hits[axis] for axis in "xyz"]), np.full(len(hits), np.nan)
    true_points = points
    rows, track, kept = _fitted_hits(event, found)
    best = (rows >= 0) & (pick(verdicts.hit_found, rows, -1) == track)
    is_point = hits["subdetector"] == POINT
    if kind_of(detector).finder == "spirals":
        tracks = _spirals(event.tracks, found, points[rows[kept]], track[kept])
        particles = _spirals(event.particles, true, points, verdicts.hit_true)
    else:
        spots = as_drawn(measurements_of(event, detector))
        draw = partial(_fitted_curves, event, found, detector, track, kept, rows >= 0)
        tracks, of_tracks, placed = _with_hits(draw, spots[rows], track, detector)
        draw = partial(_true_curves, event, verdicts, detector)
        particles, true_points, is_true = _with_hits(draw, spots, verdicts.hit_true, detector)
        points, taken = true_points.copy(), best & placed
        points[rows[taken]] = of_tracks[taken]
        true_points = np.where(is_true[:, None], true_points, points)
        drift, is_point = _drift_radii(event, spots, rows, detector), is_point & ~spots["on_wire"]
    centre, shared = np.array(detector.description.source.centre), (rows >= 0) & ~best
    tracks = _or_joined(tracks, points, np.where(is_point, verdicts.hit_found, -1), centre)
    particles = _or_joined(particles, points, np.where(is_point, verdicts.hit_true, -1), centre)
    return Placement(points, true_points, drift, tracks, particles, (rows[shared], track[shared]))


def _with_hits(
    draw: Callable[[Array], tuple[Collection, Array]],
    spots: Array,
    owner: Array,
    detector: Detector,
) -> tuple[Collection, Array, Array]:
    """Curves, their hits' points, and whether each has its place. A first draft places strips."""
    curves, z = draw(spots)
    if is_strip(spots).any():
        spots = crossed(spots, owner, curves, field_frame(detector))
        curves, z = draw(spots)
    placed = np.where(spots["on_wire"], np.isfinite(z), ~is_strip(spots))
    return curves, _on_wires(spots, z, detector), placed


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
    track: Array,
    kept: Array,
    known: Array,
    spots: Array,
) -> tuple[Collection, Array]:
    """Curves that fade from the first state's flight to the last's, since matter parts the two.

    They pass through the points that the fit kept. Also the z on them of each of `track_hits`.
    """
    first, last = (_end_states(event, found, detector, end) for end in ("", "last_"))
    own, owner = spots[kept], track[kept]
    places, arcs = _in_order(first, last, own, owner, detector)
    lengths = lengths_near(first, arcs, last[:, :3], detector)
    # The way back turns by the same angle, or a curler that slows down would fall out of step.
    with np.errstate(divide="ignore", invalid="ignore"):
        back = np.where(np.abs(first[:, 5]) > 1, first[:, 5] / last[:, 5], first[:, 6] / last[:, 6])
    back = -lengths / secants(first) * np.where(np.isfinite(back) & (back > 0), back, 1.0)
    back = lengths_near(last, back, first[:, :3], detector)
    lengths = lengths + 0 * back  # NaN unless both ways are known
    point = ~own["on_wire"] & ~is_strip(own)
    places[point] = lengths_near(first[owner[point]], places[point], own["origin"][point], detector)
    places[~point] *= secants(first)[owner[~point]]

    curves = samples(first, lengths, owner[point], places[point], detector)
    fraction, along = curves["fraction"], traced(first, lengths, curves, detector)
    mirrored = curves.offsets[1:][curves.group] - 1 - curves.place
    behind = traced(last, back, curves.with_columns(fraction=1 - fraction[mirrored]), detector)
    along += fraction[:, None] * (behind[mirrored] - along)
    along = through_hits(along, curves, own["origin"][point])

    z = np.full(len(spots), np.nan)
    if spots["on_wire"].any() and len(curves):
        # Curve k spans 2k to 2k + 1 of one scale, so that one interpolation serves them all.
        entry, scale = curves["entry"][curves.offsets[:-1]], 2 * curves["entry"] + fraction
        reached, drawn = np.clip(places / lengths[owner].clip(1e-9), 0, 1), np.isin(track, entry)
        z[kept] = np.where(drawn[kept], np.interp(2 * owner + reached, scale, along[:, 2]), np.nan)
        left = drawn & ~kept & known
        z[left] = _nearest_z(spots[left], np.searchsorted(entry, track[left]), curves, along)
    return _drawn(curves, along, detector), z


def _in_order(
    first: Array, last: Array, hits: Array, track: Array, detector: Detector
) -> tuple[Array, Array]:
    """Rough arcs to hits, which are in order of flight, and to each track's last state."""
    ends = np.zeros(len(first), hits.dtype)
    ends["origin"] = last[:, :3]
    hits, owner = np.append(hits, ends), np.append(track, np.arange(len(first)))
    order, offsets = np.argsort(owner, kind="stable"), offsets_of(np.bincount(owner))
    walked, arcs = np.zeros(len(order)), np.zeros(len(order))
    arcs_in_order(first, hits[order], offsets, helix_field(detector), walked)
    arcs[order] = walked
    if not hits["on_wire"].any():
        arcs = by_z_if_steep(arcs, first[owner], hits["origin"][:, 2])
    return arcs[: len(track)], arcs[len(track) :]


def _drawn(curves: Collection, points: Array, detector: Detector) -> Collection:
    return curves.only(["entry"]).with_columns(point=points @ field_frame(detector))


def _nearest_z(spots: Array, curve: Array, curves: Collection, along: Array) -> Array:
    """A hit that the fit rejected may be out of order, so it goes where its curve is nearest."""
    hit, point = pairs_with(curves, curve)
    at = along[point]
    wire = spots["origin"][hit] + at[:, 2:] * spots["u"][hit]
    return at[first_of_each(hit, len(spots), np.hypot(*(wire - at).T[:2])), 2]


def _true_curves(
    event: Events, verdicts: Verdicts, detector: Detector, spots: Array
) -> tuple[Collection, Array]:
    """Each particle's flight from its vertex through its points to its last hit; each hit's z."""
    hits, truth, true = event.hits, event.particles, verdicts.true
    position, momentum = (_vectors(truth, true, [k + axis for axis in "xyz"]) for k in "vp")
    starts = states(position, momentum, column(truth, true, "charge"), detector)
    if not detector.description.field_known:  # so only the hits tell how a particle bends
        starts = starts + np.nan
    z = np.where(spots["on_wire"], np.nan, spots["origin"][:, 2])
    if "true_z" in hits:
        exact = np.column_stack([hits[f"true_{axis}"] for axis in "xyz"]) @ field_frame(detector)[2]
        z = np.where(np.isnan(z), exact, z)
    signal = np.flatnonzero(verdicts.hit_true >= 0)
    owner, arcs = verdicts.hit_true[signal], np.zeros(len(signal))
    arcs_apart(starts[owner], spots[signal], z[signal], helix_field(detector), arcs)
    arcs = by_z_if_steep(arcs, starts[owner], z[signal])
    z[signal] = np.where(np.isnan(z[signal]), starts[owner, 2] + arcs * starts[owner, 5], z[signal])
    places, point = arcs * secants(starts)[owner], ~(spots["on_wire"] | is_strip(spots))[signal]
    points = spots["origin"][signal[point]]
    places[point] = lengths_near(starts[owner[point]], arcs[point], points, detector)
    lengths = _longest(places, owner, len(true))
    curves = samples(starts, lengths, owner[point], places[point], detector)
    along = through_hits(traced(starts, lengths, curves, detector), curves, points)
    return _drawn(curves, along, detector), z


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
    return np.where(spots["on_wire"] & (spots["superlayer"] < 0), spots["radius"], radius)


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
    r, theta, z = (const[own] + coeff[own] * (lengths[own] * fractions_along(curves))[:, None]).T
    return curves.with_columns(point=np.column_stack([r * np.cos(theta), r * np.sin(theta), z]))


def _or_joined(curves: Collection, points: Array, owner: Array, centre: Array) -> Collection:
    """What has no parameters gets straight lines through its hits, outward from the source."""
    bare = np.flatnonzero((owner >= 0) & ~np.isin(owner, curves["entry"]))
    bare = bare[np.lexsort([np.linalg.norm(points[bare] - centre, axis=1), owner[bare]])]
    offsets = offsets_of(np.unique(owner[bare], return_counts=True)[1])
    joined = Collection(offsets, {"entry": owner[bare], "point": points[bare]})
    return Collection.concatenate([curves, joined])
