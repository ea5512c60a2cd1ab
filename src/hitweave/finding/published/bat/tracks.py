"""The last network's inputs and outputs: a row for each group of hits, in its own helix's frame.

The network corrects the helix, and says how far before the first hit the track starts. It also
gives three logits: that one particle made the group, that the group is that particle's leading
piece, and that the particle made each of the group's rivals too.
"""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.finding.published.bat.helices import PLACE, advanced, arcs_to, fit_helices, pass_hits
from hitweave.finding.published.bat.hits import matrix
from hitweave.finding.published.bat.rivals import RIVAL_FEATURES, rivals_of
from hitweave.finding.published.bat.segments import log_odds
from hitweave.fitting.measurements import measurements_of
from hitweave.models.card import Features
from hitweave.physics.units import BENDING

TRACKS = "tracks"
_SIGMAS = ("sigma_u", "sigma_z", "sigma_phi", "sigma_dip", "sigma_q")
TRACK_FEATURES = (
    *("wires", "points", "stereo", "layers", "holes", "length", "close", "near", "miss"),
    *("seed_beta", "beta", "signal", "time", "charge", "crowd", "pt", "turned", "dip"),
    *(f"{end}_{name}" for end in ("first", "last") for name in ("radius", "z", "cos", "sin")),
    *("d0", "z0", "from_beam", *_SIGMAS, "significance"),
    "size",
)
FEATURES = {TRACKS: Features(version=1, names={"groups": TRACK_FEATURES, "pairs": RIVAL_FEATURES})}
# The outputs. The first four are in units of the helix's own errors.
U, Z, PHI, DIP, LOG_Q, SAME_CHARGE, BEFORE, LEADING, PURE = range(9)
_LEAST_SIGMAS = np.array([0.1, 0.3, 1e-3, 2e-3, 0.0])  # of those units
_LEAST_Q_ERROR = 0.01  # as a fraction
_BEFORE_UNIT = 10.0  # mm


class Groups(NamedTuple):
    """The hits are grouped by track, and the tracks by event."""

    hits: Collection
    tracks: Collection  # with `FITTED`'s fields, and the network's inputs


def track_inputs(tracks: Collection) -> dict[str, Array]:
    """The network's arguments, with indices that count through all events."""
    rivals = tracks["rivals"] + tracks.offsets[tracks.group, None]
    return {"groups": tracks["groups"], "rivals": rivals, "pairs": tracks["pairs"]}


def places_of(events: Events, nodes: Array, detector: Detector) -> Array:
    """In the field's frame."""
    measured, places = measurements_of(events, detector), np.zeros(len(nodes), PLACE)
    places["x"], places["y"], places["z"] = measured["origin"].T
    places["slope_x"], places["slope_y"] = measured["u"].T[:2] * measured["on_wire"]
    places["on_wire"], places["drift"] = measured["on_wire"], np.maximum(nodes["drift"], 0)
    return places


def by_seed(hits: Collection, seed: Array) -> tuple[Array, Collection]:
    """The seeds, and the hits of each, outwards, with their rows as `hit`."""
    rows = np.flatnonzero(seed >= 0)
    rows = rows[np.lexsort((hits["level"][rows], seed[rows]))]
    seeds, sizes = np.unique(seed[rows], return_counts=True)
    columns = {name: values[rows] for name, values in hits.columns.items()}
    return seeds, Collection(offsets_of(sizes), {"hit": rows, **columns})


def groups_of(hits: Collection, seed: Array, field: float) -> Groups:
    """`hits` are GravNet's predictions. `seed` is the row of each one's seed, or -1."""
    seeds, own = by_seed(hits.only(("row", "place", "level", "quality", "beta")), seed)
    fits = fit_helices(own["place"], own.offsets, field)
    columns = {"seed": seeds, **{name: fits[name].copy() for name in ("first", "sigmas", "length")}}
    tracks = Collection(np.searchsorted(seeds, hits.offsets), columns)
    last = advanced(fits["first"], fits["length"], field)
    tracks = tracks.with_columns(last=last, cluster=hits["cluster"][seeds])
    features = _of_hits(own, tracks, field) | _of_helix(tracks, field)
    features |= {"seed_beta": log_odds(hits["beta"][seeds]) / 3}
    groups = matrix(features, TRACK_FEATURES)
    return Groups(own, tracks.with_columns(groups=groups, **rivals_of(own, tracks, field)))


def _means(hits: Collection, values: Array) -> Array:
    return np.bincount(hits.group, values, len(hits.counts)) / hits.counts


def _of_hits(hits: Collection, tracks: Collection, field: float) -> dict[str, Array]:
    group, places, level, size = hits.group, hits["place"], hits["level"], hits.counts
    miss = pass_hits(tracks["first"][group], tracks["length"][group] / 2, places, field)["miss"]
    layers = size * _means(hits, (np.diff(level, prepend=-1) != 0) | (hits.place == 0))
    span = level[hits.offsets[1:] - 1] - level[hits.offsets[:-1]] + 1
    wires = size * _means(hits, places["on_wire"])
    stereo = size * _means(hits, np.hypot(places["slope_x"], places["slope_y"]) > 1e-3)
    signal, time, charge = hits["quality"].T
    counts = {"wires": wires, "points": size - wires, "stereo": stereo, "layers": layers}
    means = {"close": miss < 0.5, "near": miss < 2, "miss": np.log(miss + 0.1)}
    means |= {"beta": log_odds(hits["beta"]) / 3, "signal": signal, "time": time, "charge": charge}
    return {
        **{name: np.log1p(count) - 1.5 for name, count in counts.items()},
        **{name: _means(hits, values) for name, values in means.items()},
        "holes": np.log1p(abs(span - layers)),
        "size": np.log(4 * size - 3 * wires),
        "crowd": np.log(tracks.counts[tracks.group] / 10),
    }


def _of_helix(tracks: Collection, field: float) -> dict[str, Array]:
    """A feature with a sign is that of the mirror image whose charge is positive."""
    first, sigmas = tracks["first"], tracks["sigmas"]
    q, sign = _unsigned_q(tracks), _signs(tracks)
    to_beam = arcs_to(first, 0.0, 0.0, field)
    perigee = advanced(first, to_beam, field)
    features = {
        "length": np.log1p(tracks["length"]) - 5,
        "pt": np.log(q) / 2,
        "turned": np.arcsinh(abs(BENDING * field * first[:, 6]) * tracks["length"]),
        "dip": np.arcsinh(first[:, 5]),
        "d0": np.log1p(np.hypot(perigee[:, 0], perigee[:, 1])) / 2 - 1,
        "z0": np.log1p(abs(perigee[:, 2])) / 2 - 1,
        "from_beam": np.arcsinh(-to_beam / _BEFORE_UNIT) / 2 - 1,
        "significance": np.log1p(abs(first[:, 6]) / sigmas[:, 4]) / 2 - 1,
        **dict(zip(_SIGMAS, np.log(sigmas / [0.5, 10, 0.01, 0.05, 0.1]).T / 2, strict=True)),
    }
    for end in ("first", "last"):
        x, y, z, cos, sin = tracks[end].T[:5]
        radius = np.maximum(np.hypot(x, y), 1)
        features |= {
            f"{end}_radius": np.log(radius / 300) if end == "first" else radius / 300 - 2,
            f"{end}_z": np.arcsinh(z / 500),
            f"{end}_cos": 2 * (x * cos + y * sin) / radius - 1,
            f"{end}_sin": 2 * sign * (x * sin - y * cos) / radius,
        }
    return features


def _unsigned_q(tracks: Collection) -> Array:
    """|q/pT|, which is never taken to be less than its error."""
    return np.hypot(tracks["first"][:, 6], tracks["sigmas"][:, 4])


def _signs(tracks: Collection) -> Array:
    return np.copysign(1, tracks["first"][:, 6])


def _units(tracks: Collection) -> Array:
    """Of the outputs `U` to `LOG_Q`."""
    units = np.hypot(tracks["sigmas"], _LEAST_SIGMAS)
    units[:, [U, PHI]] *= _signs(tracks)[:, None]
    units[:, LOG_Q] = units[:, LOG_Q] / _unsigned_q(tracks) + _LEAST_Q_ERROR
    return units


def decoded(tracks: Collection, outputs: Array, field: float) -> tuple[Array, Array]:
    """The predicted helices, at the first hit and at the start point."""
    x, y, z, cos, sin, dip, _ = tracks["first"].T
    u, dz, phi, d_dip, log_q = (outputs[:, :5] * _units(tracks)).T
    way = (cos + 1j * sin) * np.exp(1j * phi)
    q = np.copysign(_unsigned_q(tracks) * np.exp(log_q), _signs(tracks) * outputs[:, SAME_CHARGE])
    first = np.stack([x - u * sin, y + u * cos, z + dz, way.real, way.imag, dip + d_dip, q], 1)
    return first, advanced(first, -_BEFORE_UNIT * np.sinh(outputs[:, BEFORE]), field)


def encoded(tracks: Collection, starts: Array, field: float) -> Array:
    """The outputs before `LEADING` that would give these helices at the start points."""
    x, y, z, cos, sin, dip, _ = tracks["first"].T
    before = arcs_to(starts, x, y, field)
    true = advanced(starts, before, field).T
    changes = (
        (true[1] - y) * cos - (true[0] - x) * sin,
        true[2] - z,
        np.angle((true[3] + 1j * true[4]) * (cos - 1j * sin)),
        true[5] - dip,
        np.log(abs(true[6]) / _unsigned_q(tracks)),
    )
    same = np.sign(true[6]) * _signs(tracks)
    scaled = np.stack(changes, 1) / _units(tracks)
    return np.column_stack([scaled, same, np.arcsinh(before / _BEFORE_UNIT)])
