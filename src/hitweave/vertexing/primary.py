"""Find and fit the primary vertices of events. Each event gives its own beam spot."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.fitting.extrapolate import TrackStates
from hitweave.vertexing.adaptive import weigh_tracks
from hitweave.vertexing.beam_spot import at_beam, beam_spots, displaced_densities, is_usable
from hitweave.vertexing.mixture import (
    LEAST_GAIN,
    NDF,
    PEAK,
    POSITION,
    REACH,
    find_components,
)
from hitweave.vertexing.track_times import track_times

VERTEX = np.dtype(
    [
        *[(name, "f8") for name in ("x", "y", "z", "chi2", "ndf", "sum_pt2", "time", "sigma_t")],
        ("covariance", "f8", 9),
        ("n_tracks", "i8"),
    ]
)
_MOST_SPOT_TRACKS = 500  # of an event, the stiffest
# The background is these fractions of the tracks nearby: from the beam spot, and displaced.
_STRAY, _DISPLACED = 0.01, 0.15
_NEARBY, _NEARBY_SIGMAS = 2.0, 10.0  # mm in z, or so many of a track's errors if that is more
_SHARP, _SHARP_RATIO = 1.0, 10.0  # a finding track's z error: mm, or times the event's first decile
_MOST_DISPLACED = 10.0  # the odds, by its d0, against a finding track
_CORE = 0.93  # the scale of Student's t whose central 68% are those of a unit Gaussian
_GOOD_CHI2 = 1.3  # over ndf: a quarter of the excess over this widens a track's variances
_LOOSE_SPOT = 1.0  # mm: it only keeps a step finite
_FEWEST_FOR_SPOT = 5  # vertices, before their spread constrains each of them
_SMALLEST_IN_CROWD = 3.0  # the size of a vertex among so many: a smaller one is usually a decay
_STEPS = 2
_LARGEST_ERROR = 5.0  # mm, in any direction: parallel tracks make no vertex
_LEAST_WEIGHT = 0.3  # of a track that a vertex lists


class Primaries(NamedTuple):
    vertices: Collection
    # For each track, its vertex as a row within the event or -1, and its weight there.
    vertex: Array
    weight: Array
    displacement: Array  # each track's distance from the beam, in standard deviations
    beam: Array  # for each event, a point of its beam line


def find_primaries(events: Events, states: TrackStates, detector: Detector) -> Primaries:
    tracks = events.tracks
    assert tracks is not None
    beam, widths = _beam_lines(tracks, states, detector)
    points = beam[tracks.group]
    lines = at_beam(states, points, detector)
    excess = tracks["chi2"] / np.maximum(tracks["ndf"], 1) - _GOOD_CHI2
    for name in ("d0_variance", "z0_variance", "covariance"):
        lines[name] *= 1 + 0.25 * excess.clip(0)
    points[:, 2] = lines["z0"]
    lines["time"], lines["time_variance"] = track_times(events, states, points, detector)
    usable = Collection(tracks.offsets, {"row": np.arange(len(tracks))}).take(is_usable(lines))
    vertex, weight, found = np.full(len(tracks), -1), np.zeros(len(tracks)), []
    for event in range(len(events)):
        rows = usable.slice(event, event + 1)["row"]
        found.append(np.zeros(0, VERTEX))
        if len(rows) > 1:
            found[-1], vertex[rows], weight[rows] = _in_event(lines[rows], widths[event])
    records = np.concatenate([np.zeros(0, VERTEX), *found])
    offsets = offsets_of(np.array([len(own) for own in found], np.int64))
    vertices = Collection(offsets, {name: records[name].copy() for name in VERTEX.names or ()})
    moved = {axis: vertices[axis] + beam[vertices.group, k] for k, axis in enumerate("xy")}
    displacement = np.abs(lines["d0"]) / np.sqrt(lines["d0_variance"] + widths[tracks.group] ** 2)
    return Primaries(vertices.with_columns(**moved), vertex, weight, displacement, beam)


def _beam_lines(tracks: Collection, states: TrackStates, detector: Detector) -> tuple[Array, Array]:
    """For each event, the beam's point at z = 0, and its width."""
    described = np.array([*detector.description.source.centre[:2], 0.0])
    order = np.lexsort((states.helix[:, 2], np.abs(states.helix[:, 6]), tracks.group))
    stiff = Collection(tracks.offsets, {"row": order}).take(tracks.place < _MOST_SPOT_TRACKS)
    lines = at_beam(states.take(stiff["row"]), np.tile(described, (len(stiff), 1)), detector)
    usable = is_usable(lines)
    spots = beam_spots(lines[usable], stiff.take(usable).offsets)
    return described + spots * (1, 1, 0), spots[:, 2]


def _in_event(tracks: Array, width: float) -> tuple[Array, Array, Array]:
    """The `VERTEX`es, about the tracks' line; and each track's vertex and weight."""
    positions, order, is_sharp = _positions(tracks, width)
    tracks, sharp = tracks[order], positions[is_sharp]
    components = find_components(sharp, np.argsort(-sharp["precision"], kind="stable"))
    components = components[components["gain"] >= LEAST_GAIN]
    if len(components) >= _FEWEST_FOR_SPOT:
        components = components[components["size"] > _SMALLEST_IN_CROWD]
    vertices = np.zeros(len(components), VERTEX)
    places, covariances, sums, assigned = _fitted(tracks, positions, components)
    vertices["x"], vertices["y"], vertices["z"] = places.T
    vertices["covariance"], vertices["chi2"] = covariances.reshape(-1, 9), sums["chi2"]
    vertices["ndf"] = 2 * sums["weight"] - 3
    timed = components["time_precision"] > 1e-6
    vertices["time"] = np.where(timed, components["time"], np.nan)
    vertices["sigma_t"] = np.where(timed, components["time_precision"] ** -0.5, np.nan)

    listed = assigned["weight"] >= _LEAST_WEIGHT
    owner = assigned["vertex"][listed]
    vertices["n_tracks"] = n_tracks = np.bincount(owner, minlength=len(vertices))
    vertices["sum_pt2"] = np.bincount(owner, tracks["pt"][listed] ** 2, len(vertices))
    defined = np.linalg.eigvalsh(sums["information"])[:, 0] > _LARGEST_ERROR**-2
    kept = np.lexsort((-n_tracks, -vertices["sum_pt2"]))
    kept = kept[((n_tracks > 1) & defined)[kept]]
    vertices["sum_pt2"][vertices["sum_pt2"] == 0] = np.nan  # no track has a momentum
    rank, vertex, weight = np.full(len(vertices), -1), np.full(len(order), -1), np.zeros(len(order))
    rank[kept] = np.arange(len(kept))
    vertex[order[listed]], weight[order] = rank[owner], assigned["weight"]
    return vertices[kept], vertex, weight


def _positions(tracks: Array, width: float) -> tuple[Array, Array, Array]:
    """`POSITION`s by rising z, the tracks' order for that, and which of them serve in finding."""
    d0, d0_variance = tracks["d0"].copy(), tracks["d0_variance"] + width**2
    slope = tracks["covariance"] / d0_variance
    z = tracks["z0"] - slope * d0
    variance = tracks["z0_variance"] + (width * tracks["tan_lambda"]) ** 2
    sigma = _CORE * np.sqrt(variance - slope * tracks["covariance"])
    order, positions = np.argsort(z), np.zeros(len(tracks), POSITION)
    positions["z"], positions["precision"], positions["reach"] = z, sigma**-2, REACH * sigma
    positions["at_spot"] = _shape(d0**2 / d0_variance) / np.sqrt(d0_variance)
    odds = displaced_densities(d0, d0_variance) / (PEAK * positions["at_spot"])
    reach = np.maximum(_NEARBY, _NEARBY_SIGMAS * sigma)
    nearby = np.searchsorted(z[order], z + reach) - np.searchsorted(z[order], z - reach)
    positions["background"] = nearby / (2 * reach) * (_STRAY + _DISPLACED * odds) * sigma / PEAK
    _add_times(positions, tracks)
    decile = np.partition(sigma, len(sigma) // 10)[len(sigma) // 10]
    is_sharp = (sigma < max(_SHARP, _SHARP_RATIO * decile)) & (odds < _MOST_DISPLACED)
    return positions[order], order, is_sharp[order]


def _shape(chi2: Array) -> Array:
    """`student`, for arrays."""
    return np.asarray((1 + chi2 / NDF) ** (-(NDF + 1) / 2))


def _add_times(positions: Array, tracks: Array) -> None:
    if not (timed := np.isfinite(tracks["time_variance"])).any():
        return
    times, variance = tracks["time"][timed], tracks["time_variance"][timed]
    low, middle, high = np.quantile(times, (0.16, 0.5, 0.84))
    spread2 = np.maximum(variance, (0.5 * (high - low)) ** 2)
    positions["time"] = np.where(timed, tracks["time"], middle)
    positions["time_precision"] = 1 / tracks["time_variance"]
    among_all = _shape((times - middle) ** 2 / spread2) / np.sqrt(spread2)
    positions["time_gain"][timed] = 1 / (np.sqrt(variance) * among_all)


def _fitted(tracks: Array, positions: Array, components: Array) -> tuple[Array, ...]:
    """The vertices' places and covariances, with what `weigh_tracks` last gave."""
    places = np.zeros((len(components), 3))
    places[:, 2] = components["z"]
    centre, prior = np.zeros(3), np.array([_LOOSE_SPOT**-2, _LOOSE_SPOT**-2, 0.0])
    for step in range(2 * _STEPS):
        sums, assigned = weigh_tracks(tracks, positions, components, places)
        covariances = np.linalg.inv(sums["information"] + np.diag(prior + 1e-9))
        pull = sums["pull"] + prior * (centre - places)
        places += (covariances * pull[:, None]).sum(axis=2)
        if step == _STEPS - 1 and len(places) >= _FEWEST_FOR_SPOT:
            for k in range(2):
                centre[k], prior[k] = _spot(places[:, k], covariances[:, k, k])
    return places, covariances, sums, assigned


def _spot(values: Array, variances: Array) -> tuple[float, float]:
    """The centre of the vertices along one axis, and the inverse variance of one about it.

    The spread is what their errors leave unexplained, plus its own error.
    """
    weights = 1 / variances
    total, n = weights.sum(), len(values)
    centre = (weights * values).sum() / total
    excess = max((weights * (values - centre) ** 2).sum() - (n - 1), 0.0) + np.sqrt(2 * (n - 1))
    return centre, 1 / (excess / (total - (weights**2).sum() / total) + 1 / total)
