"""Learn a plan from labelled tracks: the layer-to-layer table, and each round's windows."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hitweave.detectors.layers import PLANE
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.finding.weave.layer_led.ckf import Tracker
from hitweave.finding.weave.layer_led.plan import LINK, ROUND, WINDOW, Plan
from hitweave.finding.weave.layer_led.rounds import points_of
from hitweave.finding.weave.layer_led.seeding import direction, tolerance_scales
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import Record, kernel
from hitweave.physics.angles import wrapped
from hitweave.physics.helix import advance, arc_to_point
from hitweave.physics.units import BENDING
from hitweave.training.aims import Aim, aims_for

FEWEST_TRACKS = 30
_A_BIN, _MOST_BINS = 150, 10  # tracks for each bin of t, and bins for a pair of layers
_RARE = 2e-4  # windows that fewer of a round's seeds use are not worth their time
_STRAY = 4  # nor, among thousands of seeds, are those of so few tracks
_ENOUGH = 3000  # seeds, for windows that need no guessing
_FARTHEST = 0.8  # a track that misses the source by more of its distance hardly flies outward


class _Tracks(NamedTuple):
    """One point for each layer that a track crosses, in order of flight."""

    points: Array
    track: Array
    place: Array
    curvature: Array  # by track, in 1/mm
    prompt: Array  # by track
    aside: Array  # by track: by how much it misses the source, over its second point's distance


def learn_plan(hits: Collection, tracker: Tracker, secondaries: bool = False) -> Plan:
    """`hits` may hold many events, and needs `particle_id`. `secondaries` get a round more."""
    tracks = _tracks(hits, tracker)
    is_solenoid = tracker.medium.field != 0 and PLANE not in tracker.layers["kind"]
    aims = aims_for(hits.counts.mean(), is_solenoid, secondaries)
    rounds, windows = np.zeros(len(aims), ROUND), []
    for number, aim in enumerate(aims):
        round_, curvature = rounds[number], tracks.curvature
        for name in ("tries", "least_ahead", "least_score", "clean", "match", "quadruplets"):
            round_[name] = getattr(aim, name)
        limit = np.quantile(curvature[tracks.prompt], aim.stiffest)
        round_["softest"] = max(limit, 1e-9) if tracker.medium.field else 0.0
        chosen = tracks.prompt & (curvature <= limit)
        prompt = _seeds(tracks, chosen, aim)
        if not aim.displaced:
            seeds, passing = prompt, tracks.points[chosen[tracks.track]]
            round_["pointing"] = _points_at_source(tracks.points, seeds, rounds[number:], tracker)
        else:
            seeds = _displaced_seeds(tracks, limit, aim)
            # Where displaced tracks are few, prompt ones fill the gaps among their windows.
            stride = max(len(prompt) // max(len(seeds) // 3, _ENOUGH), 1)
            seeds = np.concatenate([seeds, prompt[::stride]])
            passing = tracks.points[seeds[:, 1]]
            aim = aim._replace(widen=aim.widen * (1 + (len(seeds) < 3 * _ENOUGH)))
        own = _windows(tracks.points, seeds, passing, aim, round_, tracker)
        own["round"] = number
        windows.append(own)
    return Plan(rounds, np.concatenate(windows), _links(tracks))


def _tracks(hits: Collection, tracker: Tracker) -> _Tracks:
    points = points_of(hits, tracker)
    points = points[hits["particle_id"][points["row"]] > 0]
    event, particle = hits.group[points["row"]], hits["particle_id"][points["row"]]
    order = np.lexsort((-points["nearness"], particle, event))
    points, particle, event = points[order], particle[order], event[order]
    starts = (np.diff(particle, prepend=-1) != 0) | (np.diff(event, prepend=-1) != 0)
    track = np.cumsum(starts) - 1
    points = points[_flight_order(points, track, np.flatnonzero(starts))]
    new = starts | (np.diff(points["layer"], prepend=-1) != 0)
    new &= np.bincount(track[new])[track] >= 3
    points, starts = points[new], starts[new]
    first, track = np.flatnonzero(starts), np.cumsum(starts) - 1
    if len(first) < FEWEST_TRACKS:
        raise InputError(
            f"Training needs {FEWEST_TRACKS} particles with hits on three layers or more,"
            f" and the events that it may learn from have {len(first)}."
        )
    last = np.append(first[1:], len(points)) - 1
    if len(tracker.medium.profile) == 0 or tracker.medium.frame[2, 2] == 1:
        last = np.minimum(last, first + 4)  # a dipole may lie anywhere along a track
    curvature, impact, along = _perigees(points, first, last, tracker.source, tracker.medium.field)
    dip = (points["z"][last] - points["z"][first]) / np.hypot(
        *(points[axis][last] - points[axis][first] for axis in "xy")
    )
    beyond = np.maximum(along - 3 * np.median(along), 0.0) / np.hypot(1, dip)
    aside = np.hypot(impact, beyond) * points["nearness"][first + 1]
    impact /= 0.5 + curvature / max(np.median(curvature), 1e-12)
    prompt = (impact <= 12 * np.median(impact)) & (along <= 7 * np.median(along))
    return _Tracks(points, track, np.arange(len(track)) - first[track], curvature, prompt, aside)


def _flight_order(points: Array, track: Array, first: Array) -> Array:
    """Away from the source or, for a steep track that may curl, along the field."""
    last = np.append(first[1:], len(track))[: len(first)] - 1
    distance = 1 / points["nearness"]
    climb, reach = points["z"][last] - points["z"][first], distance[last] - distance[first]
    steep = (np.abs(climb) > reach)[track]
    return np.lexsort((np.where(steep, np.sign(climb)[track] * points["z"], distance), track))


@kernel
def _perigees(points: Array, first: Array, last: Array, source: Array, field: float) -> Array:
    """Each track's curvature, and by how much it misses the source across and along the field."""
    found = np.empty((3, len(first)))
    for i in range(len(first)):
        a, b, c = points[first[i]], points[(first[i] + last[i]) // 2], points[last[i]]
        helix = through_points((a.x, a.y, a.z), (b.x, b.y, b.z), (c.x, c.y, c.z), field)
        at = advance(helix, arc_to_point(helix, source[0], source[1], field), field)
        found[0, i] = abs(helix.q_over_pt * BENDING * field)
        found[1, i], found[2, i] = (
            np.hypot(at.x - source[0], at.y - source[1]),
            abs(at.z - source[2]),
        )
    return found


def _displaced_seeds(tracks: _Tracks, softest: float, aim: Aim) -> Array:
    others = ~tracks.prompt & (tracks.curvature <= softest) & (tracks.aside < _FARTHEST)
    limit = np.quantile(tracks.aside[others], aim.displaced) if others.any() else 0.0
    return _seeds(tracks, others & (tracks.aside <= limit), aim)


def _seeds(tracks: _Tracks, chosen: Array, aim: Aim) -> Array:
    """Rows of three points. A short track is seeded at its last place."""
    last = np.bincount(tracks.track)[tracks.track] - 1
    placed = (tracks.place >= np.minimum(aim.places.start, last - 1)) & (
        tracks.place < aim.places.stop
    )
    seeds = []
    for back, on in ((1, 1), (2, 1), (1, 2))[: 1 if aim.usual else 3]:
        fits = chosen[tracks.track] & placed & (tracks.place >= back) & (tracks.place + on <= last)
        seeds.append(np.flatnonzero(fits)[:, None] + [-back, 0, on])
    return np.concatenate(seeds)


@kernel
def _kinks(points: Array, seeds: Array, round_: Record, source: Array) -> Array:
    """Each seed's turn and tilt, in the units of a window's."""
    kinks = np.empty((2, len(seeds)))
    for i in range(len(seeds)):
        middle, pointing = points[seeds[i, 1]], round_.pointing != 0
        before = direction(middle, points[seeds[i, 0]], False, source, pointing)
        after = direction(middle, points[seeds[i, 2]], True, source, pointing)
        scale = tolerance_scales(middle, before[0], before[1], round_)
        kinks[0, i] = abs(after[0] - before[0]) / scale[0]
        kinks[1, i] = abs(after[1] - before[1]) / scale[1]
    return kinks


def _points_at_source(points: Array, seeds: Array, rounds: Array, tracker: Tracker) -> bool:
    """Whether circles through the source predict a seed's third point better than lines do."""
    if not tracker.medium.field:
        return False
    trial, turns = rounds[:1].copy(), []
    for trial["pointing"] in (0, 1):
        turns.append(np.quantile(_kinks(points, seeds, trial[0], tracker.source)[0], 0.9))
    return bool(turns[1] < turns[0])


def _windows(
    points: Array, seeds: Array, passing: Array, aim: Aim, round_: Record, tracker: Tracker
) -> Array:
    """`passing` holds the points of which a window must serve the `usual` share."""
    kinks, rows = _kinks(points, seeds, round_, tracker.source), []
    served = []
    middles, n_layers = points[seeds[:, 1]], len(tracker.layers)
    fewest = max(_RARE * len(seeds), min(len(seeds) // 1500, _STRAY))
    for outward in (0, 1):
        others = points[seeds[:, 2 * outward]]
        pair = middles["layer"].astype(np.int64) * n_layers + others["layer"]
        for key in np.flatnonzero(np.bincount(pair) > fewest):
            layer, other = divmod(key, n_layers)
            own = np.flatnonzero(pair == key)
            own = own[np.argsort(middles["t"][own], kind="stable")]
            usual = _kink_limits(kinks[:, middles["layer"] == layer], aim)
            t = passing["t"][passing["layer"] == layer]
            for span, run in _bins(middles["t"][own], tracker.layers[layer], fewest):
                part = own[run]
                if len(part) < aim.usual * np.count_nonzero((span[0] <= t) & (t < span[1])):
                    continue
                box = _box(middles[part], others[part], tracker.layers[[layer, other]], aim)
                limits = _kink_limits(kinks[:, part], aim) if len(part) >= _A_BIN / 2 else usual
                rows.append((0, layer, other, outward, *span, *box, *limits))
                served.append(len(part))
    windows = np.array(rows, WINDOW)
    if aim.forgone:
        windows = _worthwhile(windows, np.array(served), passing, tracker.layers, aim.forgone)
    return windows[np.argsort(windows["layer"], kind="stable")]


def _worthwhile(
    windows: Array, served: Array, passing: Array, layers: Array, forgone: float
) -> Array:
    """Leave out the windows that hold the most chance triplets for each seed that they serve."""
    here, there = layers[windows["layer"]], layers[windows["other"]]
    n_points = np.bincount(passing["layer"], minlength=len(layers)) + 1
    chance = n_points[windows["layer"]] * n_points[windows["other"]] * windows["tilt"]
    chance *= (windows["t_to"] - windows["t_from"]) / (here["t_high"] - here["t_low"])
    for axis in "st":
        extent = there[f"{axis}_high"] - there[f"{axis}_low"]
        chance *= np.minimum(2 * windows[f"{axis}_reach"] / extent, 1.0)
    order = np.argsort(served / chance, kind="stable")
    return windows[np.sort(order[np.cumsum(served[order]) > forgone * served.sum()])]


def _bins(t: Array, layer: Record, fewest: float) -> list[tuple[tuple[float, float], slice]]:
    """Ranges of the sorted `t`, with about equal numbers of tracks, that leave out wide gaps."""
    extent = layer["t_high"] - layer["t_low"]
    gap = extent * max(0.1, 8 / len(t))
    bins = []
    breaks = [0, *(np.flatnonzero(np.diff(t) > gap) + 1), len(t)]
    for low, high in pairwise(breaks):
        if high - low <= fewest:
            continue
        cuts = np.linspace(low, high, np.clip((high - low) // _A_BIN, 1, _MOST_BINS) + 1).astype(
            int
        )
        margin = extent * (0.005 + 2 / (high - low))
        edges = [t[low] - margin, *t[cuts[1:-1]], t[high - 1] + margin]
        bins += [((edges[k], edges[k + 1]), slice(*cuts[k : k + 2])) for k in range(len(cuts) - 1)]
    return bins


def _box(middles: Array, others: Array, layers: Array, aim: Aim) -> list[float]:
    """For s and for t: a line through the tracks, and the band about it that holds them."""
    box, n = [], len(middles)
    for axis in "st":
        here, there = middles[axis].astype(float), others[axis].astype(float)
        extent = layers[1][f"{axis}_high"] - layers[1][f"{axis}_low"]
        if axis == "s" and layers[1]["kind"] != PLANE:
            # A field turns both charges alike, so the window is symmetric.
            slope, rest = 1.0, wrapped(there - here)
            rest = np.concatenate([rest, -rest])
        else:
            slope = np.cov(here, there)[0, 1] / (np.var(here, ddof=1) + 1e-9) if n >= 8 else 0.0
            rest = there - slope * here
        low, high = np.quantile(rest, [(1 - aim.cover) / 2, (1 + aim.cover) / 2])
        reach = 0.5 * (high - low) * aim.widen * (1 + 8 / n) + extent * (1e-4 + 0.3 / n**2)
        box += [slope, 0.5 * (low + high), reach * (aim.lengthen if axis == "t" else 1.0)]
    return box


def _kink_limits(kinks: Array, aim: Aim) -> Array:
    """A few hard scatters must not set them, so they are also held to a multiple of the core."""
    core, edge = np.quantile(kinks, [0.68, aim.cover], axis=1)
    return 1.2 * np.minimum(edge, 5 * core) * aim.widen * (1 + 8 / kinks.shape[1]) + 1e-6


def _links(tracks: _Tracks) -> Array:
    follows = np.flatnonzero(tracks.place > 0)
    layer = tracks.points["layer"]
    pairs, counts = np.unique([layer[follows - 1], layer[follows]], axis=1, return_counts=True)
    common = counts > 1e-3 * np.bincount(layer)[pairs[0]]
    return np.array(list(zip(*pairs[:, common], strict=True)), LINK)
